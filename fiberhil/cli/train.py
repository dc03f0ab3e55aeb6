"""`fiberhil train`"""

from pathlib import Path

import click

from fiberhil.cli import options
from fiberhil.cli.output import print_line, progress_bar, say
from fiberhil.core.errors import InputError


@click.command()
@click.argument("name", metavar="MODEL")
@click.argument("data", nargs=-1, required=True, type=options.PATH)
@click.option(
    "-o", "--output", type=options.PATH, required=True, metavar="FOLDER", help="Where the model is saved."
)
@options.epochs
@click.option("--seed", type=click.IntRange(0, 2**53), default=0, help="[default: 0]")
@options.device
@options.assignments
@options.classes
@click.option("--features", multiple=True, metavar="A,B", help="Use only these features.")
@click.option(
    "--features-of",
    type=options.PATH,
    metavar="FILE",
    help="Use only the features that this telemetry or dataset has.",
)
@click.option("--from", "start", type=options.PATH, metavar="FOLDER", help="Go on from this saved network.")
@click.option(
    "--tune",
    "trials",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Try N settings, and keep the best on validation data.",
)
@options.force
def train(
    name: str,
    data: tuple[Path, ...],
    output: Path,
    epochs: int | None,
    seed: int,
    device: str,
    assignments: tuple[str, ...],
    classes: tuple[str, ...],
    features: tuple[str, ...],
    features_of: Path | None,
    start: Path | None,
    trials: int | None,
    force: bool,
) -> None:
    """Train a model on one or more datasets. If interrupted, the same command resumes.

    `fiberhil list models` names the models, and with --json their settings.
    """
    import shutil

    from fiberhil.cli import learning
    from fiberhil.datasets.partial import claimed
    from fiberhil.diagnosis.learning import storage, training
    from fiberhil.diagnosis.models import make_model, model_name, settings_of
    from fiberhil.diagnosis.models.base import Epoch, Run
    from fiberhil.diagnosis.models.signature import Signature
    from fiberhil.formats import hdf5

    name = model_name(name)
    storage.check_folder(output, force)
    has_epochs = hasattr(settings_of(name), "epochs")
    settings = learning.settings(assignments, epochs if has_epochs else None)
    if has_epochs:
        from fiberhil.diagnosis.models.optimizing import pick_device

        pick_device(device)
    saved = storage.load_model(start) if start else None
    if saved and (saved.name != name or trials or classes or features or features_of):
        raise InputError(
            f"{start} holds {saved.name}; --from keeps that model, its features and its classes, and does not tune"
        )

    with learning.opened(data) as datasets:
        wanted = learning.names(features) or (
            _features_of(features_of, Signature.of(datasets).features) if features_of else []
        )
        signature = saved.signature if saved else Signature.of(datasets, wanted, learning.names(classes))
        splits = training.TrainingData.of(datasets, signature, model=name)
        planned = make_model(name, signature, **(saved.settings.model_dump() if saved else {}) | settings)
        say(
            f"Training {name} on {len(splits.train):,} samples of {signature.steps} x {len(signature.features)}, "
            f"{len(signature.classes)} classes; {len(splits.validation):,} to validate"
        )
        # A longer --epochs may resume a shorter run's checkpoint.
        plan = [
            name,
            signature.model_dump(),
            planned.settings.model_dump(exclude={"epochs"}),
            splits.train.provenance(),
            seed,
            trials,
        ]
        total = getattr(planned.settings, "epochs", 1)
        with claimed(output.absolute(), hdf5.to_json([*plan, saved and saved.provenance]), force) as folder:
            with progress_bar("epochs", total, lines=False, shown=has_epochs and not trials) as advance:

                def on_epoch(epoch: Epoch) -> None:
                    if not trials:
                        advance(1)
                        say(", ".join(f"{key.replace('_', ' ')} {value:.4g}" for key, value in epoch.items()))

                run = Run(seed, device, folder / "checkpoint", on_epoch)
                if trials:
                    model = training.tune(
                        name,
                        splits,
                        trials,
                        run,
                        lambda tried, loss: say(f"validation loss {loss:.4f} with {tried or 'the defaults'}"),
                        **settings,
                    )
                else:
                    model = (
                        training.fine_tune(saved, splits, run, **settings)
                        if saved
                        else training.train(name, splits, run, **settings)
                    )
            storage.save_model(model, output, force)
    shutil.rmtree(folder)
    print_line(
        f"Saved {name}, {model.parameters:,} parameters, to {output}. Next: fiberhil evaluate {output} {data[-1]}"
    )


def _features_of(path: Path, offered: tuple[str, ...]) -> list[str]:
    from fiberhil.core.telemetry import Telemetry
    from fiberhil.datasets.loading import load
    from fiberhil.datasets.store import Dataset

    record = load(path)
    names = record.names if isinstance(record, Telemetry) else ()
    if isinstance(record, Dataset):
        with record:
            names = record.description.feature_names
    if not (shared := [name for name in offered if name in names]):
        raise InputError(f"{path} has none of the training data's features")
    return shared
