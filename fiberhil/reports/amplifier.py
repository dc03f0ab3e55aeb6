"""Plots of an amplifier: healthy against faulty, its telemetry over time, and a transient."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fiberhil.core.telemetry import Telemetry
from fiberhil.core.text import plain
from fiberhil.core.units import Array, thz_to_nm, unit_of
from fiberhil.diagnosis.findings import Finding
from fiberhil.reports.figures import FAULTY, HEALTHY, PUMP_COLORS
from fiberhil.simulator.edfa import SteadyState, TransientResult

_CURRENTS = ("pump1_current_ma", "pump2_current_ma")
_STATE_COLORS = {"healthy": HEALTHY, "faulty": FAULTY}
_STATE_LINES = {"healthy": "o-", "faulty": "s--"}
_BAR_WIDTH = 0.34
_BAR_PITCH = 0.36  # between the healthy and the faulty bar of one pump
_MIN_Y_SPAN = 1.0  # in dB or mA; a narrower axis would make a steady quantity look like a trend

_UNSHADED_CODES = ("intermittent", "line-order")  # their shading would cover the findings that they are about
_MIN_SHADE_WIDTH = 0.004  # as a share of the time axis, so that a single poll shows
_FIRST_SHADE_COLOR = 3  # in Matplotlib's cycle of colors; this one is red
_MIN_DRAWN_PROBABILITY = 0.1
_MAX_PLOTS_PER_ROW = 5

_SECONDS_PER_UNIT = {"years": 365.25 * 86400, "days": 86400, "hours": 3600, "minutes": 60}
_MIN_UNITS_ON_AXIS = 3  # a time axis uses the largest unit of which it spans at least this many


class _TimeAxis(NamedTuple):
    """An axis that counts from `start_s`, in a unit that suits its length."""

    start_s: float
    seconds_per_unit: float
    label: str

    def at(self, time_s: Array | float) -> Array:
        """Return the positions of these times on the axis."""
        return np.subtract(time_s, self.start_s) / self.seconds_per_unit


def _time_axis(start_s: float, end_s: float) -> _TimeAxis:
    for unit, seconds in _SECONDS_PER_UNIT.items():
        if end_s - start_s >= _MIN_UNITS_ON_AXIS * seconds:
            return _TimeAxis(start_s, seconds, f"Time ({unit})")
    return _TimeAxis(start_s, 1, "Time (s)")


def draw_simulation(
    figure: Figure,
    states: dict[str, SteadyState],
    telemetry: Telemetry,
    transient: TransientResult | None = None,
) -> None:
    """Draw a simulated amplifier in rows of three plots.

    Parameters
    ----------
    figure : Figure
    states : dict
        The steady states "healthy" and, if there is a fault, "faulty". They fill the first row.
    telemetry : Telemetry
        The simulated timeline, with its truth. It fills the second row.
    transient : TransientResult, optional
        It adds a third row.
    """
    row_count = 3 if transient else 2
    rows = figure.subplots(row_count, 3)
    _draw_steady_states(rows[0], states)
    _draw_timeline(rows[1], telemetry)
    if transient:
        _draw_transient(rows[2], transient)


def draw_currents(axes: Axes, telemetry: Telemetry) -> None:
    """Draw the pump currents over time, because most faults show there first. Without any, draw the powers."""
    time_axis = _time_axis(telemetry.time_s[0], telemetry.time_s[-1])
    time = time_axis.at(telemetry.time_s)
    currents = [name for name in _CURRENTS if name in telemetry]
    if currents:
        for name, color in zip(currents, PUMP_COLORS, strict=False):
            axes.plot(time, telemetry[name], color=color, label=name.removesuffix("_current_ma"))
        axes.set_ylabel("Current (mA)")
    else:
        for name in telemetry.names:
            if unit_of(name) == "dBm":
                axes.plot(time, telemetry[name], label=name.removesuffix("_dbm"))
        axes.set_ylabel("Power (dBm)")
    axes.set_xlabel(time_axis.label)
    axes.legend()


def draw_powers(axes: Axes, units: Sequence[Telemetry], findings: Sequence[Finding] = ()) -> None:
    """Draw the input and the output of each amplifier in `units` over time, and shade the times of the `findings`."""
    start_s = min(telemetry.time_s[0] for telemetry in units)
    end_s = max(telemetry.time_s[-1] for telemetry in units)
    time_axis = _time_axis(start_s, end_s)
    for index, telemetry in enumerate(units):
        time = time_axis.at(telemetry.time_s)
        for name, side, line_style in (("pd1_dbm", "input", "--"), ("pd4_dbm", "output", "-")):
            if name in telemetry:
                label = plain(f"{telemetry.unit} {side}".strip())
                axes.plot(time, telemetry[name], line_style, color=f"C{index}", linewidth=0.9, label=label)
    _shade_findings(axes, findings, time_axis, end_s)
    axes.set(xlabel=time_axis.label, ylabel="Power (dBm)")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _shade_findings(axes: Axes, findings: Sequence[Finding], time_axis: _TimeAxis, end_s: float) -> None:
    """Shade the time of each finding, with one color for each code."""
    min_width = _MIN_SHADE_WIDTH * float(time_axis.at(end_s))
    bars_by_code: dict[str, list[tuple[float, float]]] = {}
    for finding in findings:
        if finding.start_s is None or finding.end_s is None or finding.code in _UNSHADED_CODES:
            continue
        left = float(time_axis.at(finding.start_s))
        width = (finding.end_s - finding.start_s) / time_axis.seconds_per_unit
        bars_by_code.setdefault(finding.code, []).append((left, max(width, min_width)))

    whole_height = axes.get_xaxis_transform()
    for color_number, (code, bars) in enumerate(bars_by_code.items(), _FIRST_SHADE_COLOR):
        axes.broken_barh(
            bars, (0, 1), transform=whole_height, color=f"C{color_number}", alpha=0.25, label=code
        )


def draw_probabilities(axes: Axes, time_s: Array, probabilities: dict[str, Array]) -> None:
    """Draw each class's probability at the times `time_s` [s]. Classes that are never likely are left out."""
    time_axis = _time_axis(time_s[0], time_s[-1])
    for name, series in probabilities.items():
        if series.max() >= _MIN_DRAWN_PROBABILITY:
            axes.plot(time_axis.at(time_s), series, ".-", label=name)
    axes.set(xlabel=time_axis.label, ylabel="Probability", ylim=(-0.02, 1.02))
    axes.legend()


def draw_telemetry(figure: Figure, telemetry: Telemetry) -> None:
    """Draw every reading over time, each in a small plot of its own."""
    time_axis = _time_axis(telemetry.time_s[0], telemetry.time_s[-1])
    time = time_axis.at(telemetry.time_s)
    column_count = min(len(telemetry.names), _MAX_PLOTS_PER_ROW)
    row_count = math.ceil(len(telemetry.names) / column_count)
    for plot_number, name in enumerate(telemetry.names, 1):
        axes = figure.add_subplot(row_count, column_count, plot_number)
        axes.plot(time, telemetry[name], color=HEALTHY, linewidth=0.7)
        axes.set_title(name, fontsize=9)
        axes.set_ylabel(unit_of(name), fontsize=8)
        axes.tick_params(labelsize=7)
    figure.supxlabel(time_axis.label)


def _draw_steady_states(row: Array, states: dict[str, SteadyState]) -> None:
    gain_axes, noise_axes, pump_axes = row
    for index, (name, state) in enumerate(states.items()):
        _draw_spectrum(gain_axes, name, state.frequency_thz, state.channel_gain_db)
        _draw_spectrum(noise_axes, name, state.frequency_thz, state.channel_noise_figure_db)
        currents_ma = [state.readings.get(current, np.nan) for current in _CURRENTS]
        offset = _BAR_PITCH * (index + 0.5 - len(states) / 2)  # centers the states' bars on each pump
        positions = np.arange(len(_CURRENTS)) + offset
        bars = pump_axes.bar(positions, currents_ma, _BAR_WIDTH, color=_STATE_COLORS[name], label=name)
        pump_axes.bar_label(bars, fmt="%.1f")

    gain_axes.set(title="Gain spectrum", xlabel="Wavelength (nm)", ylabel="True gain (dB)")
    noise_axes.set(title="Noise figure", xlabel="Wavelength (nm)", ylabel="Noise figure (dB)")
    pump_axes.set(
        title="Pump currents", ylabel="Current (mA)", xticks=[0, 1], xticklabels=["pump 1", "pump 2"]
    )
    pump_axes.margins(y=0.25)
    pump_axes.grid(axis="x", visible=False)
    for axes in row:
        _widen_y_axis(axes)
        axes.legend(ncols=2)


def _draw_spectrum(axes: Axes, state_name: str, frequency_thz: Array, values_db: Array) -> None:
    order = np.argsort(frequency_thz)
    axes.plot(
        thz_to_nm(frequency_thz[order]),
        values_db[order],
        _STATE_LINES[state_name],
        color=_STATE_COLORS[state_name],
        markersize=4,
        label=state_name,
    )


def _draw_timeline(row: Array, telemetry: Telemetry) -> None:
    severity_axes, pump_axes, gain_axes = row
    time_axis = _time_axis(telemetry.time_s[0], telemetry.time_s[-1])
    time = time_axis.at(telemetry.time_s)

    for name, series in telemetry.truth.items():
        if name.endswith("_severity_db"):
            severity_axes.plot(time, series, label=name.removesuffix("_severity_db"))
    if not severity_axes.lines:
        severity_axes.plot(time, np.zeros(len(time)), label="no fault")
    severity_axes.set(title="Aging course", ylabel="True severity (dB)")

    draw_currents(pump_axes, telemetry)
    pump_axes.set_title("Reported pump currents")

    gain_axes.plot(time, telemetry["gain_db"], color="0.65", linewidth=0.8, label="reported")
    gain_axes.plot(time, telemetry.truth["true_gain_db"], color="black", label="true")
    gain_axes.set(title="Signal gain", ylabel="Gain (dB)")
    _widen_y_axis(gain_axes)
    for axes in row:
        axes.set_xlabel(time_axis.label)
        axes.legend()


def _draw_transient(row: Array, transient: TransientResult) -> None:
    excursion_axes, pump_axes, spectrum_axes = row
    excursion_axes.plot(transient.time_ms, transient.excursion_db, linewidth=1)
    excursion_axes.set(title="Transient: surviving channels", xlabel="Time (ms)", ylabel="Gain change (dB)")

    for pump, color in enumerate(PUMP_COLORS):
        current_ma = transient.pump_current_ma[:, pump]
        pump_axes.plot(transient.time_ms, current_ma, color=color, label=f"pump {pump + 1}")
    pump_axes.set(title="Transient: pump currents", xlabel="Time (ms)", ylabel="Current (mA)")
    pump_axes.legend()

    channels = 1 + np.arange(len(transient.surviving))
    gain_before_db = transient.channel_gain_db[0]
    gain_after_db = transient.channel_gain_db[-1]
    spectrum_axes.plot(channels, gain_before_db, "o-", color=HEALTHY, markersize=4, label="before")
    spectrum_axes.plot(channels, gain_after_db, "s--", color="black", markersize=4, label="after")
    spectrum_axes.set(title="Transient: gain spectrum", xlabel="Channel", ylabel="True gain (dB)")
    spectrum_axes.legend()


def _widen_y_axis(axes: Axes) -> None:
    low, high = axes.get_ylim()
    margin = max(_MIN_Y_SPAN - (high - low), 0) / 2
    axes.set_ylim(low - margin, high + margin)
