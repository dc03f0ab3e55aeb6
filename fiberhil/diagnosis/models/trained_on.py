"""A record of what a model was trained on, by which a score can leave those samples out.

It has two parts. Ids name the links or units, in any file that knows its links. Fingerprints of the samples' values
recognize a sample in a file that does not, such as a CSV file.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fiberhil.core.units import Array
from fiberhil.datasets.contents import WINDOWS
from fiberhil.diagnosis.models.samples import Samples

# A saved model keeps at most so many ids, and so many fingerprints. Each takes 8 bytes, so both take 4 MB at most.
MOST_KEPT = 2**18
# Samples are compared to the decimals that a CSV file of windows has.
_DECIMALS = 6
# This many values of a whole trace, evenly spread, tell it from any other.
_MOST_VALUES = 2048
# A sample with no more distinct values than this, such as a flat window, may well occur on another link too.
_FEW_LEVELS = 4
_NO_FINGERPRINT = 0
# The names of the two arrays among a saved model's weights.
_LINKS_KEY = "trained_on/links"
_FINGERPRINTS_KEY = "trained_on/fingerprints"


@dataclass(frozen=True)
class HashSet:
    """Evenly spread 64-bit numbers. Of more than `MOST_KEPT`, only the lowest are kept.

    So a full set can still say for certain whether it had any number up to its highest. Those are a random share of
    all numbers.
    """

    values: Array = field(default_factory=lambda: np.empty(0, np.uint64))

    @classmethod
    def of(cls, *arrays: Array) -> Self:
        return cls(np.unique(np.concatenate(arrays))[:MOST_KEPT])

    def has_or_may_have_had(self, numbers: Array) -> Array:
        """Mark the numbers that are in the set. If a full set has any, mark those that it cannot rule out as well."""
        is_in = np.isin(numbers, self.values)
        if len(self.values) >= MOST_KEPT and is_in.any():
            is_in |= numbers > self.values[-1]
        return is_in


@dataclass(frozen=True)
class TrainedOn:
    """The ids of the links or units that a model was trained on, and the fingerprints of its training samples."""

    links: HashSet = field(default_factory=HashSet)
    fingerprints: HashSet = field(default_factory=HashSet)

    @classmethod
    def of(cls, samples: Samples) -> Self:
        fingerprints = _fingerprints(samples)
        return cls(HashSet.of(samples.groups()), HashSet.of(fingerprints[fingerprints != _NO_FINGERPRINT]))

    @classmethod
    def joined(cls, records: Sequence["TrainedOn"]) -> Self:
        links = [record.links.values for record in records]
        fingerprints = [record.fingerprints.values for record in records]
        return cls(HashSet.of(*links), HashSet.of(*fingerprints))

    def shares_links_with(self, samples: Samples) -> Array:
        """Mark the samples whose link or unit was trained on. One recognized sample gives its whole link away."""
        groups = samples.groups()
        is_seen = self.links.has_or_may_have_had(groups)
        if not len(self.fingerprints.values):
            return is_seen
        fingerprints = _fingerprints(samples.where(~is_seen))
        other_groups = groups[~is_seen]
        is_recognized = np.isin(fingerprints, self.fingerprints.values)
        is_in_doubt = self.fingerprints.has_or_may_have_had(fingerprints)
        is_seen[~is_seen] = is_in_doubt | np.isin(other_groups, other_groups[is_recognized])
        return is_seen

    def arrays(self) -> dict[str, Array]:
        """Return it as arrays to save among a model's weights."""
        return {_LINKS_KEY: self.links.values, _FINGERPRINTS_KEY: self.fingerprints.values}

    @classmethod
    def taken_from(cls, arrays: dict[str, Array]) -> Self:
        """Remove the record from the arrays of a saved model, and return it. An older model has an empty one."""
        sets = []
        for key in (_LINKS_KEY, _FINGERPRINTS_KEY):
            values = arrays.pop(key, HashSet().values)
            if values.dtype != np.uint64 or values.ndim != 1:
                raise ValueError(f"{key} is no list of 64-bit numbers")
            sets.append(HashSet.of(values))
        return cls(*sets)


def _fingerprints(samples: Samples) -> Array:
    """Return a number for each sample that depends only on its values. Saved models rely on this never changing."""
    digests = []
    for part, places in samples.stretches:
        x = part.dataset.read_nearby("x", part.rows[places])
        x = x.reshape(len(x), x.shape[1], -1)
        if part.dataset.description.kind == WINDOWS:
            x = x[..., :1]  # of two wavelengths, a CSV file has only the first
        values = x.reshape(len(x), -1)
        values = values[:, :: 1 + (values.shape[1] - 1) // _MOST_VALUES].astype(float)
        rounded = (np.nan_to_num(values).round(_DECIMALS) + 0.0).astype("<f8")  # adding 0 turns −0 into 0
        level_counts = 1 + np.count_nonzero(np.diff(np.sort(rounded, axis=1), axis=1), axis=1)
        for sample, levels in zip(rounded, level_counts, strict=True):
            if levels > _FEW_LEVELS:
                digests.append(hashlib.blake2b(sample.tobytes(), digest_size=8).digest())
            else:
                digests.append(_NO_FINGERPRINT.to_bytes(8))
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)
