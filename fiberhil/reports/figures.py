"""What all plots share: their look, and how they are saved."""

import base64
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

HEALTHY, FAULTY = "#2b6cb0", "#d1495b"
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


# For names in Chinese, Japanese or Korean, where the system has one of these.
_WIDER_FONTS = ("Noto Sans CJK SC", "Microsoft YaHei", "PingFang SC", "WenQuanYi Zen Hei", "Arial Unicode MS")


@contextmanager
def _styled() -> Iterator[None]:
    installed = set(font_manager.get_font_names())
    fonts = {"font.family": ["DejaVu Sans", *(name for name in _WIDER_FONTS if name in installed)]}
    with matplotlib.rc_context(_STYLE | fonts), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@contextmanager
def given_or_new(axes: Axes | None) -> Iterator[Axes]:
    """Yield the user's axes, or new ones that pyplot and notebooks show."""
    with _styled():
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.figure(figsize=(10, 4.6), layout="constrained").add_subplot()
        yield axes


@contextmanager
def saved_figure(path: Path, title: str, size_in: tuple[float, float], force: bool) -> Iterator[Figure]:
    """Yield an empty figure, and save it in the format that the path's ending names."""
    with _styled():
        figure = Figure(figsize=size_in, layout="constrained")
        figure.suptitle(plain(title), fontweight="bold")
        yield figure
        with atomic_output(path, force) as temporary:
            figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=110)


@contextmanager
def inline_figure(size_in: tuple[float, float], images: dict[str, str], name: str) -> Iterator[Figure]:
    """Yield an empty figure, and add it to `images` as a data URL, for a page that needs no other file."""
    with _styled():
        yield (figure := Figure(figsize=size_in, layout="constrained"))
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    images[name] = "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
