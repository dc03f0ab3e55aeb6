"""A job file: what the engineer knows about a cable or a link. What it gives is used in place of our guesses."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from fiberhil.core.config import Config, FilePath, FormatVersion, at_most, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.members import file_of
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.numbering import stated_fibers
from fiberhil.diagnosis.traces.measure.edits import Edit
from fiberhil.diagnosis.traces.measure.overrides import Lead

# A span of 300 km has about 100 closures.
MAX_CLOSURES = 1000
MAX_EDITS = 10_000
# The most characters in a name or a title.
_LONGEST_TEXT = 500
_UNIT_NAMES = {"meter": "m", "meters": "m", "metre": "m", "metres": "m", "foot": "ft", "feet": "ft"}


def _as_text(value: Any) -> Any:
    """Turn a value into text. TOML reads a closure called 14 as a number, and a job called 2027-01-02 as a date."""
    if isinstance(value, bool | list | dict):
        raise ValueError("must be text in quotes")
    text = str(value).strip()
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"has {len(text):,} characters, over the limit of {_LONGEST_TEXT}")
    return text


def _short_unit(value: Any) -> Any:
    return _UNIT_NAMES.get(str(value).casefold(), value)


Text = Annotated[str, BeforeValidator(_as_text)]
DistanceUnit = Annotated[str, named("distance_unit", ("m", "ft")), BeforeValidator(_short_unit)]


def _refuse_feet(table: Any) -> None:
    """Refuse any key that ends in _ft. The usual hint would suggest the key in _m, and not say to convert the value."""
    if isinstance(table, list):
        for entry in table:
            _refuse_feet(entry)
    elif isinstance(table, dict):
        for key, value in table.items():
            if str(key).casefold().endswith("_ft"):
                raise InputError(
                    f"{key!r:.60}: a job's distances are in meters, whatever its distance_unit. "
                    "Multiply the feet by 0.3048, and end the key in _m"
                )
            _refuse_feet(value)


class Closure(Config):
    """A closure of the cable. `position_m` counts along the fiber from the cable's connector at end A."""

    name: Text = ""
    position_m: Annotated[float, within(1, 1e6)]

    @model_validator(mode="before")
    @classmethod
    def _is_no_bare_number(cls, data: Any) -> Any:
        if isinstance(data, int | float):
            raise InputError(f"write each closure as a table, such as {{ position_m = {data} }}")
        return data


class CablePlan(Config):
    """What is known about a cable. Whatever is None is worked out from the traces.

    Attributes
    ----------
    fibers : int, str, tuple of int, or None
        A count, text such as "1-12,25-36", or the fibers' numbers.
    length_m : float or None
        [m] The length of its fibers, without the reels.
    reel_a_m, reel_b_m : float or None
        [m] The reel at each end, or 0 for none.
    receive_a_m, receive_b_m : float or None
        [m] The receive reel at each end, if it is not the same as that end's launch reel.
    closure : tuple of Closure
        Its closures.
    other_closures : bool or None
        Whether it has closures that `closure` does not list.
    """

    fibers: int | str | tuple[int, ...] | None = None
    length_m: Annotated[float, within(1, 1e6)] | None = None
    reel_a_m: Lead | None = None
    reel_b_m: Lead | None = None
    receive_a_m: Lead | None = None
    receive_b_m: Lead | None = None
    closure: Annotated[tuple[Closure, ...], at_most(MAX_CLOSURES)] = ()
    other_closures: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _fibers_are_readable(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("fibers") is not None:
            stated_fibers(data["fibers"])
        return data

    @model_validator(mode="after")
    def _closures_differ(self) -> Self:
        for name, count in Counter(closure.name for closure in self.closure).items():
            if name and count > 1:
                raise InputError(f"{count} closures are named {name!r}; give each its own name")
        for position_m, count in Counter(closure.position_m for closure in self.closure).items():
            if count > 1:
                raise InputError(f"{count} closures have position_m = {position_m:g}; list each once")
        return self


class LostEdit(NamedTuple):
    """An edit whose `file` matches none of the files, or several. `str()` says so."""

    edit: Edit
    matches: int

    def __str__(self) -> str:
        problem = "there is no such file"
        if self.matches:
            problem = f"{self.matches} files have that name, so give its folder too"
        return f'The edit of {self.edit.file} ("{self.edit.why}") is not applied: {problem}'


class FiledEdits(NamedTuple):
    """A job's edits, sorted by the files that are being judged.

    Attributes
    ----------
    by_file : dict
        The edits of each of those files, in the job's order.
    elsewhere : tuple of Edit
        The edits of files that exist, but are not being judged.
    lost : tuple of LostEdit
        The edits that match no file, or several.
    """

    by_file: dict[Path, tuple[Edit, ...]]
    elsewhere: tuple[Edit, ...]
    lost: tuple[LostEdit, ...]

    @property
    def about_elsewhere(self) -> str:
        return f"Edits of other files are not applied here; the job has {len(self.elsewhere)} of those"


class Job(Config):
    """What the engineer knows about a cable or a link. `fiberhil example job` prints a file with every key.

    Attributes
    ----------
    title, customer, contractor, technician, end_a, end_b : str
        The details that head a report.
    logo : str
        The name of an image file for the report.
    distance_unit : {"m", "ft"}
        The unit of the distances that people read.
    group_index : float or None
        It replaces the group index of every file.
    helix_percent : float or None
        [%] By how much the fiber is longer than the sheath.
    folder : Path
        The folder from which the names of the logo and the edited files count. By default, it is the job file's.
    cable : CablePlan
        The fibers, reels and closures.
    limits : Limits
        As in a limits file.
    edit : tuple of Edit
        The corrections to events, in order.
    """

    format_version: FormatVersion = 1
    title: Text = ""
    customer: Text = ""
    contractor: Text = ""
    technician: Text = ""
    logo: Text = ""
    end_a: Text = ""
    end_b: Text = ""
    distance_unit: DistanceUnit = "m"
    group_index: Annotated[float, within(1.3, 1.8)] | None = None
    helix_percent: Annotated[float, within(0, 15)] | None = None
    folder: FilePath = Path()
    cable: CablePlan = CablePlan()
    limits: Limits = Limits()
    edit: Annotated[tuple[Edit, ...], at_most(MAX_EDITS)] = ()

    @model_validator(mode="before")
    @classmethod
    def _with_its_folder(cls, data: Any) -> Any:
        """Fill in the default folder as if it had been given. It then counts from the job file, and survives `updated`."""
        if not isinstance(data, dict):
            return data
        return {"folder": "."} | data

    @model_validator(mode="before")
    @classmethod
    def _keys_are_in_their_tables(cls, data: Any) -> Any:
        """Say where a misplaced key belongs. A line that is added at the end of a file falls into the last table."""
        if not isinstance(data, dict):
            return data
        _refuse_feet(data)
        for name, model in (("cable", CablePlan), ("limits", Limits)):
            for key in data:
                if key in model.model_fields and key not in cls.model_fields:
                    raise InputError(f"{key} belongs in the table [{name}]")
            table = data.get(name)
            if not isinstance(table, dict):
                continue
            for key in table:
                if key in cls.model_fields and key not in model.model_fields:
                    raise InputError(f"{key} stands under [{name}], and belongs above the first table")
        return data

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        lengths_m = {self.cable.length_m, self.limits.expected_length_m} - {None}
        if len(lengths_m) > 1:
            raise InputError("cable.length_m and limits.expected_length_m differ; give only one of them")
        return self

    def path_of(self, name: str) -> Path:
        """Return the file that the job calls by this name, which may have been typed on Windows."""
        return self.folder / name.replace("\\", "/")

    def name_of(self, path: Path) -> str:
        """Return what to call a file in an edit."""
        try:
            return Path(os.path.relpath(path.resolve(), self.folder.resolve())).as_posix()
        except ValueError:  # it is on another drive
            return path.resolve().as_posix()

    def edits_of(self, paths: Iterable[Path]) -> FiledEdits:
        """Find the file of each edit.

        An edit's name counts from the job's folder. If no file is there, the name may match the end of one of the paths,
        in any letter case. So a job file can be kept apart from its traces.

        Parameters
        ----------
        paths : iterable of Path
            The files that are being judged.
        """
        if not self.edit:
            return FiledEdits({}, (), ())
        by_name: dict[str, list[Path]] = {}
        for path in paths:
            by_name.setdefault(path.name.casefold(), []).append(path)

        by_file: dict[Path, tuple[Edit, ...]] = {}
        elsewhere = []
        lost = []
        for edit in self.edit:
            located = self.path_of(edit.file)
            namesakes = by_name.get(located.name.casefold(), [])
            if os.path.isfile(file_of(located)):  # noqa: PTH113 (Path's own raises for a name that is too long)
                matches = [path for path in namesakes if path.resolve() == located.resolve()]
                if not matches:
                    elsewhere.append(edit)
            else:
                matches = [path for path in namesakes if _ends_with(path, edit.file)]
                if len(matches) != 1:
                    lost.append(LostEdit(edit, len(matches)))
                    continue
            for path in matches:
                by_file[path] = (*by_file.get(path, ()), edit)
        return FiledEdits(by_file, tuple(elsewhere), tuple(lost))


def _ends_with(path: Path, name: str) -> bool:
    name_parts = [part.casefold() for part in PureWindowsPath(name).parts]
    path_parts = [part.casefold() for part in path.absolute().parts]
    return path_parts[-len(name_parts) :] == name_parts
