"""Models that need no torch. Every module here is loaded, and adds its own with `register`."""
