"""`fiberhil example`"""

import click


@click.command()
@click.argument("name")
def example(name: str) -> None:
    """Print an example file, to save and edit.

    `fiberhil list examples` gives their names. To save one, redirect the output:

    \b
        fiberhil example limits > limits.toml
    """
    from fiberhil.core.examples import example_path

    click.echo(example_path(name).read_text(encoding="utf-8"), nl=False)
