"""Write self-contained HTML pages. All text is escaped, and a page may neither load nor run anything."""

import base64
import math
from pathlib import Path
from typing import Any

import jinja2

from fiberhil.core.files import write_file
from fiberhil.core.text import plain
from fiberhil.core.version import __version__
from fiberhil.reports.text import heading

_NO_VALUE = "–"


def _fixed(value: Any, digits: int = 3) -> str:
    """Format a number with this many decimals. NaN, and anything that is not a number, becomes a dash."""
    if not _is_number(value):
        return _NO_VALUE
    return f"{value:z,.{digits}f}"


def _percent(share: Any) -> str:
    if not _is_number(share):
        return _NO_VALUE
    return f"{_fixed(100 * share, 1)} %"


def _is_number(value: Any) -> bool:
    is_numeric = isinstance(value, int | float) or hasattr(value, "dtype")
    return is_numeric and not math.isnan(value)


def _without_control_characters(value: Any) -> Any:
    """Clean each text that a template prints. A macro's output is HTML already, and its values have been cleaned."""
    is_html = hasattr(value, "__html__")
    if isinstance(value, str | Path) and not is_html:
        return plain(value)
    return value


def png_url(png: bytes) -> str:
    """Return an image as a data URL, so that a page needs no other file."""
    return "data:image/png;base64," + base64.b64encode(png).decode()


def templates_of(package: str) -> jinja2.Environment:
    """Return the templates in a package's folder `templates`, with the filters `fixed`, `percent` and `heading`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        finalize=_without_control_characters,
        trim_blocks=True,
    )
    environment.filters["fixed"] = _fixed
    environment.filters["percent"] = _percent
    environment.filters["heading"] = heading
    return environment


def write_page(path: Path, template: str, force: bool, **values: Any) -> None:
    """Fill a template of `reports/templates` with `values`, and write it. `force` replaces an existing file."""
    page = templates_of("fiberhil.reports").get_template(template)
    write_file(path, page.render(version=__version__, **values), force)
