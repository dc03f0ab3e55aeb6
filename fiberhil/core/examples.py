"""The example files that come with fiberhil."""

from pathlib import Path

from fiberhil.core.checks import one_of
from fiberhil.core.files import PathLike

_FOLDER = Path(__file__).parents[1] / "examples"


def examples() -> dict[str, str]:
    """Return each example's text by its name. The first line says what it is."""
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(_FOLDER.glob("*.toml"))}


def example_path(name: str) -> Path:
    names = (path.stem for path in sorted(_FOLDER.glob("*.toml")))
    return _FOLDER / f"{one_of('example', name.removesuffix('.toml'), names)}.toml"


def file_or_example(source: PathLike) -> Path:
    """A bare name that is no file is an example's."""
    path = Path(source)
    return path if path.suffix or path.is_file() or len(path.parts) != 1 else example_path(path.name)
