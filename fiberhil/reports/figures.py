"""What all plots share: their look, and how they are saved."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fiberhil.core.files import atomic_output
from fiberhil.core.text import plain
from fiberhil.reports.pages import png_url

HEALTHY = "#2b6cb0"  # blue
FAULTY = "#d1495b"  # red
PUMP_COLORS = ("#e08e0b", "#6a4c93")
_DOTS_PER_INCH = 110
_STYLE = {
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "text.parse_math": False,  # a file name with two dollar signs is not a formula
}


# Names in Chinese, Japanese or Korean are drawn with whichever of these fonts the system has.
_CJK_FONTS = ("Noto Sans CJK SC", "Microsoft YaHei", "PingFang SC", "WenQuanYi Zen Hei", "Arial Unicode MS")


@contextmanager
def _styled() -> Iterator[None]:
    installed = set(font_manager.get_font_names())
    fallback_fonts = [name for name in _CJK_FONTS if name in installed]
    style = _STYLE | {"font.family": ["DejaVu Sans", *fallback_fonts]}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@contextmanager
def given_or_new(axes: Axes | None) -> Iterator[Axes]:
    """Yield the user's axes. If there are none, yield new axes that pyplot and notebooks will show."""
    with _styled():
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.figure(figsize=(10, 4.6), layout="constrained").add_subplot()
        yield axes


@contextmanager
def saved_figure(path: Path, title: str, size_in: tuple[float, float], force: bool) -> Iterator[Figure]:
    """Yield an empty figure to draw on, and save it when the block ends.

    Parameters
    ----------
    path : Path
        Its ending chooses the format: .png, .svg or .pdf.
    title : str
    size_in : tuple of float
        [inch] The width and the height.
    force : bool
        Replace an existing file.
    """
    with _styled():
        figure = Figure(figsize=size_in, layout="constrained")
        figure.suptitle(plain(title), fontweight="bold")
        yield figure
        file_format = path.suffix.lower().removeprefix(".")
        with atomic_output(path, force) as temporary:
            figure.savefig(temporary, format=file_format, dpi=_DOTS_PER_INCH)


@contextmanager
def inline_figure(size_in: tuple[float, float], images: dict[str, str], name: str) -> Iterator[Figure]:
    """Yield an empty figure to draw on. When the block ends, store it as a data URL, which a page can embed.

    Parameters
    ----------
    size_in : tuple of float
        [inch] The width and the height.
    images : dict
        Receives the URL.
    name : str
        Its key there.
    """
    png = io.BytesIO()
    with _styled():
        figure = Figure(figsize=size_in, layout="constrained")
        yield figure
        figure.savefig(png, format="png", dpi=_DOTS_PER_INCH)
    images[name] = png_url(png.getvalue())
