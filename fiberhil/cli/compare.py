"""`fiberhil compare`"""

from pathlib import Path

import click

from fiberhil.cli import options
from fiberhil.cli.output import print_json, print_line, print_table, progress_bar, say
from fiberhil.core.errors import InputError


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--models", multiple=True, metavar="A,B", help="[default: one of the paper's, a CNN and boosting]"
)
@click.option("--study", help="One of the papers' comparisons; see `fiberhil list studies`.")
@click.option(
    "--repeats", type=click.IntRange(1, 1000), help="Seeds for each model.  [default: 3, or the study's]"
)
@click.option("--seed", type=click.IntRange(0, 2**52), default=0, help="The first seed.  [default: 0]")
@click.option(
    "--real",
    multiple=True,
    type=options.PATH,
    metavar="FILE",
    help="Compare four ways of training on this dataset's test groups.",
)
@options.epochs
@options.assignments
@options.classes
@options.device
@click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    default=1,
    help="Trainings at once, each on one thread.  [default: 1]",
)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE",
    help="Write each seed's result too: .csv, .md or .tex.",
)
@options.as_json
@options.force
def compare(
    data: tuple[str, ...],
    models: tuple[str, ...],
    study: str | None,
    repeats: int | None,
    seed: int,
    real: tuple[Path, ...],
    epochs: int | None,
    assignments: tuple[str, ...],
    classes: tuple[str, ...],
    device: str,
    workers: int,
    output: Path | None,
    as_json: bool,
    force: bool,
) -> None:
    """Train and score models over several seeds. If interrupted, the same command resumes."""
    import hashlib
    import shutil

    import platformdirs

    from fiberhil.cli import learning
    from fiberhil.core.checks import one_of
    from fiberhil.core.files import atomic_output
    from fiberhil.datasets.partial import partial_folder
    from fiberhil.diagnosis import comparison, studies
    from fiberhil.diagnosis.models import MODELS
    from fiberhil.diagnosis.samples import Signature
    from fiberhil.reports import comparison as tables

    options.check_target(output, tables.SUFFIXES, force)
    # In `--models a b`, the names after the first arrive among the datasets.
    loose = [word for word in data if models and not Path(word).suffix and not Path(word).exists()]
    named = [
        studies.Contender(one_of("model", name, MODELS))
        for name in dict.fromkeys(learning.names([*models, *loose]))
    ]
    paths = [Path(word) for word in data if word not in loose]
    if not paths or {path.resolve() for path in paths} & {path.resolve() for path in real}:
        raise InputError("give a dataset, and another one for --real")
    protocol = studies.STUDIES[one_of("study", study, studies.STUDIES)] if study else studies.Study("", [])

    with learning.opened(paths) as datasets, learning.opened(real) as measured:
        signature = Signature.of([*datasets, *measured], classes=learning.names(classes) or protocol.classes)
        contenders = (
            named
            or protocol.contenders
            or studies.DEFAULTS.get(signature.kind, [studies.Contender("boosting")])
        )
        seeds = range(seed, seed + (repeats or protocol.repeats))
        settings = learning.settings(assignments, epochs)
        plan = comparison.Comparison(
            datasets, signature, contenders, seeds, settings, measured, protocol.shares, device
        )
        work = output or Path(
            platformdirs.user_cache_dir("fiberhil"), hashlib.sha256(plan.plan().encode()).hexdigest()[:16]
        )
        with progress_bar("trainings", len(seeds) * len(contenders), lines=False) as advance:

            def on_result(found: list[comparison.Result]) -> None:
                advance(1)
                for label, (result,) in tables.by_model(found).items():
                    say(
                        f"{label}, seed {result['seed']}: "
                        f"accuracy {result['accuracy']:.3f} after {result['training_s']:.0f} s"
                    )

            results = comparison.compare(plan, work, workers, force, on_result)
        scored = ", ".join(
            f"{part['samples']:,} test samples of {part['file']} (origin {part['origin']})"
            for part in plan.test().provenance()
        )
    caption = f"Mean ± standard deviation over seeds, on {scored}" + "".join(
        f"; {key} {value}" for key, value in settings.items()
    )
    if as_json:
        for result in results:
            print_json(result)
    else:
        header, rows = tables.summary_table(results)
        print_line(caption)
        print_table(header, rows, "<" + ">" * (len(header) - 1))
    if output:
        with atomic_output(output, force) as temporary:
            tables.write_results(temporary, output.suffix.lower(), results, caption)
        say(f"Wrote {output}")
    shutil.rmtree(partial_folder(work))
