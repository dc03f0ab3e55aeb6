"""The base class of every result: it can print, tabulate, draw and save itself."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fiberhil.core.files import check_target, write_file
from fiberhil.core.values import json_ready
from fiberhil.reports.text import Part, as_html, as_text

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
# A table's header, and the rows under it.
Rows = tuple[list[str], list[list[Any]]]


class Result(ABC):
    """What a public function returns.

    A subclass is a frozen dataclass with `repr=False`, so that it prints as its command does. It defines `parts`,
    `facts`, `rows` and `draw`. To be saved in a format other than JSON or a plot, it also lists that format's endings
    in `own_suffixes`, and defines `_save`.
    """

    own_suffixes: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def parts(self) -> list[Part]:
        """Return the lines and tables that are printed."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """Return the content of `to_dict`. It may still hold arrays, tuples and NaN."""

    @abstractmethod
    def rows(self) -> Rows:
        """Return the header and the rows of the main table."""

    @abstractmethod
    def draw(self, axes: "Axes") -> None:
        """Draw the main plot on these axes."""

    def source_files(self) -> list[Path]:
        """Return the files that the result was made from. It must never be saved over one of them."""
        files = []
        for name in ("file", "reference_file"):
            file = getattr(self, name, None)
            if isinstance(file, Path):
                files.append(file)
        return files

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return json_ready(self.facts())

    def to_frame(self) -> "pd.DataFrame":
        """Return the result's main table."""
        import pandas as pd

        header, rows = self.rows()
        return pd.DataFrame(rows, columns=header)

    def __repr__(self) -> str:
        return as_text(self.parts())

    def _repr_html_(self) -> str:
        return as_html(self.parts())

    __html__ = _repr_html_  # for a page's template

    def save(self, path: Path, overwrite: bool) -> None:
        """Write the result whole or not at all.

        Parameters
        ----------
        path : Path
            Its ending chooses the format: .json, a plot as .png, .svg or .pdf, or one of `own_suffixes`.
        overwrite : bool
            Replace an existing file.
        """
        check_target(path, (*self.own_suffixes, ".json", *PLOT_SUFFIXES), overwrite)
        suffix = path.suffix.lower()
        if suffix in PLOT_SUFFIXES:
            self._save_plot(path, overwrite)
        elif suffix == ".json":
            write_file(path, json.dumps(self.to_dict()) + "\n", overwrite)
        else:
            self._save(path, overwrite)

    def _save(self, path: Path, overwrite: bool) -> None:
        """Write a file whose ending is one of `own_suffixes`."""
        raise NotImplementedError

    def _save_plot(self, path: Path, overwrite: bool) -> None:
        """Save the main plot, under the first printed line. A subclass may draw a larger figure instead."""
        from fiberhil.reports.figures import saved_figure

        title = str(self.parts()[0])
        with saved_figure(path, title, (12, 5.5), overwrite) as figure:
            self.draw(figure.subplots())
