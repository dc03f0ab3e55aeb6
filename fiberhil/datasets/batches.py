"""Take rows from a dataset's arrays, and join them, keeping each sample's events with it."""

from collections.abc import Sequence

import numpy as np

from fiberhil.core.units import Array
from fiberhil.datasets.contents import Batch, joined
from fiberhil.datasets.store import Dataset

# The arrays under `events/` have a row for each event, and this one gives the row of the event's sample.
EVENT_SAMPLE = "events/sample"


def first_events_of(dataset: Dataset) -> Array:
    """Return the row of each sample's first event, and at last the number of events."""
    event_samples = dataset.read(EVENT_SAMPLE) - (dataset.first_sample or 0)
    return np.searchsorted(event_samples, np.arange(len(dataset) + 1))


def event_rows(first_events: Array, rows: Array) -> tuple[Array, Array]:
    """Return the rows of some samples' events, and for each event the place of its sample in `rows`.

    `first_events` holds the row of each sample's first event, and at last the number of events.
    """
    counts = first_events[rows + 1] - first_events[rows]
    places = np.repeat(np.arange(len(rows)), counts)
    earlier_events = np.cumsum(counts) - counts
    rank_in_sample = np.arange(len(places)) - earlier_events[places]
    return first_events[rows][places] + rank_in_sample, places


def take(batch: Batch, rows: Array) -> Batch:
    """Return a copy of some samples, in the order of `rows`."""
    taken = {name: values[rows] for name, values in batch.items() if not name.startswith("events/")}
    if EVENT_SAMPLE in batch:
        first_events = np.searchsorted(batch[EVENT_SAMPLE], np.arange(len(batch["x"]) + 1))
        events, places = event_rows(first_events, rows)
        for name, values in batch.items():
            if name.startswith("events/"):
                taken[name] = values[events]
        taken[EVENT_SAMPLE] = places
    return taken


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Put batches end to end. In each of them, and in the result, `events/sample` counts from the first sample."""
    if len(batches) == 1:
        return batches[0]
    renumbered = []
    earlier_samples = 0
    for batch in batches:
        if EVENT_SAMPLE in batch:
            batch = batch | {EVENT_SAMPLE: batch[EVENT_SAMPLE] + earlier_samples}
        renumbered.append(batch)
        earlier_samples += len(batch["x"])
    return joined(renumbered)
