"""The base class of all settings that users edit, and the annotations that check their fields.

A bad setting raises `InputError` with one line that names the key:

>>> class Example(Config):
...     gain_db: Annotated[float, within(10, 35)] = 25
>>> Example(gain_db=50)
Traceback (most recent call last):
fiberhil.core.errors.InputError: gain_db = 50 is out of range; allowed: 10 to 35 dB
"""

import os
from collections.abc import Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from fiberhil.core.checks import describe_range, one_of
from fiberhil.core.errors import InputError, about

# The folder of the file that is being read. Relative paths in that file count from there.
_folder: ContextVar[Path] = ContextVar("folder")
# Whether a table inside another is being validated. Only the is_outermost table knows a key's whole path, so only it
# writes the message.
_nested: ContextVar[bool] = ContextVar("nested", default=False)

# Our wording for some of pydantic's types of error.
_WORDINGS = {
    "model_type": "must be a table, with one pair of brackets around its name",
    "tuple_type": "must be a list, such as [1, 2]; a list of tables has two pairs of brackets around its name",
    "int_from_float": "must be a whole number",
    "too_short": "needs more values",
    "too_long": "has too many values",
}


class _BadValueError(ValueError):
    """An error whose text directly follows the key's name, as in `gain_db = 50 is out of range`."""


def within(low: float, high: float) -> BeforeValidator:
    """Annotate a numeric field with its allowed range, including both ends, in the unit that its name ends in."""

    def check(value: Any, info: ValidationInfo) -> Any:
        number = _as_number(value)
        if number is None:
            problem = f"{value!r:.40} is not a plain number"
        elif not low <= number <= high:
            problem = f"{number:.10g} is out of range"
        else:
            return value
        allowed = describe_range(info.field_name or "", low, high)
        raise _BadValueError(f"= {problem}; allowed: {allowed}")

    return BeforeValidator(check)


def _as_number(value: Any) -> float | None:
    if isinstance(value, bool):  # Python would take true for 1
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise _BadValueError(f"= {str(value).lower()} is not a number")
    return value


def named(what: str, valid: Iterable[str]) -> BeforeValidator:
    """Annotate a text field with its `valid` names, which it accepts in any letter case. `what` is as for `one_of`."""
    choices = tuple(valid)
    return BeforeValidator(lambda value: one_of(what, str(value), choices))


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    low, high = pair
    if low > high:
        raise _BadValueError(f"= [{low:g}, {high:g}] must give the lower value first")
    return pair


def _current_version(version: int) -> int:
    if version != 1:
        raise _BadValueError(f"= {version} is not known to this release, which reads 1; upgrade fiberhil")
    return version


def _absolute(path: Path) -> Path:
    # Unlike Path.expanduser, this leaves a name such as ~fiber.csv alone.
    expanded = os.path.expanduser(path)  # noqa: PTH111
    return (_folder.get(Path()) / expanded).absolute()


def at_most(count: int) -> BeforeValidator:
    """Annotate a list with its greatest length, which is checked before its items are."""

    def check(value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) > count:
            raise _BadValueError(f"has {len(value):,} entries, over the limit of {count:,}")
        return value

    return BeforeValidator(check)


ASCENDING = AfterValidator(_ascending)  # for a range that is given as [low, high]
FormatVersion = Annotated[int, AfterValidator(_current_version)]
FilePath = Annotated[Path, AfterValidator(_absolute)]  # it counts from the folder of the file that gives it
# A number whose range depends on other settings, and is checked where those are known.
Number = Annotated[float, BeforeValidator(_not_a_flag)]
Seed = Annotated[int, within(0, 2**53)]  # JSON readers keep whole numbers exact up to this


class Config(BaseModel):
    """An immutable table of settings that refuses unknown keys and raises `InputError`."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="strings")

    def __init__(self, /, **data: Any) -> None:
        is_outermost = not _nested.get()
        token = _nested.set(True)
        try:
            super().__init__(**data)
        except ValidationError as error:
            if is_outermost:
                raise InputError(_one_line(error)) from None
            raise
        finally:
            _nested.reset(token)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """Respell each key as the field that it names, and refuse an unknown key."""
        if not isinstance(data, dict):
            return data
        fields = cls.model_fields
        respelt = {}
        for key, value in data.items():
            name = key if key in fields else one_of("key", key, fields)
            respelt[name] = value
        if len(respelt) < len(data):
            raise InputError("a key is given twice, in two spellings")
        return respelt

    @classmethod
    def from_file_data(cls, data: dict[str, Any], path: Path) -> Self:
        """Validate what was read from `path`, and name that file in any error."""
        token = _folder.set(path.parent)
        try:
            with about(path):
                return cls(**data)
        finally:
            _folder.reset(token)

    def to_tables(self) -> dict[str, Any]:
        """Return the format's version and the keys that were given, in the form that `write_toml` takes."""
        version = self.model_dump(include={"format_version"})
        return version | _toml_value(self)

    def updated(self, **changes: Any) -> Self:
        """Return a validated copy with `changes`. A change of None leaves its field as it is."""
        values = {name: getattr(self, name) for name in self.model_fields_set}
        for name, value in changes.items():
            if value is not None:
                values[name] = value
        return type(self)(**values)


def _toml_value(value: Any) -> Any:
    if isinstance(value, Config):
        return _toml_table(value)
    if isinstance(value, tuple | list):
        return [_toml_value(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    return value


def _toml_table(config: Config) -> dict[str, Any]:
    table = {}
    for name in type(config).model_fields:
        # `type` is written even at its default, because it says which kind of part a table describes.
        is_wanted = name in config.model_fields_set or name == "type"
        value = getattr(config, name)
        if is_wanted and value is not None:
            table[name] = _toml_value(value)
    return table


def _one_line(error: ValidationError) -> str:
    """Describe the first of pydantic's errors."""
    first = error.errors()[0]
    key = _key_path(first["loc"])
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, _BadValueError):
        return f"{key} {cause}"
    if first["type"] == "missing":
        return f"{key} is missing"
    if cause:
        problem = str(cause)
    else:
        problem = _WORDINGS.get(first["type"], first["msg"])
    if key:
        return f"{key[:200]}: {problem}"
    return problem


def _key_path(location: tuple[int | str, ...]) -> str:
    """Return a path such as `fault[2].kind`. Tables in a list count from 1, as a reader of the file counts them."""
    path = ""
    for part in location:
        if isinstance(part, int):
            path += f"[{part + 1}]"
        else:
            path += f".{part}"
    return path.removeprefix(".")
