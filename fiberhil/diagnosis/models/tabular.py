"""What the models that work on a table of features share."""

from abc import abstractmethod

import numpy as np

from fiberhil.core.arguments import either
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Classifier, Weights
from fiberhil.diagnosis.models.samples import Block, Samples


class ClassicalModel(Classifier):
    _weights: Weights | None = None

    @abstractmethod
    def embedding(self, block: Block) -> Array:
        """Return the table of features."""

    def table(self, samples: Samples) -> Array:
        return np.concatenate([self.embedding(block) for block in samples.blocks()])

    def flattened(self, block: Block, with_snr: bool) -> Array:
        if with_snr and np.isnan(block.snr_db).any():
            raise InputError(
                f"{self.name} takes each window's SNR, which this data lacks; "
                f"train it with {either('snr=False', '--set snr=false')}"
            )
        flat = block.x.reshape(len(block.x), -1).astype(float)
        return np.column_stack([block.snr_db, flat]) if with_snr else flat

    def weights(self) -> Weights:
        assert self._weights is not None
        return self._weights

    def load(self, weights: Weights) -> None:
        self._weights = weights

    @property
    def parameters(self) -> int | None:
        return (
            None
            if self._weights is None
            else sum(array.size for array in self._weights.values() if array.dtype.kind == "f")
        )
