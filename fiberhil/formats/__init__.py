"""Read and write the files that hold one record: SOR, EXFO's files, tables, workbooks and HDF5. Also TOML.

Start at `records.py`, which chooses a reader or a writer from a file's ending.
"""
