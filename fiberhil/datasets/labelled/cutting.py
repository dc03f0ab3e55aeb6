"""Cut the windows that one label stands for out of a trace or out of telemetry."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import REFERENCE_POLLS, Telemetry
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.datasets import windows
from fiberhil.datasets.class_names import NORMAL
from fiberhil.datasets.contents import Batch, meta
from fiberhil.datasets.references import nearest_polls
from fiberhil.formats.labels_csv import Label


@dataclass
class Cut:
    """The windows of one label."""

    label: Label
    class_name: str
    origin: str
    arrays: Batch


@dataclass
class TelemetryCut(Cut):
    """`healthy` holds the first polls of a normal stretch, which can serve as its unit's reference."""

    path: Path
    features: tuple[str, ...]
    starts_s: Array  # of its windows
    healthy: Telemetry | None

    def keep_windows(self, is_kept: Array) -> None:
        self.arrays = {name: values[is_kept] for name, values in self.arrays.items()}
        self.starts_s = self.starts_s[is_kept]

    def keep_features(self, features: tuple[str, ...]) -> None:
        columns = [self.features.index(name) for name in features]
        self.arrays["x"] = self.arrays["x"][..., columns]
        self.features = features


def cut_trace(trace: Trace, label: Label, class_name: str, seed: int) -> Cut:
    """Cut one window around the label's position."""
    if label.position_m is None:
        raise InputError("a trace's label needs position_m, the event's leading edge")
    if not trace.pulse_width_ns:
        raise InputError(f"the file gives no pulse width; add {argument('pulse_width_ns')}")
    edge_sample = np.random.default_rng([label.line, seed]).uniform(*windows.EDGE_SAMPLES)
    window = windows.cut_window(trace, label.position_m, edge_sample)
    if window is None:
        raise InputError(
            f"no whole window fits at position_m = {label.position_m:g}; "
            f"the trace spans {trace.start_m:.0f} to {trace.distance_m[-1]:.0f} m"
        )
    facts = meta(
        snr_db=[window.snr_db],
        edge_sample=[edge_sample],
        position_m=[label.position_m],
        pulse_width_ns=[float(trace.pulse_width_ns)],
    )
    return Cut(label, class_name, trace.origin, windows.window_arrays(window.level_db[None]) | facts)


def cut_telemetry(
    telemetry: Telemetry, path: Path, label: Label, class_name: str, window: int
) -> TelemetryCut:
    """Cut as many windows as fit in the label's stretch without overlap. The last one ends with the stretch."""
    telemetry = telemetry.whole()
    polls = np.flatnonzero((telemetry.time_s >= label.start_s) & (telemetry.time_s < label.end_s))
    if len(polls) < window:
        raise InputError(f"{len(polls)} polls are too few for a window of {window}; see {argument('window')}")
    spare_count = len(polls) % window
    healthy = None
    if class_name == NORMAL and len(polls) >= window + REFERENCE_POLLS:
        first_polls = polls[: max(spare_count, REFERENCE_POLLS)]
        healthy = Telemetry(telemetry.time_s[first_polls], telemetry.values[first_polls], telemetry.names)

    polls_by_window = polls[spare_count:].reshape(-1, window)
    starts_s = telemetry.time_s[polls_by_window[:, 0]]
    ends_s = telemetry.time_s[polls_by_window[:, -1]]
    arrays = {"x": telemetry.values[polls_by_window].astype(np.float32), "meta/end_s": ends_s}
    arrays |= meta(poll_s=(ends_s - starts_s) / max(window - 1, 1))
    return TelemetryCut(label, class_name, telemetry.origin, arrays, path, telemetry.names, starts_s, healthy)


def add_references(cuts: list[TelemetryCut]) -> list[str]:
    """Give each window the healthy polls of its unit, and return notes for the user.

    Every unit must have some, or else none gets any: having a reference would tell the class.
    """
    healthy_by_group: dict[str, list[TelemetryCut]] = {cut.label.group_key: [] for cut in cuts}
    for cut in cuts:
        if cut.healthy:
            healthy_by_group[cut.label.group_key].append(cut)
    lacking = [group for group, sources in healthy_by_group.items() if not sources]
    if len(lacking) == len(healthy_by_group):
        return []
    if lacking:
        return [
            f"the windows get no reference, since group {lacking[0]} has no normal stretch of a window "
            f"and {REFERENCE_POLLS} polls more"
        ]

    unmatched_count = 0
    for cut in cuts:
        if cut.healthy:  # no window may share polls with a reference
            cut.keep_windows(cut.starts_s > cut.healthy.time_s[-1])
        healthy_polls = _earlier_healthy_polls(cut, healthy_by_group[cut.label.group_key])
        references = nearest_polls(cut.arrays["x"], healthy_polls, cut.features)
        cut.arrays["reference"] = references
        unmatched_count += int(np.isnan(references[:, 0, 0]).sum())
    note = "the first polls of each normal stretch are its unit's reference, and lie in no window"
    if unmatched_count:
        note += f"; {unmatched_count:,} windows have none that is earlier and at their operating point"
    return [note]


def _earlier_healthy_polls(cut: TelemetryCut, sources: list[TelemetryCut]) -> Array:
    """Return (polls, features). Two files need not share a clock, so polls from another file count as earlier."""
    polls = [np.empty((0, len(cut.features)))]
    for source in sources:
        assert source.healthy
        if source.path != cut.path or (source.healthy.time_s[-1] < cut.starts_s).all():
            polls.append(np.column_stack([source.healthy[name] for name in cut.features]))
    return np.concatenate(polls)
