"""What the models that work on a table of features share."""

from abc import abstractmethod

import numpy as np

from fiberhil.core.arguments import either
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Classifier, Weights
from fiberhil.diagnosis.models.samples import Block, Samples


class ClassicalModel(Classifier):
    """A classifier that scikit-learn fits in one step, and that cannot be trained further."""

    _weights: Weights | None = None

    @abstractmethod
    def embedding(self, block: Block) -> Array:
        """Return the table of features."""

    def table(self, samples: Samples) -> Array:
        """Return the features of all the samples."""
        return np.concatenate([self.embedding(block) for block in samples.blocks()])

    def flattened(self, block: Block, with_snr: bool) -> Array:
        """Return each sample's values as a row, after its SNR if that is wanted."""
        values = block.x.reshape(len(block.x), -1).astype(float)
        if not with_snr:
            return values
        if np.isnan(block.snr_db).any():
            raise InputError(
                f"{self.name} takes each window's SNR, which this data lacks; "
                f"train it with {either('snr=False', '--set snr=false')}"
            )
        return np.column_stack([block.snr_db, values])

    def weights(self) -> Weights:
        assert self._weights is not None
        return self._weights

    def load(self, weights: Weights) -> None:
        self._weights = weights

    @property
    def parameters(self) -> int | None:
        if self._weights is None:
            return None
        return sum(array.size for array in self._weights.values() if array.dtype.kind == "f")
