"""Go through the labelled files, and put their windows together as one dataset."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fiberhil.core.errors import InputError, about
from fiberhil.core.faults import AMPLIFIER_CLASSES, FIBER_CLASSES, WEARING
from fiberhil.core.telemetry import FEATURE_NAMES, Telemetry
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.datasets.class_names import NORMAL, number_classes
from fiberhil.datasets.contents import SPLITS, TELEMETRY, WINDOWS, Batch, Description, joined, labels, meta
from fiberhil.datasets.labelled.cutting import Cut, TelemetryCut, add_references, cut_telemetry, cut_trace
from fiberhil.datasets.labelled.matching import ClassSpeller, labels_by_file
from fiberhil.datasets.splits import split_groups, split_number
from fiberhil.formats.labels_csv import Label, read_labels

# In the order in which `fiberhil list faults` numbers them.
_AMPLIFIER_FAULTS = (NORMAL, *WEARING)


@dataclass
class Built:
    """A dataset, with an account of what did not go into it. With no usable label, it has no description."""

    description: Description | None = None
    batch: Batch = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def build_labelled(
    files: dict[Path, Path], labels_path: Path, read: Callable[[Path], object], window: int, seed: int
) -> Built:
    """Cut one window for each label of a trace, and as many as fit for each label of telemetry.

    A file or a label that cannot be used is reported, and the rest go on.

    Parameters
    ----------
    files : each file's path, with its name within its folder.
    labels_path : the table of labels.
    read : returns the record in a file.
    window : the polls in a window of telemetry.
    seed : of the splits, and of where an event's edge falls in its window.
    """
    built = Built()
    all_labels = read_labels(labels_path)
    speller = ClassSpeller(all_labels)
    by_file = labels_by_file(all_labels, files, labels_path, built.errors)

    def cut(record: object, path: Path, label: Label) -> Cut:
        if isinstance(record, Trace):
            return cut_trace(record, label, speller.class_of(label, FIBER_CLASSES), seed)
        if isinstance(record, Telemetry):
            return cut_telemetry(record, path, label, speller.class_of(label, _AMPLIFIER_FAULTS), window)
        raise InputError("the file holds neither a trace nor one amplifier's telemetry")

    cuts = []
    for path, file_labels in by_file.items():
        try:
            record = read(path)
        except InputError as error:
            built.errors.append(str(error))
            continue
        for label in file_labels:
            try:
                cuts.append(cut(record, path, label))
            except InputError as error:
                built.errors.append(f"{labels_path}, line {label.line}, {label.file}: {error}")
    for path in files:
        if path not in by_file:
            built.notes.append(f"{path}: left out, since no label names it")
    if cuts:
        _assemble(cuts, labels_path, window, seed, built)
    return built


def _assemble(cuts: list[Cut], labels_path: Path, window: int, seed: int, built: Built) -> None:
    recipe: dict[str, object] = {"recipe": "convert", "labels": labels_path.name}
    telemetry_cuts = [cut for cut in cuts if isinstance(cut, TelemetryCut)]
    if not telemetry_cuts:
        kind = WINDOWS
        features: tuple[str, ...] = ("level",)
        classes, class_of_cut = _classes(cuts, FIBER_CLASSES, built.notes)
    elif len(telemetry_cuts) == len(cuts):
        kind = TELEMETRY
        features = _keep_shared_features(telemetry_cuts, built.notes)
        classes, class_of_cut = _classes(cuts, AMPLIFIER_CLASSES, built.notes)
        built.notes += add_references(telemetry_cuts)
        recipe["window"] = window
    else:
        raise InputError(f"{labels_path} names both traces and telemetry; make one dataset of each")

    cut_of_row = np.repeat(np.arange(len(cuts)), [len(cut.arrays["x"]) for cut in cuts])
    row_labels = [cuts[number].label for number in cut_of_row]
    y = class_of_cut[cut_of_row]
    group = np.unique([label.group_key for label in row_labels], return_inverse=True)[1]
    split = _splits(row_labels, y, group, labels_path, seed)
    empty_splits = [name for number, name in enumerate(SPLITS) if number not in split]
    if empty_splits:
        built.notes.append(
            f"no group fell to {' or '.join(empty_splits)}; that takes a split column, "
            "or three groups whose rarest class is the same"
        )

    facts = meta(file=[label.file for label in row_labels], group_name=[label.group for label in row_labels])
    built.batch = joined([cut.arrays for cut in cuts]) | labels(y, group, split) | facts
    origins = {cut.origin for cut in cuts}
    origin = origins.pop() if len(origins) == 1 else "unknown"
    built.description = Description(kind, classes, features, origin, recipe, seed)


def _classes(cuts: list[Cut], usual: tuple[str, ...], notes: list[str]) -> tuple[tuple[str, ...], Array]:
    """Return the dataset's classes, and each cut's place among them.

    Labels of the usual classes alone keep the numbers that generated datasets have. With any other class, the dataset
    has just the classes that are used.
    """
    names = [cut.class_name for cut in cuts]
    if set(names) <= set(usual):
        return usual, np.array([usual.index(name) for name in names])
    classes, numbers = number_classes(names, usual)
    notes.append(f"classes of your own: {', '.join(name for name in classes if name not in usual)}")
    return classes, numbers


def _keep_shared_features(cuts: list[TelemetryCut], notes: list[str]) -> tuple[str, ...]:
    features_by_cut = [set(cut.features) for cut in cuts]
    in_all_files = set.intersection(*features_by_cut)
    shared = tuple(name for name in FEATURE_NAMES if name in in_all_files)
    if not shared:
        raise InputError("the telemetry files have no feature in common")
    dropped = set.union(*features_by_cut) - set(shared)
    if dropped:
        notes.append(f"left out, since some files lack them: {', '.join(sorted(dropped))}")
    for cut in cuts:
        cut.keep_features(shared)
    return shared


def _splits(row_labels: list[Label], y: Array, group: Array, labels_path: Path, seed: int) -> Array:
    """Deal the groups, and then move each that a label has put in a split."""
    stated_splits: dict[str, int] = {}
    for label in dict.fromkeys(row_labels):
        if label.split:
            with about(f"{labels_path}, line {label.line}"):
                stated = split_number(label.split)
                if stated_splits.setdefault(label.group_key, stated) != stated:
                    raise InputError(f"group {label.group} is put in two splits")
    split = split_groups(y, group, seed)
    for row, label in enumerate(row_labels):
        split[row] = stated_splits.get(label.group_key, split[row])
    return split
