"""`fiberhil compare`"""

from pathlib import Path

import click

from fiberhil.cli import options
from fiberhil.cli.output import print_json, print_line, print_table, progress_bar, resumable, say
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
@options.workers
@options.scheduler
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
    workers: int | None,
    scheduler: str | None,
    output: Path | None,
    as_json: bool,
    force: bool,
) -> None:
    """Train and score models over several seeds. If interrupted, the same command resumes.

    Each training has one thread. On a GPU, one runs at a time unless --workers says otherwise.
    """
    import hashlib
    import shutil

    import platformdirs

    from fiberhil.cli import learning
    from fiberhil.core.checks import one_of
    from fiberhil.core.cores import usable_cores
    from fiberhil.core.files import atomic_output
    from fiberhil.datasets.partial import partial_folder
    from fiberhil.diagnosis.learning import comparison, studies
    from fiberhil.diagnosis.models import model_name
    from fiberhil.diagnosis.models.signature import Signature
    from fiberhil.reports import comparison as tables

    options.check_placement(workers, scheduler)
    options.check_target(output, tables.SUFFIXES, force)
    # In `--models a b`, the names after the first arrive among the datasets.
    loose = [word for word in data if models and not Path(word).suffix and not Path(word).exists()]
    named = [studies.Contender(model_name(name)) for name in dict.fromkeys(learning.names([*models, *loose]))]
    paths = [Path(word) for word in data if word not in loose]
    if not paths or {path.resolve() for path in paths} & {path.resolve() for path in real}:
        raise InputError("give a dataset, and another one for --real")
    protocol = studies.STUDIES[one_of("study", study, studies.STUDIES)] if study else studies.Study("", [])

    # A cluster's workers must see the work, and this machine's own folders may be hidden from them.
    shared = (output.parent if output else Path()) if scheduler else None
    with learning.opened(paths, shared) as datasets, learning.opened(real, shared) as measured:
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
            shared or platformdirs.user_cache_dir("fiberhil"),
            f"compare-{hashlib.sha256(plan.plan().encode()).hexdigest()[:16]}",
        )
        workers = workers or (1 if scheduler or plan.uses_a_gpu() else usable_cores())
        with resumable(work), progress_bar("trainings", len(seeds) * len(contenders), lines=False) as advance:

            def on_result(found: list[comparison.Result]) -> None:
                advance(1)
                for label, (result,) in tables.by_model(found).items():
                    say(
                        f"{label}, seed {result['seed']}: "
                        f"accuracy {result['accuracy']:.3f} after {result['training_s']:.0f} s"
                    )

            results = comparison.compare(plan, work, workers, force, on_result, scheduler)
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
