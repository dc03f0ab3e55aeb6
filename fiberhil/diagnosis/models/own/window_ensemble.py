"""`window-ensemble`, our own model for windows of a trace."""

from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn

from fiberhil.core.config import within
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.datasets.contents import WINDOWS
from fiberhil.diagnosis.models import register
from fiberhil.diagnosis.models.base import Model
from fiberhil.diagnosis.models.classical.boosting import Boosting, BoostingModel
from fiberhil.diagnosis.models.optimizing import Labelled
from fiberhil.diagnosis.models.own.ensemble import Ensemble, EnsembleSettings
from fiberhil.diagnosis.models.own.strange_windows import with_random_steps
from fiberhil.diagnosis.models.own.window_measurements import measurements
from fiberhil.diagnosis.models.own.window_network import FEWEST_SAMPLES, VIEWS, WindowNetwork, views_of
from fiberhil.diagnosis.models.samples import Block
from fiberhil.diagnosis.models.signature import Signature

_MOST_SAMPLES = 256  # the networks' inputs for longer windows would not fit in memory
# The two outputs of the novelty network: a training window, or a made-up one from `strange_windows`.
_KNOWN = 0
_STRANGE = 1


@register("window-ensemble", "ours, for trace windows: trees and networks that can say unknown", (WINDOWS,))
class WindowEnsembleSettings(EnsembleSettings):
    batch_size: Annotated[int, within(1, 65_536)] = 256

    def build(self, name: str, signature: Signature) -> Model:
        if not FEWEST_SAMPLES <= signature.steps <= _MOST_SAMPLES:
            raise InputError(
                f"{name} takes windows of {FEWEST_SAMPLES} to {_MOST_SAMPLES} samples, not {signature.steps}"
            )
        return WindowEnsemble(name, signature, self, _MeasuringTrees(name, signature, Boosting()))


class _MeasuringTrees(BoostingModel):
    """Boosted trees on what an engineer would measure in the window."""

    def embedding(self, block: Block) -> Array:
        level_db = _levels_db(block)
        by_wavelength = [measurements(levels) for levels in np.moveaxis(level_db, 2, 0)]
        # A bend loses more at a longer wavelength, and trees cannot take that difference themselves.
        differences = [later - by_wavelength[0] for later in by_wavelength[1:]]
        return np.column_stack([*by_wavelength, *differences, _lacks_its_range(block)])


class WindowEnsemble(Ensemble):
    """Classifies windows of a trace. A further network, "novelty", scores how unfamiliar a window is."""

    def new_networks(self) -> nn.ModuleDict:
        channels = VIEWS * len(self.signature.features) + 1
        classes = len(self.signature.classes)
        classifiers = [WindowNetwork(channels, classes) for _ in range(self.settings.networks)]
        return nn.ModuleDict(
            {"classifiers": nn.ModuleList(classifiers), "novelty": WindowNetwork(channels, outputs=2)}
        )

    def classifier_inputs(self, block: Block) -> Tensor:
        return _inputs(_levels_db(block), _lacks_its_range(block))

    def fit_networks(self, train: Block, rng: np.random.Generator) -> None:
        labelled = Labelled(self.classifier_inputs(train), torch.from_numpy(train.y).long())
        for classifier in self.classifiers:
            self.train_network(classifier, lambda: labelled, rng)

        backgrounds = self._healthy_windows(train)

        def known_and_strange() -> Labelled:
            count = (len(train.y) + 1) // 2
            known = labelled.x[rng.choice(len(train.y), count, replace=False)]
            strange = _strange_inputs(backgrounds.rows(rng.choice(len(backgrounds.y), count)), rng)
            y = torch.tensor([_KNOWN, _STRANGE]).repeat_interleave(count)
            return Labelled(torch.cat([known, strange]), y)

        self.train_network(self.networks["novelty"], known_and_strange, rng)

    def _healthy_windows(self, train: Block) -> Block:
        """Return the healthy windows, or all of them where none is healthy."""
        is_healthy = np.array(self.signature.classes)[train.y] == "normal"
        return train.rows(is_healthy) if is_healthy.any() else train

    def unfamiliarity_of_piece(self, block: Block) -> Tensor:
        """Return the log odds that a window is a made-up one, and not one of a known class."""
        scores = self.networks["novelty"](self.classifier_inputs(block))
        return scores[:, _STRANGE] - scores[:, _KNOWN]


def _lacks_its_range(block: Block) -> Array:
    """Return, for each window, whether its range in dB is unknown."""
    return np.isnan(block.span_db.sum(axis=1))


def _levels_db(block: Block) -> Array:
    """Turn levels that are scaled from 0 to 1 back into dB.

    A window whose range is not known is taken to span 1 dB.
    """
    return block.x * np.nan_to_num(block.span_db, nan=1)[:, None]


def _inputs(level_db: Array, lacks_its_range: Array) -> Tensor:
    """Return a network's input: the views of each window, and one channel that flags an unknown range."""
    views = views_of(torch.tensor(level_db, dtype=torch.float32))
    flag = torch.tensor(lacks_its_range, dtype=torch.float32)[:, None, None].expand(-1, views.shape[1], 1)
    return torch.cat([views, flag], dim=2)


def _strange_inputs(backgrounds: Block, rng: np.random.Generator) -> Tensor:
    """Return a network's input for made-up windows, which take their noise from `backgrounds`."""
    level_db = with_random_steps(_levels_db(backgrounds), rng)
    # A window without its range must still span 1 dB, or the network could tell it by its size alone.
    lacks_its_range = _lacks_its_range(backgrounds)
    range_db = np.ptp(level_db, axis=1, keepdims=True).clip(1e-6)
    level_db[lacks_its_range] /= range_db[lacks_its_range]
    return _inputs(level_db, lacks_its_range)
