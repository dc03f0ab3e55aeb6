"""The form in which a job's details, reels, closures and limits are corrected."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fiberhil.core.errors import InputError
from fiberhil.core.units import METERS_PER_UNIT
from fiberhil.diagnosis.job import Closure, Job
from fiberhil.diagnosis.limits import Limits
from fiberhil.reports.results.cable import CableReport


class Field(NamedTuple):
    """An input of the form.

    Attributes
    ----------
    key : its key in the job file, such as "cable.reel_a_m".
    label : what the form calls it.
    kind : "text" or "number".
    value : its content, as text.
    hint : what applies while it is empty. It is shown in gray.
    choices : if it is a menu, each value that it may take, with that value's label.
    """

    key: str
    label: str
    kind: str = "number"
    value: str = ""
    hint: str = ""
    choices: tuple[tuple[str, str], ...] = ()

    @property
    def is_distance(self) -> bool:
        """A distance is stored in meters, and shown in the job's unit."""
        return self.key.endswith("_m")

    @property
    def name(self) -> str:
        """Its key within its own table, such as "reel_a_m"."""
        _, _, name = self.key.rpartition(".")
        return name

    def table_in(self, tables: dict[str, Any]) -> dict[str, Any]:
        """Return the table of a job that holds this field. It is created if the job lacks it."""
        table_name, _, _ = self.key.rpartition(".")
        if not table_name:
            return tables
        return tables.setdefault(table_name, {})


class ClosureRow(NamedTuple):
    """The two fields of one closure.

    `closure` is None in the empty row at the end, where a closure can be added. A closure that `is_guessed` was found in
    the traces, and is not in the job.
    """

    name: Field
    position: Field
    closure: Closure | None
    is_guessed: bool


_DETAILS: tuple[Field, ...] = (
    Field("title", "Title", "text"),
    Field("customer", "Customer", "text"),
    Field("contractor", "Contractor", "text"),
    Field("technician", "Technician", "text"),
    Field("end_a", "End A", "text"),
    Field("end_b", "End B", "text"),
    Field("distance_unit", "Distances in", "text", "m", choices=(("m", "meters"), ("ft", "feet"))),
    Field("group_index", "Group index", hint="the files' own"),
    Field("helix_percent", "Helix factor (%)"),
)
_LINK = (
    Field("limits.expected_length_m", "Length without leads"),
    Field(
        "limits.splitters",
        "Splitters",
        "text",
        choices=(("", "not known"), ("False", "none"), ("True", "it is a PON")),
    ),
)
_CABLE = (
    Field("cable.fibers", "Fibers", "text", hint="24, or 1-12,25-36"),
    Field("cable.length_m", "Length without reels"),
    Field("cable.reel_a_m", "Reel at end A"),
    Field("cable.reel_b_m", "Reel at end B"),
)
_OTHER_CLOSURES = Field(
    "cable.other_closures",
    "Other closures",
    "text",
    choices=(("", "not known"), ("False", "there are none"), ("True", "there are more")),
)
_LIMITS = (
    Field("limits.splice_db", "Splice (dB)"),
    Field("limits.connector_db", "Connector (dB)"),
    Field("limits.one_way_db", "Either direction alone (dB)"),
    Field("limits.mid_span_db", "Between closures (dB)"),
    Field("limits.mean_splice_db", "Mean splice (dB)"),
    Field("limits.reflectance_db", "Reflectance (dB)", hint="by the fiber"),
    Field("limits.attenuation_db_per_km", "Attenuation (dB/km)", hint="by the fiber"),
    Field("limits.return_loss_db", "Least return loss (dB)"),
    Field("limits.total_loss_db", "Total loss (dB)"),
)


class JobForm:
    """The form's fields, filled in from a job. `report` is None unless a cable is being viewed.

    Attributes
    ----------
    groups : the fields under each heading.
    closure_rows : a row for each closure of a cable, and an empty one.
    other_closures : the field that says whether the list of closures is complete.
    """

    def __init__(self, job: Job, report: CableReport | None) -> None:
        self._job = job
        self._meters_per_unit = METERS_PER_UNIT[job.distance_unit]
        self._hints = _default_limits()
        self.closure_rows: list[ClosureRow] = []
        if report:
            self._hints |= self._guessed_lengths(report)
            self.closure_rows = self._closure_rows(report)
            groups = {"Details": _DETAILS, "Cable": _CABLE, "Limits": _LIMITS}
        else:
            groups = {"Details": _DETAILS, "Link": _LINK, "Limits": _LIMITS}

        tables = job.to_tables()
        self.other_closures = self._filled(_OTHER_CLOSURES, tables)
        self.groups: dict[str, list[Field]] = {}
        for heading, fields in groups.items():
            self.groups[heading] = [self._filled(field, tables) for field in fields]

    def _guessed_lengths(self, report: CableReport) -> dict[str, str]:
        reel_a_m, reel_b_m = report.layout.reels_m
        lengths_m = {
            "cable.length_m": report.layout.length_m,
            "cable.reel_a_m": reel_a_m,
            "cable.reel_b_m": reel_b_m,
        }
        hints = {}
        for key, length_m in lengths_m.items():
            if length_m is not None:
                hints[key] = f"guessed: {length_m / self._meters_per_unit:,.0f}"
        return hints

    def _closure_rows(self, report: CableReport) -> list[ClosureRow]:
        guessed = []
        for found in report.layout.closures:
            if found.is_found_only:
                guessed.append(Closure(position_m=max(round(found.position_m), 1)))
        closures = sorted([*self._job.cable.closure, *guessed], key=lambda closure: closure.position_m)
        rows = []
        for number, closure in enumerate([*closures, None], 1):
            rows.append(self._closure_row(number, closure, is_guessed=closure in guessed))
        return rows

    def _closure_row(self, number: int, closure: Closure | None, is_guessed: bool) -> ClosureRow:
        name = Field(f"closure.{number}.name", f"Name of closure {number}", "text", hint="another closure")
        position = Field(f"closure.{number}.position_m", f"Place of closure {number}")
        if closure:
            hint = f"{number}, guessed" if is_guessed else str(number)
            name = name._replace(value=closure.name, hint=hint)
            position = position._replace(value=self._as_distance(closure.position_m), hint="to be removed")
        return ClosureRow(name, position, closure, is_guessed)

    def _as_distance(self, length_m: float) -> str:
        return f"{round(length_m / self._meters_per_unit, 1):.10g}"

    def _filled(self, field: Field, tables: dict[str, Any]) -> Field:
        field = field._replace(hint=self._hints.get(field.key, field.hint))
        if field.is_distance:
            field = field._replace(label=f"{field.label} ({self._job.distance_unit})")
        value = field.table_in(tables).get(field.name)
        if value is None:
            return field
        if field.is_distance:
            return field._replace(value=self._as_distance(value))
        if isinstance(value, list):  # of fibers; each is written as a range, because a lone number is a count
            return field._replace(value=",".join(f"{number}-{number}" for number in value))
        return field._replace(value=str(value))

    def submitted(self, texts: Mapping[str, str]) -> Job:
        """Return the job with what was typed, which `texts` holds by each field's key.

        A field that was left as it was shown keeps its exact value, and not the rounded one.
        """
        tables = self._job.to_tables()
        for fields in self.groups.values():
            for field in fields:
                if _is_changed(field, texts):
                    self._store(field, texts, tables)
        has_changed_closure = any(_is_row_changed(row, texts) for row in self.closure_rows)
        if has_changed_closure or _is_changed(self.other_closures, texts):
            self._store_closures(tables.setdefault("cable", {}), texts)
        return Job(**tables)

    def _store(self, field: Field, texts: Mapping[str, str], tables: dict[str, Any]) -> None:
        table = field.table_in(tables)
        value = self._value(field, texts)
        if value is None:
            table.pop(field.name, None)
        else:
            table[field.name] = value

    def _store_closures(self, cable: dict[str, Any], texts: Mapping[str, str]) -> None:
        """A guessed closure enters the job only if it is changed, or if the list is said to be complete."""
        has_others = {"True": True, "False": False}.get(self._value(self.other_closures, texts))
        is_a_guess_removed = any(
            row.is_guessed and self._value(row.position, texts) is None for row in self.closure_rows
        )
        if is_a_guess_removed:
            has_others = False  # otherwise the traces would bring that closure back
        is_complete = has_others is False

        closures = []
        has_guesses_left = False
        for row in self.closure_rows:
            if row.is_guessed and not is_complete and not _is_row_changed(row, texts):
                has_guesses_left = True
                continue
            closure = self._typed_closure(row, texts)
            if closure:
                closures.append(closure)
        # A job that lists closures casts doubt on any others. That must not happen while the user names the first.
        lists_its_first_closures = bool(closures) and not self._job.cable.closure
        if has_others is None and has_guesses_left and lists_its_first_closures:
            has_others = True
        cable["closure"] = sorted(closures, key=lambda closure: closure["position_m"])
        cable["other_closures"] = has_others

    def _typed_closure(self, row: ClosureRow, texts: Mapping[str, str]) -> dict[str, Any] | None:
        """Return a row's closure as the job file holds it, or None if the row has no position."""
        name = self._value(row.name, texts)
        position_m = self._value(row.position, texts)
        if row.closure and not _is_changed(row.position, texts):
            position_m = row.closure.position_m
        if position_m is not None:
            return {"name": name or "", "position_m": position_m}
        if name and not row.closure:
            raise InputError(f"The closure {name} needs its place.")
        return None

    def _value(self, field: Field, texts: Mapping[str, str]) -> Any:
        """Return what was typed into a field, as the job file holds it. An empty field gives None."""
        text = texts.get(field.key, field.value).strip()
        if not text:
            return None
        if field.key == "cable.fibers" and text.isdecimal():
            return int(text)
        if field.kind != "number":
            return text
        try:
            number = float(text)
        except ValueError:
            raise InputError(f"{field.label} must be a number") from None
        if field.is_distance:
            return round(number * self._meters_per_unit, 2)
        return number


def _default_limits() -> dict[str, str]:
    """Return the default of each numeric limit as a hint, by its field's key."""
    hints = {}
    for name, value in Limits():
        if isinstance(value, float):
            hints[f"limits.{name}"] = f"{value:g}"
    return hints


def _is_row_changed(row: ClosureRow, texts: Mapping[str, str]) -> bool:
    return _is_changed(row.name, texts) or _is_changed(row.position, texts)


def _is_changed(field: Field, texts: Mapping[str, str]) -> bool:
    return texts.get(field.key, field.value).strip() != field.value
