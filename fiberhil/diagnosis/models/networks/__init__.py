"""Neural networks. Every module here is loaded, and adds its own with `register`."""
