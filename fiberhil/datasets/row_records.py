"""Turn one row of a dataset into the record that an instrument would have given."""

from typing import Any

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import Amplifiers, Telemetry
from fiberhil.core.trace import DEFAULT_GROUP_INDEX, Trace, pulse_length_m
from fiberhil.core.units import Array
from fiberhil.datasets import windows
from fiberhil.datasets.contents import TELEMETRY, TRACES, Description

Facts = dict[str, Any]

_TRACE_SETTINGS = ("start_m", "wavelength_nm", "pulse_width_ns", "group_index")
_PAPERS_PULSE_NS = 10.0


def record_of_row(
    description: Description, values: Array, facts: Facts, is_scaled: bool
) -> Trace | Telemetry | Amplifiers:
    """Return a row as a record. It holds what was measured, and nothing of the labels.

    Parameters
    ----------
    values : the row's readings, or its levels.
    facts : the row's finite numbers under `/meta`, by name.
    is_scaled : whether the levels are scaled from 0 to 1, and so are not in dB.
    """
    # All the parts of a suite's set are sampled alike.
    recipe = description.recipe.get("parts", [description.recipe])[0]
    values = values.astype(float)
    if description.kind == TELEMETRY:
        return _telemetry(description, values, facts, recipe)
    if description.kind == TRACES:
        return _whole_trace(description, values, facts)
    return _window(description, values, facts, recipe, is_scaled)


def _whole_trace(description: Description, level_db: Array, facts: Facts) -> Trace:
    if "spacing_m" not in facts:
        raise InputError("a trace needs meta/spacing_m, and this row has none")
    points = int(facts.get("points", len(level_db)))  # a campaign pads its shorter traces
    settings = {name: facts[name] for name in _TRACE_SETTINGS if name in facts}
    return Trace(level_db[:points], facts["spacing_m"], origin=description.origin, **settings)


def _window(description: Description, levels: Array, facts: Facts, recipe: Facts, is_scaled: bool) -> Trace:
    """Of two wavelengths, the first is returned."""
    scenario = recipe.get("scenario_content") or recipe.get("scenario")  # release 0.1 used the first name
    otdr = scenario["otdr"] if scenario else recipe
    pulse_width_ns = facts.get("pulse_width_ns") or otdr.get("pulse_width_ns")
    notes = []
    if is_scaled:
        notes.append("its levels are scaled from 0 to 1, and are not in dB")
    if not pulse_width_ns:
        notes.append(f"its pulse width is not known, so its spacing is that of {_PAPERS_PULSE_NS:g} ns")
    spacing_m = (
        pulse_length_m(pulse_width_ns or _PAPERS_PULSE_NS, DEFAULT_GROUP_INDEX) / windows.SAMPLES_A_PULSE
    )
    start_m = 0.0
    if "position_m" in facts and "edge_sample" in facts:
        start_m = facts["position_m"] - facts["edge_sample"] * spacing_m
    return Trace(
        level_db=levels.reshape(len(levels), -1)[:, 0],
        spacing_m=spacing_m,
        start_m=start_m,
        wavelength_nm=otdr.get("wavelength_nm"),
        pulse_width_ns=pulse_width_ns,
        origin=description.origin,
        notes=tuple(notes),
    )


def _telemetry(
    description: Description, values: Array, facts: Facts, recipe: Facts
) -> Telemetry | Amplifiers:
    values = values.reshape(len(values), -1)
    poll_s = facts.get("poll_s") or 3600 * recipe.get("poll_h", 0) or recipe.get("campaign", {}).get("poll_s")
    notes: tuple[str, ...] = ()
    if not poll_s:
        notes = ("the time between its polls is not known, and is given as 1 s",)
    time_s = (poll_s or 1.0) * np.arange(len(values), dtype=float)
    if recipe.get("recipe") != "edfa-line":
        return Telemetry(time_s, values, description.feature_names, description.origin, notes=notes)

    # A line has the same features for each of its amplifiers in turn.
    units = []
    for number, unit_values in enumerate(np.hsplit(values, recipe["amplifiers"]), start=1):
        units.append(
            Telemetry(time_s, unit_values, tuple(recipe["features"]), description.origin, unit=f"amp{number}")
        )
    return Amplifiers(tuple(units))
