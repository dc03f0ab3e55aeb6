"""Recipes, generation, and the HDF5 store. docs/reference/formats.md describes the files."""
