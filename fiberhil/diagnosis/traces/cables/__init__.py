"""A whole cable: its files, its layout, which shots show one fiber, and each fiber's result."""
