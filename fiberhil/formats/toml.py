"""Read TOML files that people edit by hand."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from fiberhil.core.checks import fold, one_of
from fiberhil.core.config import Config
from fiberhil.core.errors import InputError, about
from fiberhil.core.files import PathLike, read_text, write_file

Kind = TypeVar("Kind", bound=Config)

MAX_MB = 2
MAX_DEPTH = 32

_SLIPS = {
    r"^\s*```": "leave out the lines of backticks",
    r"^[^#]*\xa0": "replace the no-break space with a plain one",
    r"=\s*[-+]?\d+,\d": "write decimals with a point",
    r"=\s*[-+]?[\d.]+\s*[A-Za-zµ°]": "leave the unit out: it is in the key's name",
    r'=\s*".*\\': "write a path with / or in single quotes",
    r"[“”‘’]": "use straight quotes",  # noqa: RUF001
    r"=\s*[A-Za-z]": "put text in quotes, and write true and false in lower case",
}


def read_toml(path: Path) -> dict[str, Any]:
    """Return a TOML file's tables, or name the line that cannot be read."""
    text = read_text(path, MAX_MB)
    too_deep = InputError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels")
    # The parser's time and memory grow as the square of a dotted key's length.
    if re.search(
        rf"""(?m)^[ \t\[]*(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}""", text
    ):
        raise too_deep
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}{_hint(text, str(error))}") from None
    level: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        tables = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for table in tables for child in table if isinstance(child, dict | list)]
    if level:
        raise too_deep
    return data


def read_config(path: PathLike, kind: type[Kind]) -> Kind:
    """Read a file that holds this configuration."""
    return kind.from_file_data(read_toml(Path(path)), Path(path))


def read_kind(path: Path, key: str, kinds: Mapping[str, type[Kind]]) -> Kind:
    """Read a file whose `key` says which of several configurations it holds."""
    data = read_toml(path)
    spelt = next((name for name in data if fold(name) == key), None)
    if spelt is None:
        raise InputError(
            f'{path}: a {key} needs a line such as {key} = "{next(iter(kinds))}" above its first table'
        )
    with about(path):
        kind = kinds[one_of(key, str(data.pop(spelt)), kinds)]
    return kind.from_file_data(data, path)


def _hint(text: str, message: str) -> str:
    found = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(found[1]) - 1 if found else -1][:200]
    return next((f"; {advice}" for slip, advice in _SLIPS.items() if re.search(slip, line)), "")


def write_toml(path: Path, tables: dict[str, Any], force: bool = False, comment: str = "") -> None:
    """Write a file to be edited by hand: each table of a top-level list gets its own `[[name]]`."""
    import tomli_w

    lists = {
        key: value
        for key, value in tables.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    parts = [tomli_w.dumps({key: value for key, value in tables.items() if key not in lists})]
    for key, value in lists.items():
        # A table inside one of these is named after it.
        parts += [
            f"[[{key}]]\n" + re.sub(r"(?m)^\[+", rf"\g<0>{key}.", tomli_w.dumps(table)) for table in value
        ]
    head = "".join(f"# {line}\n" for line in comment.splitlines())
    write_file(path, head + "\n".join(parts), force)
