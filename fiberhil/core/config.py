"""The base of every user-editable configuration, with one-line errors."""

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

# The folder of the file being read: paths inside a file count from there.
_folder: ContextVar[Path] = ContextVar("folder")
# Only the outermost table words the error, since only it knows the whole path of the key.
_nested: ContextVar[bool] = ContextVar("nested", default=False)


class _BadValueError(ValueError):
    """Its text follows the field's name: `gain_db = 50 is out of range`."""


def within(low: float, high: float) -> BeforeValidator:
    """Annotate a numeric field with its allowed range."""

    def check(value: Any, info: ValidationInfo) -> Any:
        def refusal(text: str) -> _BadValueError:
            return _BadValueError(f"= {text}; allowed: {describe_range(info.field_name or '', low, high)}")

        try:
            number = float(None if isinstance(value, bool) else value)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            raise refusal(f"{value!r:.40} is not a plain number") from None
        if not low <= number <= high:
            raise refusal(f"{number:.10g} is out of range")
        return value

    return BeforeValidator(check)


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise _BadValueError(f"= {str(value).lower()} is not a number")
    return value


def named(what: str, valid: Iterable[str]) -> BeforeValidator:
    """Annotate a text field with the names that it takes, in any letter case."""
    choices = tuple(valid)
    return BeforeValidator(lambda value: one_of(what, str(value), choices))


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise _BadValueError(f"= [{pair[0]:g}, {pair[1]:g}] must give the lower value first")
    return pair


def _current_version(version: int) -> int:
    if version != 1:
        raise _BadValueError(f"= {version} is not known to this release, which reads 1; upgrade fiberhil")
    return version


def _located(path: Path) -> Path:
    # Unlike Path's own method, this leaves a name such as ~fiber.csv alone.
    return (_folder.get(Path()) / os.path.expanduser(path)).absolute()  # noqa: PTH111


def at_most(count: int) -> BeforeValidator:
    """Annotate a list with its greatest length, which is checked before its items are."""

    def check(value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) > count:
            raise _BadValueError(f"has {len(value):,} entries, over the limit of {count:,}")
        return value

    return BeforeValidator(check)


ASCENDING = AfterValidator(_ascending)
FormatVersion = Annotated[int, AfterValidator(_current_version)]
FilePath = Annotated[Path, AfterValidator(_located)]
# A number whose range depends on other settings, and is checked where those are known.
Number = Annotated[float, BeforeValidator(_not_a_flag)]
Seed = Annotated[int, within(0, 2**53)]


class Config(BaseModel):
    """An immutable table of settings that refuses unknown keys and raises `InputError`."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="strings")

    def __init__(self, /, **data: Any) -> None:
        outermost = not _nested.get()
        token = _nested.set(True)
        try:
            super().__init__(**data)
        except ValidationError as error:
            if outermost:
                raise InputError(_one_line(error)) from None
            raise
        finally:
            _nested.reset(token)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = cls.model_fields
        spelt = {key if key in fields else one_of("key", key, fields): value for key, value in data.items()}
        if len(spelt) < len(data):
            raise InputError("a key is given twice, in two spellings")
        return spelt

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
        """Return the keys that were given, as TOML holds them, with the format's version."""
        version = self.model_dump(include={"format_version"})
        return version | _toml_value(self)

    def updated(self, **changes: Any) -> Self:
        """Return a validated copy with `changes`. A change of None leaves the field alone."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**given | {name: value for name, value in changes.items() if value is not None})


def _toml_value(value: Any) -> Any:
    if isinstance(value, Config):
        # A part of a link says what it is, though that is its class's default.
        given = (
            name for name in type(value).model_fields if name in value.model_fields_set or name == "type"
        )
        return {name: _toml_value(getattr(value, name)) for name in given if getattr(value, name) is not None}
    if isinstance(value, tuple | list):
        return list(map(_toml_value, value))
    return str(value) if isinstance(value, Path) else value


def _one_line(error: ValidationError) -> str:
    first = error.errors()[0]
    # Tables in a list count from 1, as a reader of the file counts them.
    place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in first["loc"])[1:]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, _BadValueError):
        return f"{place} {cause}"
    if first["type"] == "missing":
        return f"{place} is missing"
    wording = {
        "model_type": "must be a table, with one pair of brackets around its name",
        "tuple_type": "must be a list, such as [1, 2]; a list of tables has two pairs of brackets around its name",
        "int_from_float": "must be a whole number",
        "too_short": "needs more values",
        "too_long": "has too many values",
    }
    text = str(cause) if cause else wording.get(first["type"], first["msg"])
    return f"{place[:200]}: {text}" if place else text
