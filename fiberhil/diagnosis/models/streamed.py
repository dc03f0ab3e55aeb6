"""The training samples of recipes, as a model sees them. Each is simulated when it is needed, and used once."""

import functools
import hashlib

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.datasets.contents import TRACES
from fiberhil.datasets.streaming import Mixture
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.formats import hdf5

# Validation takes this share of the number of training samples, within these limits. More would cost time after
# every epoch, and show little more.
_VALIDATION_SHARE = 0.1
_FEWEST_TO_VALIDATE = 24
_MOST_TRACES_TO_VALIDATE = 1000
_MOST_WINDOWS_TO_VALIDATE = 6000
_MOST_VALUES_TO_VALIDATE = 2**24
_MOST_VALUES_IN_MEMORY = 2**30  # 4 GB, for a model that needs all its samples at once


class StreamedSamples:
    """A mixture of recipes whose samples fit a model's signature.

    Its length counts the samples that are simulated, which includes those of classes that the model leaves out.

    Parameters
    ----------
    model : its name, for messages.
    workers : processes that make the samples which are held in memory.
    """

    def __init__(self, mixture: Mixture, signature: Signature, model: str, workers: int) -> None:
        self.mixture = mixture
        self.signature = signature
        self._model = model
        self._workers = workers
        # This refuses recipes that do not fit the model.
        Samples(mixture.previews, signature, "train", model=model)

    def __len__(self) -> int:
        return self.mixture.count

    def of_epoch(self, epoch: int, epochs: int) -> range:
        """Return the samples of an epoch, which counts from 0. The epochs share the samples out among them."""
        return range(len(self) * epoch // epochs, len(self) * (epoch + 1) // epochs)

    def make(self, samples: range) -> Samples:
        return Samples(self.mixture.make(samples), self.signature, "train", model=self._model)

    def at_most(self, count: int | None, seed: int = 0) -> Samples:
        """Simulate the first samples, and hold them in memory. They are as random as any, so no seed is used."""
        count = min(count or len(self), len(self))
        most = _MOST_VALUES_IN_MEMORY // self.mixture.sample_values
        if count > most:
            raise InputError(
                f"{self._model} holds all its samples in memory, so {argument('samples')} may be at most {most:,}"
            )
        return self._first("train", count)

    def validation(self) -> Samples:
        """Simulate samples to validate on. They are of links or units that neither the stream nor a dataset has."""
        most = _MOST_TRACES_TO_VALIDATE if self.signature.kind == TRACES else _MOST_WINDOWS_TO_VALIDATE
        most = min(most, _MOST_VALUES_TO_VALIDATE // self.mixture.sample_values)
        wanted = min(int(_VALIDATION_SHARE * len(self)), most)
        return self._first("validation", max(wanted, _FEWEST_TO_VALIDATE))

    def _first(self, split: str, count: int) -> Samples:
        # Where no recipe has this split, the previews stand for datasets that have no samples in it.
        datasets = self.mixture.first(split, count, self._workers) or self.mixture.previews
        return Samples(datasets, self.signature, split, model=self._model)

    def class_counts(self) -> list[int]:
        """Return how many samples each class has, to within a round. Whole traces are not counted by class."""
        return self._class_counts

    @functools.cached_property
    def _class_counts(self) -> list[int]:
        if self.signature.kind == TRACES:
            return []
        counts = np.zeros(len(self.signature.classes))
        for recipe, count in zip(self.mixture.recipes, self._recipe_counts(), strict=True):
            probed = min(recipe.round_size, count)  # every round has the same classes
            if probed:
                probe = Samples(Mixture([recipe], probed).first("train", probed, 1), self.signature, "train")
                counts += np.multiply(probe.class_counts(), count / probed)
        return counts.round().astype(int).tolist()

    def _recipe_counts(self) -> list[int]:
        return self.mixture.counts_among_first(len(self))

    def provenance(self) -> list[dict[str, object]]:
        """Say which data this is. The digest changes with the recipe's settings, and with the simulator."""
        sources = []
        for preview, count in zip(self.mixture.previews, self._recipe_counts(), strict=True):
            recipe = preview.description.recipe
            digest = hashlib.sha256(hdf5.to_json(recipe).encode() + preview.read("x").tobytes())
            sources.append(
                {
                    "file": preview.path.name,
                    "origin": preview.description.origin,
                    "recipe": recipe["recipe"],
                    "seed": preview.description.seed,
                    "samples": count,
                    "settings": recipe,
                    "digest": digest.hexdigest()[:16],
                }
            )
        return sources
