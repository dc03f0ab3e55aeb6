"""A thin layer over XlsxWriter: sheets that print well, and cells whose text is never taken for a formula."""

import math
from collections.abc import Sequence
from typing import Any

from fiberhil.core.text import plain
from fiberhil.core.version import __version__

HEADING_STYLE = {"bold": True, "bg_color": "#DDE4EC"}
ROW_PIXELS = 20  # a row's default height
NUMBER_WIDTH = 11  # of a column of numbers, in characters

_LETTER_PAPER = 1
_A4_PAPER = 9
# This many columns of numbers stay readable on one printed page.
_LANDSCAPE_COLUMNS = 16
_PORTRAIT_COLUMNS = 11
_MAX_TITLE_CHARS = 100  # a page's header holds 255 characters, and each ampersand takes two


class Book:
    """A workbook that is being written.

    Parameters
    ----------
    workbook : xlsxwriter.Workbook
    title : it is printed at the top of every page.
    is_letter : whether to print on US Letter paper, and not on A4.
    """

    def __init__(self, workbook: Any, title: str, is_letter: bool) -> None:
        self.workbook = workbook
        self.title = title
        self.is_letter = is_letter
        self._formats: dict[str, Any] = {}

    def format(self, style: dict[str, Any]) -> Any:
        """Return the workbook's format for a style. Cells of the same style share one."""
        key = repr(style)
        if key not in self._formats:
            self._formats[key] = self.workbook.add_format(style)
        return self._formats[key]


class Sheet:
    """A new worksheet that prints one page wide, with the title above each page and the page's number below.

    Rows and columns count from 0. `worksheet` is XlsxWriter's own object.
    """

    def __init__(self, book: Book, name: str, is_landscape: bool = True) -> None:
        self._book = book
        self.worksheet = book.workbook.add_worksheet(name)
        self._columns_per_page = _PORTRAIT_COLUMNS
        if is_landscape:
            self._columns_per_page = _LANDSCAPE_COLUMNS
            self.worksheet.set_landscape()
        self.worksheet.set_paper(_LETTER_PAPER if book.is_letter else _A4_PAPER)
        self.worksheet.set_margins(left=0.5, right=0.5)
        self.worksheet.fit_to_pages(1, 0)
        # In a header, an ampersand starts a code: &L and &R align left and right, and &A is the sheet's name.
        # The space keeps the start of the title out of the code before it.
        title = plain(book.title)[:_MAX_TITLE_CHARS].replace("&", "&&")
        self.worksheet.set_header(f"&L {title}&R&A")
        self.worksheet.set_footer(f"&LMade by fiberhil {__version__}&RPage &P of &N")

    def put(self, row: int, column: int, value: object, **style: Any) -> None:
        """Write a number, a text, or nothing for None. `style` holds properties of an XlsxWriter format."""
        cell_format = self._book.format(style)
        if isinstance(value, int | float):
            self.worksheet.write_number(row, column, value, cell_format)
        else:
            text = "" if value is None else plain(value)
            self.worksheet.write_string(row, column, text, cell_format)

    def put_headings(self, row: int, headings: Sequence[str]) -> None:
        for column, text in enumerate(headings):
            self.put(row, column, text, align="right", text_wrap=True, **HEADING_STYLE)

    def lay_out_table(self, column_count: int, fixed_rows: int, fixed_columns: int) -> None:
        """Keep a table's first rows and columns in view on screen, and repeat them on each printed page.

        Row 0 is a caption, and is printed only once. A wide table is spread over several pages.
        """
        self.worksheet.set_column(0, column_count, NUMBER_WIDTH)
        self.worksheet.freeze_panes(fixed_rows, fixed_columns)
        self.worksheet.repeat_rows(1, fixed_rows - 1)
        page_count = math.ceil((column_count - fixed_columns) / (self._columns_per_page - fixed_columns))
        if page_count > 1:
            self.worksheet.repeat_columns(0, fixed_columns - 1)
            self.worksheet.fit_to_pages(page_count, 0)
