"""One split of one or more datasets, as a model sees it, read a bounded amount at a time."""

import functools
import hashlib
import itertools
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fiberhil.core.arguments import either
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.datasets.contents import SPLITS, TRACES
from fiberhil.datasets.splits import SplitShares, split_groups
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.models.signature import ANY_LENGTH, Signature
from fiberhil.formats import hdf5

BUFFER_BYTES = 256 * 2**20  # samples of up to this size are held in memory
_BLOCKS_A_BUFFER = 4  # larger ones are read in blocks, of which a model may make a few copies
_STRETCH_BYTES = 2**20
# Training hides the spans and references of this share of the samples, so that a model learns to do without them.
_HIDDEN_SHARE = 0.1
_DIGESTED_SAMPLES = 16


class Block(NamedTuple):
    """Some samples in memory, with all that a model may see of them, and their classes."""

    x: Array  # (samples, steps, features)
    y: Array
    # Each of these is NaN where it is not known.
    snr_db: Array
    span_db: Array  # (samples, features): from a trace window's lowest level to its highest
    reference: Array  # (samples, features): the mean of the same amplifier's healthy polls

    def rows(self, chosen: Array | slice) -> "Block":
        return Block(*(array[chosen] for array in self))

    def without_labels(self) -> "Block":
        return self._replace(y=np.zeros_like(self.y))

    def partly_hidden(self, rng: np.random.Generator) -> "Block":
        """Return it with some spans and references unknown, so that a model learns to do without them."""
        return self.hiding(hidden_rows(len(self.y), rng))

    def hiding(self, is_hidden: Array) -> "Block":
        """Return it with the spans and references of some samples unknown."""
        unknown = np.where(is_hidden, np.nan, 0).astype(np.float32)[:, None]
        return self._replace(span_db=self.span_db + unknown, reference=self.reference + unknown)


def hidden_rows(count: int, rng: np.random.Generator) -> Array:
    """Choose the samples whose span and reference training hides."""
    return rng.random(count) < _HIDDEN_SHARE


@dataclass(frozen=True)
class Part:
    """The samples that one dataset gives: their `rows` in it, and the `columns` that hold the model's features."""

    dataset: Dataset
    rows: Array
    y: Array
    snr_db: Array
    columns: list[int]


class Samples:
    """Samples of the signature's classes, in the datasets' order.

    Parameters
    ----------
    split : one of `SPLITS`, or "all".
    shares : deals the links or units afresh in these proportions, in place of the stored splits.
    model : its name, for messages.
    """

    def __init__(
        self,
        datasets: Sequence[Dataset],
        signature: Signature,
        split: str,
        shares: SplitShares | None = None,
        model: str = "MODEL",
    ) -> None:
        self.signature = signature
        self._held: Block | None = None
        self.parts = [_part_of(dataset, signature, split, shares, model) for dataset in datasets]

    def __len__(self) -> int:
        return sum(len(part.rows) for part in self.parts)

    @property
    def y(self) -> Array:
        return np.concatenate([part.y for part in self.parts])

    def class_counts(self) -> list[int]:
        """Return how many samples each of the signature's classes has."""
        return np.bincount(self.y, minlength=len(self.signature.classes)).tolist()

    def meta(self, name: str) -> Array:
        """Return one fact about each sample; NaN where its dataset lacks it."""
        return np.concatenate([_numbers(part.dataset, name, part.rows) for part in self.parts])

    def missing_input(self) -> str | None:
        """Name the array that the model takes and some of these samples' datasets do not have."""
        taken = {"reference": self.signature.takes_reference, "x_db": self.signature.takes_span}
        for name, is_taken in taken.items():
            if is_taken and any(name not in part.dataset.arrays for part in self.parts):
                return name
        return None

    def texts(self, name: str) -> Array:
        """Return one word about each sample; empty where its dataset lacks it."""
        return np.concatenate([_texts(part.dataset, name, part.rows) for part in self.parts])

    def groups(self) -> Array:
        """Return the id of each sample's link or unit, which is the same in any file."""
        return np.concatenate([part.dataset.group_ids()[part.rows] for part in self.parts])

    def at_most(self, count: int | None, seed: int = 0) -> "Samples":
        """Return a random subset, or these samples if they are few enough."""
        if count is None or count >= len(self):
            return self
        return self.where(np.random.default_rng(seed).permutation(len(self)) < count)

    def where(self, kept: Array) -> "Samples":
        """Return the samples that a mask marks."""
        subset = Samples([], self.signature, "all")
        ends = np.cumsum([len(part.rows) for part in self.parts])[:-1]
        for part, mask in zip(self.parts, np.split(kept, ends), strict=True):
            subset.parts.append(replace(part, rows=part.rows[mask], y=part.y[mask], snr_db=part.snr_db[mask]))
        return subset

    @property
    def input_bytes(self) -> int:
        """The size of all the samples as a model is shown them."""
        return len(self) * 4 * self.signature.steps * len(self.signature.features)

    def blocks(self) -> Iterator[Block]:
        """Yield the samples in order, a bounded amount at a time. Those that fit in the buffer are read only once."""
        numbers = range(len(self.stretches))
        if self._held is None and 0 < self.input_bytes <= BUFFER_BYTES:
            self._held = self.read(numbers)
        if self._held is not None:
            yield self._held
            return
        stretches_a_block = max(BUFFER_BYTES // _BLOCKS_A_BUFFER // _STRETCH_BYTES, 1)
        for start in numbers[::stretches_a_block]:
            yield self.read(numbers[start : start + stretches_a_block])

    @functools.cached_property
    def stretches(self) -> list[tuple[Part, slice]]:
        """Runs of samples that lie near each other in a file, each as its part and its places among the part's rows."""
        stretches = []
        for part in self.parts:
            sample_bytes = 4 * int(np.prod(part.dataset.shape[1:]))
            file_rows = max(_STRETCH_BYTES // sample_bytes, 1)
            _, starts = np.unique(part.rows // file_rows, return_index=True)
            for start, stop in itertools.pairwise([*starts.tolist(), len(part.rows)]):
                stretches.append((part, slice(start, stop)))
        return stretches

    def read_all(self) -> Block:
        """Return all the samples at once, however much memory they take."""
        return self.read(range(len(self.stretches)))

    def read(self, stretches: Iterable[int]) -> Block:
        """Return the samples of the `stretches` that have these numbers."""
        blocks = [self._read(*self.stretches[number]) for number in stretches]
        return _joined(blocks) if blocks else self._empty_block()

    def _empty_block(self) -> Block:
        x = np.empty((0, self.signature.steps, len(self.signature.features)), np.float32)
        by_feature = np.empty((0, len(self.signature.features)), np.float32)
        return Block(x, np.empty(0, int), np.empty(0), by_feature, by_feature)

    def _read(self, part: Part, places: slice) -> Block:
        rows = part.rows[places]
        x = _rows_of(part, "x", rows)
        if self.signature.kind == TRACES:  # a campaign pads its shorter traces
            x = np.where(np.isnan(x), np.nanmin(x, axis=1, keepdims=True), x)
        is_finite = np.isfinite(x).all(axis=(1, 2))
        if not is_finite.all():
            raise InputError(f"{part.dataset.path}: sample {rows[is_finite.argmin()]} holds NaN or infinity")
        span_db = np.full((len(x), x.shape[2]), np.nan, np.float32)
        reference = span_db.copy()
        if self.signature.takes_span and "x_db" in part.dataset.arrays:
            span_db = np.ptp(_rows_of(part, "x_db", rows), axis=1)
        if self.signature.takes_reference and "reference" in part.dataset.arrays:
            reference = _rows_of(part, "reference", rows).mean(axis=1)
        return Block(x, part.y[places], part.snr_db[places], span_db, reference)

    def provenance(self) -> list[dict[str, object]]:
        """Say which data this is. The digest tells a file from another of the same name."""
        return [
            {
                "file": part.dataset.path.name,
                "origin": part.dataset.description.origin,
                "recipe": part.dataset.description.recipe.get("recipe"),
                "seed": part.dataset.description.seed,
                "samples": len(part.rows),
                "digest": _digest(part),
            }
            for part in self.parts
        ]


def _part_of(
    dataset: Dataset, signature: Signature, split: str, shares: SplitShares | None, model: str
) -> Part:
    _refuse_other_samples(dataset, signature, model)
    description = dataset.description
    stored_y = dataset.labels()
    # The model's number for each of the dataset's classes, and -1 for one that the model does not know.
    model_numbers = np.full(len(description.class_names), -1)
    for number, name in enumerate(description.class_names):
        if name in signature.classes:
            model_numbers[number] = signature.classes.index(name)
    y = model_numbers[stored_y]

    is_wanted = y >= 0
    if split != "all":
        splits = split_groups(stored_y, dataset.read("group"), 0, shares) if shares else dataset.read("split")
        is_wanted &= splits == SPLITS.index(split)
    rows = np.flatnonzero(is_wanted)
    columns = signature.columns(dataset.path, description.feature_names, model)
    return Part(dataset, rows, y[rows], _numbers(dataset, "snr_db", rows), columns)


def _refuse_other_samples(dataset: Dataset, signature: Signature, model: str) -> None:
    kind = dataset.description.kind
    steps = dataset.shape[1]
    if kind == signature.kind and signature.steps in (steps, ANY_LENGTH):
        return
    taken = signature.kind
    if signature.steps != ANY_LENGTH:
        taken += f" of {signature.steps}"
    call = either(
        f"fiberhil.train({model!r}, {str(dataset.path)!r})",
        f"fiberhil train {model} {shlex.quote(str(dataset.path))} -o FOLDER",
    )
    raise InputError(
        f"{dataset.path} holds {kind} of {steps} steps, and the model takes {taken}. To train one for it: {call}"
    )


def _rows_of(part: Part, name: str, rows: Array) -> Array:
    """Return (samples, steps, the model's features)."""
    values = part.dataset.read_nearby(name, rows)
    with hdf5.reading(part.dataset.path):
        return values.reshape(*values.shape[:2], -1)[..., part.columns].astype(np.float32, order="C")


def _numbers(dataset: Dataset, name: str, rows: Array) -> Array:
    if name not in dataset.names("meta"):
        return np.full(len(rows), np.nan)
    return dataset.read(f"meta/{name}")[rows].astype(float)


def _texts(dataset: Dataset, name: str, rows: Array) -> Array:
    if name not in dataset.names("meta"):
        return np.full(len(rows), "")
    values = dataset.read(f"meta/{name}")[rows]
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8", "replace").astype(str)
    return values.astype(str)


def _joined(blocks: list[Block]) -> Block:
    return Block(*(np.concatenate(arrays) for arrays in zip(*blocks, strict=True)))


def _digest(part: Part) -> str:
    """Digest the rows' numbers, their classes, and the values of a few of them."""
    digest = hashlib.sha256(part.rows.tobytes() + part.y.tobytes())
    for row in part.rows[:: len(part.rows) // _DIGESTED_SAMPLES + 1]:
        digest.update(part.dataset.read("x", row).tobytes())
    return digest.hexdigest()[:16]
