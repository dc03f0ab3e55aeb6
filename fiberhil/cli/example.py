"""`fiberhil example`"""

from pathlib import Path

import click

_FOLDER = Path(__file__).parents[1] / "examples"


def examples() -> dict[str, str]:
    """Return each example's text by its name. The first line says what it is."""
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(_FOLDER.glob("*.toml"))}


def example_path(name: str) -> Path:
    from fiberhil.core.checks import one_of

    return _FOLDER / f"{one_of('example', name.removesuffix('.toml'), examples())}.toml"


@click.command()
@click.argument("name")
def example(name: str) -> None:
    """Print an editable example file. `fiberhil list examples` names them."""
    click.echo(example_path(name).read_text(encoding="utf-8"), nl=False)
