"""Models, their training and evaluation, and diagnosis. docs/how-to/models.md is the manual."""
