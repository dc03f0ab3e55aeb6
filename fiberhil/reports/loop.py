"""Plots of a controller in the loop: one run over time, and each run's figures beside our own controller's."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from fiberhil.diagnosis.controllers.judge import Outcome
from fiberhil.reports.figures import FAULTY, HEALTHY, PUMP_COLORS

_OUR_COLOR = "0.6"
_BAR_HEIGHT = 0.4
_LEAD_IN_SHARE = 0.1  # the time shown before the event, as a share of the time after it
_TIME_LABEL = "Time from the event (ms)"
_DETECTORS = {"pd1_dbm": "PD1, input", "pd2_dbm": "PD2, after stage 1", "pd4_dbm": "PD4, output"}


def draw_loop(figure: Figure, outcomes: Sequence[Outcome], ours: Sequence[Outcome], shown: int) -> None:
    """Draw one run over time. If there are several runs, draw the figures of all of them below it.

    Parameters
    ----------
    figure : Figure
    outcomes : list of Outcome
        The runs of the controller under test.
    ours : list of Outcome
        The same runs of our own controller. It may be empty.
    shown : int
        The index of the run to draw over time.
    """
    upper: Figure | SubFigure = figure
    if len(outcomes) > 1:
        upper, lower = np.ravel(figure.subfigures(2, 1, height_ratios=[1, 1.1], squeeze=False))
        _draw_figures(lower.subplots(1, 3, sharey=True), outcomes, ours[: len(outcomes)])
    gain_axes, pump_axes, power_axes = upper.subplots(1, 3, sharex=True)
    our_outcome = ours[shown] if ours else None
    draw_gain(gain_axes, outcomes[shown], our_outcome)
    _draw_currents(pump_axes, outcomes[shown], our_outcome)
    _draw_powers(power_axes, outcomes[shown])


def draw_gain(axes: Axes, outcome: Outcome, ours: Outcome | None) -> None:
    """Draw how the true gain of each surviving channel moves in one run, with our controller's run in gray."""
    if ours:
        _draw_excursions(axes, ours, _OUR_COLOR, "our controller")
    _draw_excursions(axes, outcome, HEALTHY, "this controller")
    # The extremes get lines of their own, because they may lie between two readings.
    axes.axhline(outcome.figures.overshoot_db, color=HEALTHY, linewidth=0.7, linestyle=":")
    axes.axhline(outcome.figures.undershoot_db, color=HEALTHY, linewidth=0.7, linestyle=":")
    axes.set(
        title=f"Surviving channels: {_name_of(outcome)}",
        xlabel=_TIME_LABEL,
        ylabel="Change of true gain (dB)",
    )

    # If the amplifier was not at rest before the event, all of that time stays in view, because it shows why.
    time_ms = outcome.course.time_ms
    if time_ms[-1] > 0 and outcome.figures.was_at_rest:
        axes.set_xlim(max(time_ms[0], -_LEAD_IN_SHARE * time_ms[-1]), time_ms[-1])
    if ours and outcome.course.surviving.any():
        axes.legend()


def _name_of(outcome: Outcome) -> str:
    return f"{outcome.case.operation.gain_db:g} dB, {outcome.case.name}"


def _draw_excursions(axes: Axes, outcome: Outcome, color: str, label: str) -> None:
    if outcome.course.surviving.any():
        lines = axes.plot(outcome.course.time_ms, outcome.course.excursion_db, color=color, linewidth=0.9)
        lines[0].set_label(label)


def _draw_currents(axes: Axes, outcome: Outcome, ours: Outcome | None) -> None:
    """Each row holds the command of the period that ends at its time, which is how `step` draws by default."""
    if ours:
        lines = axes.step(ours.course.time_ms, ours.course.pump_current_ma, color=_OUR_COLOR, linewidth=0.7)
        lines[0].set_label("our controller")
    for pump, color in enumerate(PUMP_COLORS):
        current_ma = outcome.course.pump_current_ma[:, pump]
        axes.step(outcome.course.time_ms, current_ma, color=color, linewidth=1, label=f"pump {pump + 1}")
    axes.set(title="Commanded currents", xlabel=_TIME_LABEL, ylabel="Current (mA)")
    axes.legend()


def _draw_powers(axes: Axes, outcome: Outcome) -> None:
    for name, label in _DETECTORS.items():
        power_dbm = outcome.course.record[name]
        axes.plot(outcome.course.time_ms, power_dbm - power_dbm[0], linewidth=1, label=label)
    axes.set(title="What the controller reads", xlabel=_TIME_LABEL, ylabel="Change of reading (dB)")
    axes.legend()


def _draw_figures(row: Sequence[Axes], outcomes: Sequence[Outcome], ours: Sequence[Outcome]) -> None:
    """Draw a bar for each run in each of three plots. Our controller's bar lies just below it."""
    excursion_axes, settling_axes, offset_axes = row
    excursion_axes.use_sticky_edges = False
    shift = _BAR_HEIGHT / 2 if ours else 0.0
    for index, outcome in enumerate(ours):
        _draw_bars(row, index + shift, outcome, _OUR_COLOR)
    for index, outcome in enumerate(outcomes):
        color = FAULTY if outcome.findings else HEALTHY
        _draw_bars(row, index - shift, outcome, color)

    excursion_axes.set_yticks(range(len(outcomes)), [_name_of(outcome) for outcome in outcomes])
    excursion_axes.invert_yaxis()
    excursion_axes.set(title="Undershoot to overshoot; red has a finding", xlabel="Change of true gain (dB)")
    settling_axes.set(title="Settling time", xlabel="Time (µs)")
    offset_axes.set(title="Gain offset", xlabel="Final less initial gain (dB)")


def _draw_bars(row: Sequence[Axes], y: float, outcome: Outcome, color: str) -> None:
    excursion_axes, settling_axes, offset_axes = row
    figures = outcome.figures
    span_db = figures.overshoot_db - figures.undershoot_db
    excursion_axes.barh(y, span_db, _BAR_HEIGHT, left=figures.undershoot_db, color=color)
    offset_axes.barh(y, figures.offset_db, _BAR_HEIGHT, color=color)
    if np.isinf(figures.settling_us):
        settling_axes.text(0, y, " never", color=color, verticalalignment="center", fontsize=8)
    else:
        settling_axes.barh(y, figures.settling_us, _BAR_HEIGHT, color=color)
