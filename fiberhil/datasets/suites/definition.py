"""How a suite is written down, and how the rows of one of its sets are made."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fiberhil.core.units import Array
from fiberhil.datasets import batches, groups
from fiberhil.datasets.contents import Batch, Description
from fiberhil.datasets.recipes import RECIPES
from fiberhil.datasets.recipes.base import Recipe, generator_name
from fiberhil.datasets.recipes.classes import name_column

TRAIN = "train"
UNKNOWN = "unknown"
LICENSE = "MIT"

_TRAINING_SPLITS = {"train": 5, "validation": 1, "test": 0}
_TEST_SPLITS = {"train": 0, "validation": 0, "test": 1}
# A suite's seed ends in three zeros. The hundreds number its sets, and the units the parts of a set.
_SEEDS_A_SET = 100


@dataclass(frozen=True)
class Part:
    """Rows from one recipe. `changes` are the keys in which that differs from the suite's own recipe."""

    count: int
    changes: Mapping[str, Any] = field(default_factory=dict)
    # The classes of this part that the suite does not have, and whether physics tells each from all known classes.
    unknown_kinds: Mapping[str, bool] = field(default_factory=dict)
    # Given a batch, returns which rows may be used. More are then made, until there are `count`.
    is_usable: Callable[[Batch], Array] | None = None


@dataclass(frozen=True)
class SuiteSet:
    """The training set, or one test set with the question that it asks."""

    question: str
    parts: tuple[Part, ...]

    @property
    def count(self) -> int:
        return sum(part.count for part in self.parts)


@dataclass(frozen=True)
class SuiteDefinition:
    """A suite. `recipe` holds the keys of its training data, and `sets` begins with `TRAIN`."""

    name: str
    description: str
    seed: int
    recipe: Mapping[str, Any]
    sets: Mapping[str, SuiteSet]
    event_kinds: tuple[str, ...] = ()  # for whole traces, the names of the codes in `/events/kind`

    @property
    def citation(self) -> str:
        return f'The fiberhil developers, "{self.name}", a simulated benchmark suite of fiberhil.'

    def recipe_keys(self, set_name: str, part_number: int = 0) -> dict[str, Any]:
        """Return the recipe of one part. Every part has a seed of its own, and so links or units of its own."""
        part = self.sets[set_name].parts[part_number]
        seed = self.seed + _SEEDS_A_SET * list(self.sets).index(set_name) + part_number
        splits = _TRAINING_SPLITS if set_name == TRAIN else _TEST_SPLITS
        return {**self.recipe, **part.changes, "count": part.count, "seed": seed, "splits": dict(splits)}

    def recipes(self, set_name: str) -> list[Recipe]:
        """Return the recipe of each part of a set."""
        recipe_class = RECIPES[self.recipe["recipe"]]
        part_numbers = range(len(self.sets[set_name].parts))
        return [recipe_class(**self.recipe_keys(set_name, number)) for number in part_numbers]

    @functools.cached_property
    def _training(self) -> Description:
        return self.recipes(TRAIN)[0].describe()

    def class_names(self, set_name: str) -> tuple[str, ...]:
        """Return the training set's classes, followed by `UNKNOWN` in a set that has such rows."""
        if any(part.unknown_kinds for part in self.sets[set_name].parts):
            return (*self._training.class_names, UNKNOWN)
        return self._training.class_names

    def describe(self, set_name: str) -> Description:
        recipes = self.recipes(set_name)
        parts = [recipe.resolved() for recipe in recipes]
        stored = {
            "recipe": "suite",
            "suite": self.name,
            "set": set_name,
            "question": self.sets[set_name].question,
            "license": LICENSE,
            "citation": self.citation,
            "generator": generator_name(),
            "parts": parts,
        }
        if self.event_kinds:
            stored["event_kinds"] = list(self.event_kinds)
        training = self._training
        classes = self.class_names(set_name)
        return Description(
            training.kind, classes, training.feature_names, "simulated", stored, recipes[0].seed
        )

    def make(
        self, set_name: str, share: float = 1.0, progress: Callable[[int], None] = lambda rows: None
    ) -> Batch:
        """Return the rows of a set, shuffled. With a `share` under 1, only the first rows of each part are made."""
        classes = self.class_names(set_name)
        recipes = self.recipes(set_name)
        made = []
        for part, recipe in zip(self.sets[set_name].parts, recipes, strict=True):
            rows = _make_rows(part, recipe, round(share * part.count), progress)
            made_by = recipe.describe()
            if self.event_kinds:
                names = [made_by.recipe["event_kinds"][code] for code in rows["events/kind"]]
                rows["events/kind"] = np.array([self.event_kinds.index(name) for name in names], np.int8)
            made.append(_with_suite_labels(rows, part, made_by, classes))
        whole = batches.concatenate(_with_the_same_arrays(made))
        whole["group"] = np.unique(whole[groups.GROUP_ID], return_inverse=True)[1].astype(np.int64)
        # A round has each class once, so its rows must not stay together, or they would tell on each other.
        order = np.random.default_rng(recipes[0].seed).permutation(len(whole["y"]))
        return batches.take(whole, order)


def _make_rows(part: Part, recipe: Recipe, count: int, progress: Callable[[int], None]) -> Batch:
    pieces = []
    start = 0
    lacking = count
    while lacking:
        stop = start + min(recipe.batch_size, max(lacking, recipe.round_size))
        piece = recipe.make(start, stop)
        if batches.EVENT_SAMPLE in piece:
            piece[batches.EVENT_SAMPLE] -= start
        usable_rows = np.arange(stop - start)
        if part.is_usable:
            usable_rows = np.flatnonzero(part.is_usable(piece))
        piece = batches.take(piece, usable_rows[:lacking])
        pieces.append(piece)
        progress(len(piece["y"]))
        lacking -= len(piece["y"])
        start = stop
    return batches.concatenate(pieces)


def _with_suite_labels(rows: Batch, part: Part, made_by: Description, classes: tuple[str, ...]) -> Batch:
    """Number the classes as the suite does, and give each row the id of its link or unit."""
    names = [made_by.class_names[label] for label in rows["y"]]
    labels = {groups.GROUP_ID: groups.ids_of_numbers(made_by.recipe, rows["group"])}
    if part.unknown_kinds:
        labels["y"] = np.full(len(names), classes.index(UNKNOWN))
        labels["meta/unknown_kind"] = name_column(names)
        labels["meta/distinguishable"] = np.array([part.unknown_kinds[name] for name in names], np.int8)
    else:
        labels["y"] = np.array([classes.index(name) for name in names])
    return rows | labels


def _with_the_same_arrays(parts: list[Batch]) -> list[Batch]:
    """Give each part the columns that only the others have, filled with zeros or empty names."""
    types: dict[str, np.dtype[Any]] = {}
    for part in parts:
        types |= {name: values.dtype for name, values in part.items()}
    filled_parts = []
    for part in parts:
        filled = dict(part)
        for name in sorted(types.keys() - part.keys()):
            length = len(part[batches.EVENT_SAMPLE if name.startswith("events/") else "y"])
            filled[name] = np.zeros(length, types[name])
        filled_parts.append(filled)
    return filled_parts
