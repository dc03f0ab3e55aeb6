"""Read tables as people and spreadsheets save them.

Every CSV reader goes through `read_table`. It accepts any common separator, decimal commas, any letter case,
a title above the header, a row of units under it, comments, and empty rows and columns.

Two kinds of names appear here. A *header* is the text that the file has above a column, such as `Input (dBm)`.
A *name* is what fiberhil calls that column, such as `pd1_dbm`. A *folded* header has been through
`fiberhil.core.checks.fold`.
"""

from fiberhil.formats.table.header import FirstRow, NoTableError, read_table
from fiberhil.formats.table.naming import Columns, Recognizer, Renamed, column_option
from fiberhil.formats.table.rows import TORN, Table

__all__ = [
    "TORN",
    "Columns",
    "FirstRow",
    "NoTableError",
    "Recognizer",
    "Renamed",
    "Table",
    "column_option",
    "read_table",
]
