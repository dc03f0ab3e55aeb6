"""Models, their training and evaluation, and diagnosis. docs/models.md is the manual."""
