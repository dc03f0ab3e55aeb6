"""SOR, CSV and TOML files, to and from records."""
