"""Recipes, generation, and the HDF5 store. docs/formats.md describes the files."""
