"""One shot of an OTDR into a network: the trace, and the truth about each event on it."""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.trace import pulse_length_m
from fiberhil.core.units import Array
from fiberhil.simulator.glass import GRAIN_SQRT_M
from fiberhil.simulator.jit import kernel
from fiberhil.simulator.otdr import backscatter as bs
from fiberhil.simulator.otdr import detection
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.backscatter import Grid
from fiberhil.simulator.otdr.network import Network
from fiberhil.simulator.otdr.receiver import Response

# The columns of a label table. The first five are those of a network's rows.
LABELS = (
    "branch",
    "position_m",
    "kind",
    "true_loss_db",
    "reflectance_db",
    "apparent_loss_db",
    "snr_db",
    "visible",
)
APPARENT_LOSS_DB, SNR_DB, VISIBLE = 5, 6, 7

IDEAL_FLOOR_DB = -65.0
_PEAK_SIGMAS, _STEP_SIGMAS = 5.0, 4.0
_STEP_PULSES, _STEP_SAMPLES = 20, 50
_NO_NOISE = np.empty(0, np.float32)


class Settings(NamedTuple):
    wavelength_nm: float
    pulse_width_ns: float
    group_index: float
    grid: Grid


def synthesize(
    network: Network, settings: Settings, response: Response, fiber_key: int, rng: np.random.Generator | None
) -> tuple[Array, Array]:
    """Return the levels [dB] and the label table, (events, `LABELS`), in order of position.

    `fiber_key` fixes the ripple, and `rng` draws the noise and the launch drift. Without `rng` the
    trace is ideal, though the labels still say what this receiver would see.
    """
    grid, pulse_ns = settings.grid, float(settings.pulse_width_ns)
    normals = _NO_NOISE if rng is None else detection.gaussians(rng, grid.points + 3)
    launch = 1.0 if rng is None else 10 ** (response.drift_db * float(normals[-3]) / 5)
    key = (fiber_key * 0x9E3779B97F4A7C15 + round(settings.wavelength_nm) * 0xC2B2AE3D27D4EB4F) % 2**63
    pulse_m = pulse_length_m(pulse_ns, settings.group_index)
    power = np.empty(grid.points, np.float32)
    labels = _shoot(
        network.rows, network.parents, grid, pulse_ns, pulse_m, response, key, launch, normals, power
    )
    if rng is None:
        floor = min(10 ** (IDEAL_FLOOR_DB / 5), power[power > 1e-30].min(initial=1) / 100)
        return 5 * np.log10(np.maximum(power, floor), dtype=float) + response.shift_db, labels
    level_db = np.log10(power, out=power)
    level_db *= 5
    level_db += response.shift_db
    return level_db, labels


@kernel
def _shoot(
    rows: Array,
    parents: Array,
    grid: Grid,
    pulse_ns: float,
    pulse_m: float,
    response: Response,
    key: int,
    launch: float,
    normals: Array,
    power: Array,
) -> Array:
    ideal = len(normals) == 0
    signal, scratch = np.zeros(grid.points), np.empty(grid.points + 1)
    if ideal:
        scratch[:] = 0.0
    else:
        bs.ripple(grid, key, scratch)
    light = bs.walk(rows, parents, pulse_ns)
    bs.sum_branches(rows, light, grid, scratch, signal)
    detection.running_mean(signal, pulse_m / grid.spacing_m, scratch)
    for r in range(len(rows)):
        if light[r, bs.ECHO] > 0:
            detection.add_echo(signal, grid, rows[r, net.POSITION_M], light[r, bs.ECHO], pulse_m, ideal)
    ghosts = bs.ghosts(rows, light, math.inf if ideal else response.sigma / 10)
    for g in range(len(ghosts)):
        detection.add_echo(signal, grid, ghosts[g, 0], ghosts[g, 1], pulse_m, ideal)
    if ideal:
        power[:] = signal
    else:
        detection.running_mean(signal, response.rise_m / grid.spacing_m, scratch)
        detection.receive(signal, grid.spacing_m, response, launch, normals, power)
    return _label(rows, light, ghosts, signal, grid, pulse_m, response, launch, int(not ideal))


@kernel
def _label(
    rows: Array,
    light: Array,
    ghosts: Array,
    clean: Array,
    grid: Grid,
    pulse_m: float,
    response: Response,
    launch: float,
    lag: int,  # samples before an edge shows
) -> Array:
    """An event is visible if it stands out of the noise and the ripple, and out of the wake of earlier ones."""
    labels = np.full((len(rows) + len(ghosts), len(LABELS)), math.nan)
    stretch_m = max(_STEP_PULSES * pulse_m, _STEP_SAMPLES * grid.spacing_m)
    independent = max(stretch_m / max(grid.spacing_m, 4 * response.noise_m), 1.0)
    peak_share = min(pulse_m / max(response.rise_m + response.decay_m, grid.spacing_m), 1.0)
    count = 0
    for r in range(len(rows) + len(ghosts)):
        real = r < len(rows)
        if real and rows[r, net.KIND] < 0:
            continue
        position_m = rows[r, net.POSITION_M] if real else ghosts[r - len(rows), 0]
        before = math.floor((position_m - grid.start_m) / grid.spacing_m - 1e-6)
        on_trace = -1 <= before < grid.points - 1 - lag
        shown = clean[before] if 0 <= before < grid.points else 0.0
        if real:
            labels[count, :APPARENT_LOSS_DB] = rows[r, :APPARENT_LOSS_DB]
            apparent_db, level = light[r, bs.APPARENT_DB], launch * light[r, bs.TOTAL]
            step = level if math.isnan(apparent_db) else level * abs(1 - 10 ** (-apparent_db / 5))
            peak = launch * light[r, bs.ECHO] * peak_share
            labels[count, APPARENT_LOSS_DB] = apparent_db
            if level > 0 or r == 0:
                labels[count, SNR_DB] = 5 * math.log10(
                    (level if r else launch * light[0, bs.AFTER]) / response.sigma
                )
        else:
            level, step, peak = shown, 0.0, launch * ghosts[r - len(rows), 1] * peak_share
            labels[count, : net.LOSS_DB + 1] = 0.0, position_m, float(net.GHOST), 0.0
            labels[count, APPARENT_LOSS_DB] = 0.0
        ripple = level * GRAIN_SQRT_M
        peak_seen = peak > _PEAK_SIGMAS * math.sqrt(response.sigma**2 + ripple**2 / pulse_m)
        step_seen = step > _STEP_SIGMAS * math.sqrt(
            2 * (response.sigma**2 / independent + ripple**2 / stretch_m)
        )
        wake = shown - level
        seen = (peak_seen and peak > wake) or (step_seen and step > wake)
        labels[count, VISIBLE] = on_trace and seen and shown < response.saturation
        if real or labels[count, VISIBLE]:
            count += 1
    labels = labels[:count]
    # A cut can darken the longest branch. The end is then that of the branch on which the light does end.
    last_lit = (
        (labels[:, net.KIND] == net.BRANCH_END)
        & np.isnan(labels[:, APPARENT_LOSS_DB])
        & ~np.isnan(labels[:, SNR_DB])
    )
    for row in labels:
        if row[net.KIND] == net.END and last_lit.any():
            row[net.KIND] = net.BRANCH_END
    for place in np.flatnonzero(last_lit)[-1:]:
        labels[place, net.KIND] = net.END
    for row in labels:
        for column in (net.LOSS_DB, net.REFLECTANCE_DB):
            if math.isinf(row[column]):
                row[column] = math.nan
    return labels[np.argsort(labels[:, net.POSITION_M], kind="mergesort")]
