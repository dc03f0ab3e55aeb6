"""The example files that come with fiberhil."""

from pathlib import Path

from fiberhil.core.checks import one_of
from fiberhil.core.files import PathLike

_FOLDER = Path(__file__).parents[1] / "examples"


def _paths() -> dict[str, Path]:
    """Return each example's path by its name. A TOML file is named without its ending, and any other file with it."""
    paths = {path.stem: path for path in sorted(_FOLDER.glob("*.toml"))}
    for pattern in ("*.py", "*.c", "*.yml"):
        for path in sorted(_FOLDER.glob(pattern)):
            paths[path.name] = path
    return paths


def examples() -> dict[str, str]:
    """Return each example's text by its name. Its first line says what it is."""
    return {name: path.read_text(encoding="utf-8") for name, path in _paths().items()}


def example_path(name: str) -> Path:
    """Return the path of an example. An unknown name raises `InputError`, which suggests the nearest."""
    paths = _paths()
    return paths[one_of("example", name.removesuffix(".toml"), paths)]


def file_or_example(source: PathLike) -> Path:
    """Return `source` as a path. A bare name, with no folder or ending, means an example unless such a file exists."""
    path = Path(source)
    is_bare_name = len(path.parts) == 1 and not path.suffix
    if is_bare_name and not path.is_file():
        return example_path(path.name)
    return path
