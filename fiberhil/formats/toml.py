"""Read and write the TOML files that people edit by hand."""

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

_KEY_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')"""
_TOO_MANY_DOTS = re.compile(rf"(?m)^[ \t\[]*(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}")

# Common mistakes, each as a pattern for the line that cannot be read, with the advice for it. The first match wins.
_COMMON_MISTAKES = {
    r"^\s*```": "leave out the lines of backticks",
    r"^[^#]*\xa0": "replace the no-break space with a plain one",
    r"=\s*[-+]?\d+,\d": "write decimals with a point",
    r"=\s*[-+]?[\d.]+\s*[A-Za-zµ°]": "leave the unit out: it is in the key's name",
    r'=\s*".*\\': "write a path with / or in single quotes",
    r"[“”‘’]": "use straight quotes",  # noqa: RUF001
    r"=\s*[A-Za-z]": "put text in quotes, and write true and false in lower case",
}


def read_toml(path: Path) -> dict[str, Any]:
    """Return a TOML file's tables. An error names the line that cannot be read, and the likely mistake."""
    text = read_text(path, MAX_MB)
    too_deep = InputError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels")
    # This is checked before parsing, because the parser's time and memory grow as the square of a dotted key's length.
    if _TOO_MANY_DOTS.search(text):
        raise too_deep
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}{_advice(text, str(error))}") from None
    if _is_too_deep(data):
        raise too_deep
    return data


def _is_too_deep(data: dict[str, Any]) -> bool:
    containers: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        children: list[Any] = []
        for container in containers:
            children += container.values() if isinstance(container, dict) else container
        containers = [child for child in children if isinstance(child, dict | list)]
    return bool(containers)


def _advice(text: str, parser_message: str) -> str:
    """Return advice to append to the parser's message, or an empty string."""
    lines = text.split("\n")
    line = lines[-1]  # the parser names no line for an error at the end of the file
    found = re.search(r"at line (\d+)", parser_message)
    if found:
        line = lines[int(found[1]) - 1]
    for pattern, advice in _COMMON_MISTAKES.items():
        if re.search(pattern, line[:200]):
            return f"; {advice}"
    return ""


def is_blank(path: Path) -> bool:
    """Return whether a TOML file holds nothing but white space, as it does after a failed copy or export."""
    return not read_text(path, MAX_MB).strip()


def read_config(path: PathLike, kind: type[Kind]) -> Kind:
    """Read and validate a TOML file as the `Config` subclass `kind`."""
    return kind.from_file_data(read_toml(Path(path)), Path(path))


def read_kind(path: Path, key: str, kinds: Mapping[str, type[Kind]]) -> Kind:
    """Read a TOML file that says which of several configurations it holds.

    Parameters
    ----------
    path : Path
    key : str
        The top-level key that says so, such as "recipe". The file may spell it in any letter case.
    kinds : dict
        The `Config` subclass for each value of that key.
    """
    data = read_toml(path)
    spellings = [name for name in data if fold(name) == key]
    if not spellings:
        example = next(iter(kinds))
        raise InputError(f'{path}: a {key} needs a line such as {key} = "{example}" above its first table')
    with about(path):
        kind_name = one_of(key, str(data.pop(spellings[0])), kinds)
    return kinds[kind_name].from_file_data(data, path)


def write_toml(path: Path, tables: dict[str, Any], force: bool = False, comment: str = "") -> None:
    """Write a TOML file that is easy to edit by hand, whole or not at all.

    Parameters
    ----------
    path : Path
    tables : dict
        Each table of a top-level list gets its own `[[name]]` heading, and is never written inline.
    force : bool
        Replace an existing file.
    comment : str
        It is written above the first key.
    """
    import tomli_w

    lists_of_tables = {}
    others = {}
    for key, value in tables.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            lists_of_tables[key] = value
        else:
            others[key] = value

    parts = [tomli_w.dumps(others)]
    for key, list_of_tables in lists_of_tables.items():
        for table in list_of_tables:
            # Inside the list, a heading such as [inner] must become [key.inner].
            body = re.sub(r"(?m)^\[+", rf"\g<0>{key}.", tomli_w.dumps(table))
            parts.append(f"[[{key}]]\n{body}")
    comment_lines = "".join(f"# {line}\n" for line in comment.splitlines())
    write_file(path, comment_lines + "\n".join(parts), force)
