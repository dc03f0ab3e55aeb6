"""Fill in a trace's labels: the truth about each event, whether the trace shows it, and where its dead zone ends."""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import TRACE_DB_PER_NEPER, Array
from fiberhil.simulator.jit import inner, kernel
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.backscatter import Grid
from fiberhil.simulator.otdr.labels import APPARENT_LOSS_DB, CLEAR_M, LABELS, PEAK_VISIBLE, SNR_DB, VISIBLE
from fiberhil.simulator.otdr.noise import NoiseLevels, dark_sigma_at, noise_levels, noise_variance
from fiberhil.simulator.otdr.receiver import Response
from fiberhil.simulator.otdr.reflections import GHOST_POSITION_M, GHOST_POWER

# A peak or a step is visible if it is this many standard deviations high. Noise alone rarely gets there in a trace.
_PEAK_SIGMAS = 5.0
_STEP_SIGMAS = 4.0
# A step is judged by the mean level on each side, over the longer of these two stretches.
_STEP_PULSES = 20
_STEP_SAMPLES = 50
# A dead zone ends where the output is within this share of the backscatter, which is 0.02 dB.
_SETTLED_SHARE = 0.01
# After the longer of these two stretches, a tail changes too slowly to matter.
_SETTLING_PULSES = 40
_SETTLING_M = 2000.0
# An event that lies this many samples past a sample is taken to lie on it.
_ROUNDING = 1e-6


class Returned(NamedTuple):
    """The light that a network returns, before the receiver acts on it.

    Attributes
    ----------
    light : array
        What `follow_light` and `add_backscatter` found for each row.
    ghosts : array
        What `find_ghosts` found.
    backscatter : array
        The backscatter at each sample, without peaks.
    seams : array
        The first sample of each later gain range.
    """

    light: Array
    ghosts: Array
    backscatter: Array
    seams: Array


class _Blur(NamedTuple):
    """The lengths [m] over which the pulse and the receiver spread an event."""

    pulse_m: float
    rise_m: float
    decay_m: float
    smoothing_m: float
    noise_m: float  # holds one independent sample of the noise


def label_events(
    rows: Array,
    returned: Returned,
    clean: Array,
    grid: Grid,
    pulse_m: float,
    response: Response,
    launch: float,
    lag: int,
) -> Array:
    """Return the table of labels, (events, `LABELS`), in order of position.

    Parameters
    ----------
    clean : array
        The receiver's output without noise.
    launch : float
        This shot's launched power, over the usual one.
    lag : int
        The samples that pass before an edge shows.
    """
    light, ghosts, backscatter, seams = returned
    levels = noise_levels(response)
    noise_m = max(grid.spacing_m, 4 * response.noise_m, 1.5 * response.noise_smoothing_m)
    blur = _Blur(pulse_m, response.rise_m, response.decay_m, response.smoothing_m, noise_m)
    shown_range = (response.floor, response.saturation)

    labels = np.empty((len(rows) + len(ghosts), len(LABELS)))
    count = _label(
        rows,
        light,
        ghosts,
        clean,
        seams,
        grid,
        blur,
        levels,
        response.grain_sqrt_m,
        shown_range,
        launch,
        lag,
        labels,
    )
    by_position = labels[:count, net.POSITION_M].argsort(kind="stable")
    labels = labels.take(by_position, axis=0)
    _mark_dead_zones(labels, backscatter, clean, seams, grid, blur, levels, launch)
    return labels


@kernel
def _label(
    rows: Array,
    light: Array,
    ghosts: Array,
    clean: Array,
    seams: Array,
    grid: Grid,
    blur: _Blur,
    levels: NoiseLevels,
    grain_sqrt_m: float,
    shown_range: tuple[float, float],
    launch: float,
    lag: int,
    labels: Array,
) -> int:
    """Write a label for each event and each visible ghost, and return their number.

    An event is visible if it stands out of the noise and the ripple, and out of the wake of earlier events.
    """
    floor, ceiling = shown_range
    stretch_m = max(_STEP_PULSES * max(blur.pulse_m, blur.smoothing_m), _STEP_SAMPLES * grid.spacing_m)
    independent_samples = max(stretch_m / blur.noise_m, 1.0)
    # A receiver that is slower than the pulse shows only a share of each peak.
    receiver_m = blur.rise_m + blur.decay_m + blur.smoothing_m
    peak_share = min(blur.pulse_m / max(receiver_m, grid.spacing_m), 1.0)

    count = 0
    for row in range(len(rows) + len(ghosts)):
        is_ghost = row >= len(rows)
        if not is_ghost and rows[row, net.KIND] < 0:  # a port or a change of fiber is no event
            continue
        label = labels[count]
        for column in range(len(label)):
            label[column] = math.nan

        position_m = ghosts[row - len(rows), GHOST_POSITION_M] if is_ghost else rows[row, net.POSITION_M]
        sample_before = math.floor((position_m - grid.start_m) / grid.spacing_m - _ROUNDING)
        shown = 0.0
        if 0 <= sample_before < grid.points:
            shown = clean[sample_before]

        if is_ghost:
            level = shown
            step = 0.0
            peak = launch * ghosts[row - len(rows), GHOST_POWER] * peak_share
            label[net.BRANCH] = 0.0
            label[net.POSITION_M] = position_m
            label[net.KIND] = net.GHOST
            label[net.LOSS_DB] = 0.0
            label[APPARENT_LOSS_DB] = 0.0
        else:
            here = light[row]
            level = launch * here.total
            step = level  # where the light ends
            if not math.isnan(here.apparent_loss_db):
                step = level * abs(math.expm1(-here.apparent_loss_db / TRACE_DB_PER_NEPER))
            peak = launch * here.echo * peak_share
            for column in range(APPARENT_LOSS_DB):
                if not math.isinf(rows[row, column]):  # an infinite loss or reflectance is labelled as none
                    label[column] = rows[row, column]
            label[APPARENT_LOSS_DB] = here.apparent_loss_db
            if level > 0 or row == 0:
                # No backscatter lies before the OTDR's own connector, so it gets the launch level.
                reference = level if row > 0 else launch * here.after
                label[SNR_DB] = TRACE_DB_PER_NEPER * math.log(reference / levels.sigma)

        ripple = level * grain_sqrt_m
        variance = noise_variance(level, dark_sigma_at(sample_before, seams, levels), levels)
        peak_sigma = math.sqrt(variance + ripple**2 / blur.pulse_m)
        step_sigma = math.sqrt(2 * (variance / independent_samples + ripple**2 / stretch_m))
        wake = shown - level
        peak_stands_out = peak > _PEAK_SIGMAS * peak_sigma and peak > wake
        step_stands_out = step > _STEP_SIGMAS * step_sigma and step > wake
        is_on_trace = -1 <= sample_before < grid.points - 1 - lag
        is_unclipped = shown < ceiling and level + peak > floor
        is_visible = is_on_trace and is_unclipped and (peak_stands_out or step_stands_out)
        label[VISIBLE] = is_visible
        label[PEAK_VISIBLE] = is_visible and peak_stands_out
        if is_visible or not is_ghost:
            count += 1
    _move_end_to_last_light(labels[:count])
    return count


@inner
def _move_end_to_last_light(labels: Array) -> None:
    """A cut can darken the longest branch. The network's end is then that of the branch where the light does end."""
    last_lit = -1
    for place in range(len(labels)):
        is_lit = not math.isnan(labels[place, SNR_DB])
        ends_the_light = math.isnan(labels[place, APPARENT_LOSS_DB])
        if labels[place, net.KIND] == net.BRANCH_END and is_lit and ends_the_light:
            last_lit = place
    if last_lit < 0:
        return
    for place in range(len(labels)):
        if labels[place, net.KIND] == net.END:
            labels[place, net.KIND] = net.BRANCH_END
    labels[last_lit, net.KIND] = net.END


@kernel
def _mark_dead_zones(
    labels: Array,
    backscatter: Array,
    clean: Array,
    seams: Array,
    grid: Grid,
    blur: _Blur,
    levels: NoiseLevels,
    launch: float,
) -> None:
    """Fill in `CLEAR_M`: where the receiver's output, `clean`, follows the backscatter again after each event."""
    delay = round((blur.rise_m / 2 + blur.decay_m + blur.smoothing_m) / grid.spacing_m)
    samples_per_pulse = max(blur.pulse_m / blur.noise_m, 1.0)
    settling_m = max(_SETTLING_PULSES * max(blur.pulse_m, blur.smoothing_m), _SETTLING_M)
    next_event_m = grid.start_m + grid.points * grid.spacing_m
    for place in range(len(labels) - 1, -1, -1):
        position_m = labels[place, net.POSITION_M]
        # The zone lasts at least until the pulse has passed the filters. Its end is sought from `last` back to `first`.
        clear_m = position_m + blur.pulse_m + blur.rise_m + 2 * blur.smoothing_m + grid.spacing_m
        first = max(math.ceil((clear_m - grid.start_m) / grid.spacing_m), delay)
        last_m = min(next_event_m, clear_m + settling_m)
        last = min(math.floor((last_m - grid.start_m) / grid.spacing_m) - 1, grid.points - 1)

        if first < last and launch * backscatter[last - delay] > levels.sigma / 10:
            expected = launch * backscatter[last - delay]
            ratio = clean[last] / expected
            variance = noise_variance(clean[last], dark_sigma_at(last, seams, levels), levels)
            tolerance = math.sqrt(variance / samples_per_pulse) + _SETTLED_SHARE * clean[last]
            if not 0.5 < ratio < 2 and abs(clean[last] - expected) > tolerance:
                first = last  # the output never settles
            for i in range(last, first - 1, -1):
                deviation = abs(clean[i] - ratio * launch * backscatter[i - delay])
                if i == first or deviation > tolerance + _SETTLED_SHARE * clean[i]:
                    clear_m = grid.start_m + (i + 1) * grid.spacing_m
                    break

        labels[place, CLEAR_M] = clear_m
        if labels[place, VISIBLE] or math.isnan(labels[place, APPARENT_LOSS_DB]):
            next_event_m = min(position_m, next_event_m)
