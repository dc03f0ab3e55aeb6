"""`fiberhil.train`"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from fiberhil.core.arguments import argument
from fiberhil.core.cores import FEW_THREADS
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.core.parallel import default_workers
from fiberhil.core.protection import protecting_inputs
from fiberhil.core.telemetry import Telemetry
from fiberhil.datasets.loading import load
from fiberhil.datasets.partial import work_in
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.streaming import Mixture
from fiberhil.diagnosis.learning import plans, storage, training, tuning
from fiberhil.diagnosis.learning.training import TrainingData
from fiberhil.diagnosis.models import make_model, model_name, settings_of, takes_any_length
from fiberhil.diagnosis.models.base import Epoch, Model, Run
from fiberhil.diagnosis.models.signature import ANY_LENGTH, Signature
from fiberhil.diagnosis.models.streamed import StreamedSamples
from fiberhil.jobs import inputs, recipes
from fiberhil.jobs.class_lists import class_list, classes_of
from fiberhil.reports.progress import Progress, say

# Each worker holds up to 300 MB of samples. A few workers make samples as fast as a processor trains on them, and 14
# kept a GPU from waiting for whole traces.
_MOST_WORKERS_FOR_A_PROCESSOR = 4
_MOST_WORKERS_FOR_A_GPU = 16


@protecting_inputs()
def train(
    model: str,
    data: inputs.Data | recipes.Recipes,
    /,
    output: PathLike | None = None,
    *,
    samples: int | None = None,
    workers: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "auto",
    cuda_graph: bool = False,
    classes: inputs.Names = (),
    features: inputs.Names = (),
    features_of: Telemetry | Dataset | PathLike | None = None,
    start: Model | PathLike | None = None,
    tune: int | None = None,
    settings: dict[str, Any] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **more_settings: Any,
) -> Model:
    """Train a model on the training split of one or more datasets, or on samples that recipes simulate as it goes.

    Parameters
    ----------
    model : str
        Its name, such as "boosting" or "itst". `fiberhil list models` has them all.
    data : Dataset, path or recipe, or a list of them
        A recipe is a name, a TOML file or a dictionary of such a file's keys. Its samples are simulated as they
        are needed, and never stored. Several recipes are mixed in proportion to their counts.
    output : str or Path, optional
        The folder to save it in. With one, an interrupted training resumes on the same call.
    samples : int, optional
        How many samples to simulate from recipes; by default the sum of their counts. They are divided among the epochs.
    workers : int, optional
        Processes that make the samples and the network's inputs. With 1, the training process does so itself.
        By default they take the spare cores on Linux. The model does not depend on them.
    epochs : int, optional
        The most epochs that a network trains for.
    seed : int
        The seed of the training, and of any recipe that states none.
    device : str
        "cpu", "cuda", "cuda:N" or "mps"; by default the best there is.
    cuda_graph : bool
        Capture a network's step as a CUDA graph, which spares Python's work between kernels. No GPU has run this yet.
    classes, features : list of str
        Use only these classes, or these features.
    features_of : Telemetry, Dataset or path, optional
        Use only the features that this has.
    start : model or path, optional
        A trained network to go on from. "trace-net" is the shipped one.
    tune : int, optional
        Try this many sets of settings, and keep the one that is best on the validation split.
    settings : dict, optional
        The model's own, such as `learning_rate`, or the recipes', such as `points`. They can also be given as keywords.
    overwrite, progress : bool
        Replace a model that is there; show progress.

    Returns
    -------
    Model
        `predict(x)` gives probabilities, and `to_frame()` the learning curve.

    Examples
    --------
    >>> data = fiberhil.generate("otdr-windows", "windows.h5", count=160, progress=False)
    >>> fiberhil.train("boosting", data, rounds=5, progress=False)
    Model(boosting, for otdr-windows, trained on 96 samples of windows.h5)
    >>> fiberhil.train("cnn", "otdr-windows", samples=320, progress=False)
    Model(cnn, for otdr-windows, trained on 320 samples of a stream of otdr-windows)
    """
    name = model_name(model)
    show = Progress(progress)
    is_network = hasattr(settings_of(name), "epochs")
    run = _run_of(is_network, seed, device, workers, cuda_graph)
    if tune is not None:
        inputs.whole_number("tune", tune, 1, 10_000)
    saved = _model_to_go_on_from(start, name, is_changed=bool(tune or classes or features or features_of))
    folder = None if output is None else inputs.path_of("output", output)
    if folder:
        storage.check_folder(folder, overwrite)

    changes = (settings or {}) | more_settings
    if is_network and epochs is not None:
        changes = {"epochs": epochs} | changes
    earlier_plan = None
    if folder and not (overwrite or tune or start):
        earlier_plan = plans.left_by_version_1(folder, name)
    if earlier_plan:  # that training goes on with the settings that it began with
        changes = storage.of_version_1(name, earlier_plan.settings) | changes

    data = recipes.listed(data)
    recipe_changes = recipes.recipe_settings(data, changes, type(settings_of(name)).model_fields)
    changes = {key: value for key, value in changes.items() if key not in recipe_changes}
    mixture = recipes.mixture_of(data, samples, run.seed, recipe_changes)
    with nullcontext(mixture.previews) if mixture else inputs.opened(data) as datasets:
        signature = saved.signature if saved else _signature(datasets, features, features_of, classes)
        if takes_any_length(name):
            signature = signature.updated(steps=ANY_LENGTH)
        saved_settings = saved.settings.model_dump() if saved else {}
        all_settings = make_model(name, signature, **saved_settings | changes).settings
        splits = _splits(name, datasets, mixture, signature, run, show)

        plan = plans.plan_of(name, all_settings, splits, run.seed, tune, saved)
        each_epoch = Progress(progress and is_network and not tune)
        with (
            plans.checkpoint_for(folder, plan, earlier_plan, overwrite) as checkpoint,
            _showing(run, each_epoch, splits, getattr(all_settings, "epochs", 1)) as run,
        ):
            if checkpoint and work_in(checkpoint.parent):
                show.say(f"Resuming the training that was left unfinished in {checkpoint.parent}")
            run = replace(run, checkpoint=checkpoint)
            if tune:
                trained = tuning.tune(name, splits, tune, run, partial(_say_trial, show), **changes)
            elif saved:
                trained = training.fine_tune(saved, splits, run, **changes)
            else:
                trained = training.train(name, splits, run, **changes)
            if folder:
                storage.save_model(trained, folder, overwrite)
        _warn_if_near_chance(trained, splits)
    return trained


def _model_to_go_on_from(start: Model | PathLike | None, name: str, is_changed: bool) -> Model | None:
    if start is None:
        return None
    saved = start if isinstance(start, Model) else storage.load_model(start)
    if saved.name != name or is_changed:
        raise InputError(
            f"{start} holds {saved.name}; {argument('start')} keeps that model, its features and its classes, "
            "and does not tune"
        )
    return saved


def _splits(
    name: str,
    datasets: list[Dataset],
    mixture: Mixture | None,
    signature: Signature,
    run: Run,
    show: Progress,
) -> TrainingData:
    """Return the samples to train and validate on, and say what they are."""
    if mixture:
        for note in {recipe.note for recipe in mixture.recipes} - {""}:
            show.say(f"Note: {note}")
        splits = TrainingData.streamed(mixture, signature, name, run.workers)
    else:
        splits = TrainingData.of(datasets, signature, model=name)
    show.say(f"Training {name} on {_worded(splits)}")
    return splits


def _say_trial(show: Progress, tried: dict[str, Any], loss: float) -> None:
    show.say(f"validation loss {loss:.4f} with {tried or 'the defaults'}")


def _run_of(is_network: bool, seed: int, device: str, workers: int | None, cuda_graph: bool) -> Run:
    """Check how the training is to be carried out, and choose its workers if the user has not."""
    seed = inputs.whole_number("seed", seed, 0, 2**53)
    inputs.check_placement(workers, None)
    device_type = "cpu"
    if is_network:
        from fiberhil.diagnosis.models.devices import pick_device  # other models need no torch

        device_type = pick_device(device).type
    if cuda_graph and device_type != "cuda":
        raise InputError(
            f"{argument('cuda_graph')} needs a network on a CUDA device, and this trains on {device_type}"
        )
    if workers is None:
        most = _MOST_WORKERS_FOR_A_PROCESSOR if device_type == "cpu" else _MOST_WORKERS_FOR_A_GPU
        spare_cores = default_workers() - FEW_THREADS
        workers = max(min(spare_cores, most), 1)
    return Run(seed, device, workers=int(workers), cuda_graph=cuda_graph)


def _worded(splits: TrainingData) -> str:
    signature = splits.train.signature
    what = "traces"
    if signature.steps != ANY_LENGTH:
        what = f"samples of {signature.steps} x {len(signature.features)}, {len(signature.classes)} classes"
    if isinstance(splits.train, StreamedSamples):
        what = f"streamed {what}"
    return f"{len(splits.train):,} {what}; {len(splits.validation):,} to validate"


@contextmanager
def _showing(run: Run, progress: Progress, splits: TrainingData, epochs: int) -> Iterator[Run]:
    """Yield the run with a bar for its samples, and a line for each epoch."""

    def on_epoch(epoch: Epoch) -> None:
        progress.say(", ".join(f"{key.replace('_', ' ')} {value:.4g}" for key, value in epoch.items()))

    total = len(splits.train)
    if not isinstance(splits.train, StreamedSamples):
        total *= epochs
    with progress.bar("samples", total, lines=False) as advance:
        yield replace(run, on_epoch=on_epoch, on_samples=advance)


def _warn_if_near_chance(model: Model, splits: TrainingData) -> None:
    poor = training.near_chance(model, splits)
    if poor:
        say(
            f"Warning: {model.name} is right on {poor.accuracy:.0%} of the validation samples, "
            f"and chance is {poor.chance:.0%}. "
            "Its features may not show these classes, or it may need more samples or epochs"
        )


def _signature(
    datasets: list[Dataset],
    features: inputs.Names,
    features_of: Telemetry | Dataset | PathLike | None,
    classes: inputs.Names,
) -> Signature:
    wanted = inputs.names(features)
    if features_of is not None and not wanted:
        reported = _features_of(features_of)
        wanted = [name for name in Signature.of(datasets).features if name in reported]
        if not wanted:
            raise InputError(f"{features_of} has none of the training data's features")
    return Signature.of(datasets, wanted, class_list(classes, classes_of(datasets)))


def _features_of(given: Telemetry | Dataset | PathLike) -> tuple[str, ...]:
    record = given if isinstance(given, Telemetry | Dataset) else load(given)
    if isinstance(record, Telemetry):
        return record.whole().names
    if isinstance(record, Dataset):
        with record:
            return record.description.feature_names
    return ()
