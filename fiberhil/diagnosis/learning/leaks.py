"""Keep the links and units that a model was trained on out of its score."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.models.base import Model
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.trained_on import TrainedOn

# A model's provenance has this key if the model keeps a record of what it was trained on. Those saved in formats 1
# and 2 do not.
KEEPS_RECORD = "keeps_trained_on"


class Unseen(NamedTuple):
    """The samples that may be scored, and how many others were left out."""

    samples: Samples
    left_out: int


def unseen(samples: Samples, records: Sequence[TrainedOn]) -> Unseen:
    """Leave out the samples of every link or unit that is in one of the records."""
    is_seen = np.zeros(len(samples), bool)
    for record in records:
        is_seen |= record.shares_links_with(samples)
    if not is_seen.any():
        return Unseen(samples, 0)
    if is_seen.all():
        raise InputError(
            f"all {len(samples):,} samples are of links or units that the model was trained on, so none can be "
            f"scored. Simulate the data with another {argument('seed')}, or give each link a group name of its own"
        )
    return Unseen(samples.where(~is_seen), int(is_seen.sum()))


def record_of_training_splits(datasets: Sequence[Dataset]) -> TrainedOn:
    """Return the record of a model that was trained on the training split of each of these datasets."""
    records = [TrainedOn()]
    for dataset in datasets:
        records.append(TrainedOn.of(Samples([dataset], Signature.of([dataset]), "train")))
    return TrainedOn.joined(records)


def records_of(model: Model, datasets: Sequence[Dataset]) -> list[TrainedOn]:
    """Return what a model was trained on. For an older model, that is worked out from the datasets to be scored."""
    records = [model.trained_on]
    for source in _unrecorded_sources(model.provenance):
        for dataset in datasets:
            if _has_the_training_split_of(source, model, dataset):
                records.append(record_of_training_splits([dataset]))
    return records


def cannot_be_checked(model: Model, datasets: Sequence[Dataset]) -> bool:
    """Return whether an older model is scored on converted data, in which nothing tells its training samples."""
    is_converted = any(dataset.description.recipe.get("recipe") == "convert" for dataset in datasets)
    return is_converted and any(_unrecorded_sources(model.provenance))


def _unrecorded_sources(provenance: Any) -> Iterator[dict[str, Any]]:
    """Yield the datasets that a model, or one that it was fine-tuned from, trained on without keeping a record."""
    while isinstance(provenance, dict):
        if not provenance.get(KEEPS_RECORD):
            for source in provenance.get("data", ()):
                is_stream = "settings" in source  # a stream's links are in no dataset
                if not is_stream:
                    yield source
        provenance = provenance.get("started_from")


def _has_the_training_split_of(source: dict[str, Any], model: Model, dataset: Dataset) -> bool:
    """Tell whether a dataset's training split has the links of an older model's source. Refuse if none can tell."""
    from fiberhil.datasets.recipes import RECIPES

    (own,) = Samples([dataset], model.signature, "train", model=model.name).provenance()
    if own["digest"] == source.get("digest"):
        return True
    recipe = RECIPES.get(str(own["recipe"]))
    if recipe is None or (own["recipe"], own["seed"]) != (source.get("recipe"), source.get("seed")):
        return False
    # The same recipe and seed give the same links. Such a model did not note its splits, so they are taken to be
    # the recipe's usual ones.
    if dataset.description.recipe.get("splits") == recipe.model_fields["splits"].default.model_dump():
        return True
    raise InputError(
        f"{dataset.path} has the links or units of {source.get('file')}, which {model.name} was trained on, in other "
        "splits. That model was saved by an earlier release and does not say which of them it saw. "
        f"Train it again, or generate the dataset with another {argument('seed')}"
    )
