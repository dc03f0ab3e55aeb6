"""The `fiberhil` command: its subcommands, and the one place where errors become messages."""

import os
import sys
from typing import NoReturn

import click

from fiberhil.cli.bench import bench
from fiberhil.cli.cable import cable
from fiberhil.cli.compare import compare
from fiberhil.cli.convert import convert
from fiberhil.cli.diagnose import diagnose
from fiberhil.cli.evaluate import evaluate
from fiberhil.cli.example import example
from fiberhil.cli.fit import fit
from fiberhil.cli.generate import generate
from fiberhil.cli.inspect import inspect
from fiberhil.cli.listing import list_
from fiberhil.cli.loop import loop
from fiberhil.cli.monitor import monitor
from fiberhil.cli.output import alert, complain
from fiberhil.cli.simulate import simulate
from fiberhil.cli.stopping import interrupted, stoppable
from fiberhil.cli.suite import suite
from fiberhil.cli.train import train
from fiberhil.cli.view import view
from fiberhil.core.arguments import as_options
from fiberhil.core.errors import FiberhilError, SafetyError
from fiberhil.core.protection import protecting_inputs
from fiberhil.core.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="fiberhil")
def cli() -> None:
    """Simulate, measure and diagnose faults in optical fibers and amplifiers.

    Start with: fiberhil simulate --fault pump1
    """


for command in (
    simulate,
    loop,
    generate,
    suite,
    inspect,
    convert,
    train,
    evaluate,
    compare,
    diagnose,
    cable,
    view,
    fit,
    monitor,
    bench,
    list_,
    example,
):
    cli.add_command(command)


def run(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        with as_options(), protecting_inputs():
            return cli.main(arguments, prog_name="fiberhil", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        complain(error.format_message())
        return error.exit_code
    except click.Abort:
        return interrupted()
    except SafetyError as error:
        alert(str(error))
        return error.exit_status
    except FiberhilError as error:
        complain(str(error))
        return error.exit_status
    except OSError as error:
        complain(str(error))
        return 1
    except MemoryError:
        complain("out of memory")
        return 1


def main() -> NoReturn:
    # No array here is large enough to gain from BLAS threads, and workers would fight over the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    sys.exit(stoppable(run))
