"""A cable's workbook: a cover to sign, the lists of what is left to do, the tables of losses, and the traces."""

import io
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xlsxwriter

from fiberhil.core.files import write_file
from fiberhil.diagnosis.traces.cables.numbering import RIBBON_FIBERS
from fiberhil.reports.cable_charts import add_traces_sheet
from fiberhil.reports.cable_tables import CableTables, MeasuredFiber
from fiberhil.reports.cover import Facts, Logo, logo_of
from fiberhil.reports.text import Table, heading
from fiberhil.reports.worksheets import HEADING_STYLE, NUMBER_WIDTH, ROW_PIXELS, Book, Sheet

_FAIL_STYLE = {"bg_color": "#FFC7CE", "font_color": "#9C0006", "bold": True}
_VERDICT_STYLES: dict[str, dict[str, Any]] = {
    "pass": {"font_color": "#17753C"},
    "fail": _FAIL_STYLE,
    "unfit": {"bg_color": "#FFEB9C"},
    "missing": {"bg_color": "#FFEB9C"},
}
_WRAPPED_STYLE = {"text_wrap": True, "valign": "top"}
_LOSS_FORMAT = "0.000"

# The widths of columns, in characters.
_NAME_WIDTH = 30
_MAX_TEXT_WIDTH = 70
_TEXT_PADDING = 3
_LOGO_WIDTH_PIXELS = 220
_LOGO_HEIGHT_PIXELS = 56
_LOGO_GAP_PIXELS = 8

# Every table has a caption in row 0 and headings in row 1. A table of joints has their positions in row 2.
_CAPTION_ROW = 0
_HEADING_ROW = 1
_POSITION_ROW = 2
_FIXED_COLUMNS = 2  # the fiber's number and one more stay in view
_READINGS = ("from A", "from B", "mean")  # each fiber's rows on the sheet of directions


def write_workbook(path: Path, report: CableTables, force: bool) -> None:
    """Write a cable's .xlsx workbook, whole or not at all. `force` replaces an existing file."""
    content = io.BytesIO()  # it is built in memory, because XlsxWriter cannot clean up after a full disk
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        book = Book(workbook, report.title, is_letter=report.job.distance_unit == "ft")
        _write_cover(Sheet(book, "Job", is_landscape=False), report)
        for title, table in report.lists().items():
            _write_list(Sheet(book, title), table)
        for wavelength_nm in report.wavelengths_nm:
            name = f"{wavelength_nm} nm"
            _write_totals(Sheet(book, f"{name} totals"), report, wavelength_nm)
            _write_losses(Sheet(book, name), report, wavelength_nm)
            _write_directions(Sheet(book, f"{name} each way", is_landscape=False), report, wavelength_nm)
        add_traces_sheet(book, report)
    write_file(path, content.getvalue(), force)


def _write_cover(sheet: Sheet, report: CableTables) -> None:
    sheet.worksheet.hide_gridlines(2)  # both on screen and in print
    sheet.worksheet.set_column(0, 0, _NAME_WIDTH)
    sheet.worksheet.set_column(1, 1, _MAX_TEXT_WIDTH)
    row = 0
    logo = logo_of(report.job)
    if logo:
        _write_logo(sheet, row, logo)
        row += 1
    sheet.put(row, 0, report.title, bold=True, font_size=16)
    row += 2

    # `formats/sniffing.py` recognizes our workbooks by this row.
    result_style = _WRAPPED_STYLE | {"bold": True} | _VERDICT_STYLES[report.verdict]
    sheet.put(row, 0, "Result", bold=True, valign="top")
    sheet.put(row, 1, report.headline, **result_style)
    row += 2

    row = _write_facts(sheet, row, "Job", report.details())
    for title, limits in report.worded_limits().items():
        row = _write_facts(sheet, row, title, limits)
    if report.remarks:
        row = _write_facts(sheet, row, "Remarks", [("Note", line) for line in report.remarks])
    row = _write_signature(sheet, row, "Tested by", report.job.technician or report.job.contractor)
    _write_signature(sheet, row, "Accepted by", report.job.customer)


def _write_logo(sheet: Sheet, row: int, logo: Logo) -> None:
    scale = min(_LOGO_WIDTH_PIXELS / logo.width, _LOGO_HEIGHT_PIXELS / logo.height)
    options = {"image_data": io.BytesIO(logo.png), "x_scale": scale, "y_scale": scale, "description": "Logo"}
    sheet.worksheet.set_row_pixels(row, _LOGO_HEIGHT_PIXELS + _LOGO_GAP_PIXELS)
    sheet.worksheet.insert_image(row, 0, "logo.png", options)


def _write_facts(sheet: Sheet, row: int, title: str, facts: Facts) -> int:
    """Write a heading and its facts, and return the row at which the next part begins."""
    sheet.put(row, 0, title, **HEADING_STYLE)
    sheet.put(row, 1, None, **HEADING_STYLE)
    for name, text in facts:
        row += 1
        sheet.put(row, 0, name, **_WRAPPED_STYLE)
        sheet.put(row, 1, text, **_WRAPPED_STYLE)
    return row + 2


def _write_signature(sheet: Sheet, row: int, role: str, name: str) -> int:
    """Write a line to sign on, and return the row at which the next part begins."""
    sheet.worksheet.set_row_pixels(row, 2 * ROW_PIXELS)
    sheet.put(row, 0, role, bold=True)
    sheet.put(row, 1, name, bottom=1)
    sheet.put(row + 1, 1, "Name, signature and date", font_size=8, valign="top")
    return row + 2


def _write_list(sheet: Sheet, table: Table) -> None:
    sheet.worksheet.repeat_rows(0)
    sheet.worksheet.freeze_panes(1, 0)
    for column, name in enumerate(table.header):
        cells = [row[column] for row in table.rows]
        longest = max(len(str(cell)) for cell in (heading(name), *cells))
        sheet.worksheet.set_column(column, column, min(longest + _TEXT_PADDING, _MAX_TEXT_WIDTH))
        sheet.put(0, column, heading(name), **HEADING_STYLE)
        for row, cell in enumerate(cells, 1):
            sheet.put(row, column, cell, align="left", bottom=1, bottom_color="#DFE4EA", **_WRAPPED_STYLE)
    if not table.rows:
        sheet.put(1, 0, "None")


def _write_totals(sheet: Sheet, report: CableTables, wavelength_nm: int) -> None:
    """Write a row for each fiber, with its length, its total loss and its other overall figures."""
    totals = report.totals(wavelength_nm)
    headings = ["Fiber", "Verdict", *(column.heading for column in totals.columns)]
    first_row = _HEADING_ROW + 1
    sheet.put(_CAPTION_ROW, 0, report.headline, bold=True)
    sheet.put_headings(_HEADING_ROW, headings)
    sheet.lay_out_table(len(headings), fixed_rows=first_row, fixed_columns=_FIXED_COLUMNS)
    sheet.worksheet.set_column(1, len(headings) - 1, NUMBER_WIDTH + 2)  # these headings are long

    for index, (fiber, _) in enumerate(report.at(wavelength_nm)):
        row = first_row + index
        sheet.put(row, 0, fiber.number)
        sheet.put(row, 1, report.verdict_label(fiber), align="right", **_VERDICT_STYLES[fiber.verdict])
        for offset, total in enumerate(totals.rows[index]):
            number_format = _number_format(totals.columns[offset].decimals)
            style = _FAIL_STYLE if total.fails else {}
            sheet.put(row, _FIXED_COLUMNS + offset, total.value, num_format=number_format, **style)


def _number_format(decimals: int) -> str:
    if decimals == 0:
        return "#,##0"
    return "0." + "0" * decimals


def _write_joint_headings(sheet: Sheet, report: CableTables, leading_headings: Sequence[str]) -> None:
    """Write the headings of a table that has a column for each joint, after some leading columns."""
    joints = report.columns
    sheet.put_headings(_HEADING_ROW, [*leading_headings, *(joint.title for joint in joints)])
    sheet.put_headings(_POSITION_ROW, [""] * len(leading_headings))
    position_format = f'#,##0" {report.job.distance_unit}"'
    for column, joint in enumerate(joints, len(leading_headings)):
        position = report.in_unit(joint.position_m)
        sheet.put(_POSITION_ROW, column, position, num_format=position_format, **HEADING_STYLE)
    column_count = len(leading_headings) + len(joints)
    sheet.lay_out_table(column_count, fixed_rows=_POSITION_ROW + 1, fixed_columns=_FIXED_COLUMNS)


def _write_losses(sheet: Sheet, report: CableTables, wavelength_nm: int) -> None:
    """Write a row for each fiber, with its loss at each joint. The fibers are grouped by ribbon."""
    leading_headings = ("Fiber", "Verdict", f"Length, {report.job.distance_unit}", "Loss, dB", "ORL, dB")
    caption = (
        "Losses in dB are the means of both directions. Those in italics were measured in one direction only."
    )
    sheet.put(_CAPTION_ROW, _FIXED_COLUMNS, caption, bold=True)
    _write_joint_headings(sheet, report, leading_headings)

    row = _POSITION_ROW + 1
    for ribbon, measured_fibers in itertools.groupby(report.at(wavelength_nm), _ribbon_of):
        sheet.put(row, 0, f"Ribbon {ribbon}", bold=True, bottom=1)
        row += 1
        for fiber, measurement in measured_fibers:
            sheet.put(row, 0, fiber.number)
            sheet.put(row, 1, fiber.verdict, align="right", **_VERDICT_STYLES[fiber.verdict])
            sheet.put(row, 2, report.length_in_unit(measurement), num_format="#,##0")
            sheet.put(row, 3, measurement.total_loss_db, num_format="0.00")
            sheet.put(row, 4, measurement.orl_db, num_format="0.0")
            for column, cell in enumerate(report.cells(fiber, measurement), len(leading_headings)):
                style = _FAIL_STYLE if cell.fails else {}
                sheet.put(
                    row, column, cell.loss_db, num_format=_LOSS_FORMAT, italic=not cell.is_two_way, **style
                )
            row += 1


def _ribbon_of(measured: MeasuredFiber) -> int:
    return measured.fiber.ribbon


def _write_directions(sheet: Sheet, report: CableTables, wavelength_nm: int) -> None:
    """Write three rows for each fiber: its losses from end A, its losses from end B, and their means."""
    leading_headings = ("Fiber", "Reading")
    sheet.put(_CAPTION_ROW, _FIXED_COLUMNS, "Each direction's loss and their mean, in dB", bold=True)
    _write_joint_headings(sheet, report, leading_headings)

    page_breaks = []
    for index, (fiber, measurement) in enumerate(report.at(wavelength_nm)):
        from_a_row = _POSITION_ROW + 1 + len(_READINGS) * index
        from_b_row = from_a_row + 1
        mean_row = from_a_row + 2
        if index > 0 and index % RIBBON_FIBERS == 0:  # a page holds one ribbon, so no fiber's rows are parted
            page_breaks.append(from_a_row)
        for row, reading in enumerate(_READINGS, from_a_row):
            is_mean = row == mean_row
            sheet.put(row, 0, fiber.number, bottom=is_mean, bold=is_mean)
            sheet.put(row, 1, reading, align="right", bottom=is_mean, bold=is_mean)
        for column, cell in enumerate(report.cells(fiber, measurement), len(leading_headings)):
            mean_db = cell.loss_db if cell.is_two_way else None
            mean_style = _FAIL_STYLE if cell.fails else {"bold": True}
            sheet.put(from_a_row, column, cell.from_a_db, num_format=_LOSS_FORMAT)
            sheet.put(from_b_row, column, cell.from_b_db, num_format=_LOSS_FORMAT)
            sheet.put(mean_row, column, mean_db, num_format=_LOSS_FORMAT, bottom=1, **mean_style)
    sheet.worksheet.set_h_pagebreaks(page_breaks)
