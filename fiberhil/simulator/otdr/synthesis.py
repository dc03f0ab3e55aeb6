"""One shot of an OTDR into a network: the trace, and the truth about each event on it.

All branches add in linear power. The sum passes through the pulse's width and the receiver. Noise is added, the result
is clipped, and the logarithm comes last.
"""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.trace import pulse_length_m
from fiberhil.core.units import Array, from_trace_db, to_trace_db
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.backscatter import Grid, add_backscatter, add_plateaus
from fiberhil.simulator.otdr.detection import detect, display
from fiberhil.simulator.otdr.filters import running_mean, smooth
from fiberhil.simulator.otdr.gain_ranges import drawn_gains, find_seams
from fiberhil.simulator.otdr.light import follow_light
from fiberhil.simulator.otdr.network import Network
from fiberhil.simulator.otdr.noise import gaussians, with_noise
from fiberhil.simulator.otdr.receiver import Response
from fiberhil.simulator.otdr.reflections import add_late_echoes, add_reflections, find_ghosts
from fiberhil.simulator.otdr.ripple import Ripple, ripple_key, ripple_of_cells
from fiberhil.simulator.otdr.visibility import Returned, label_events

# Where an ideal trace has no light, it is drawn at this level, or 10 dB under its faintest light if that is lower.
IDEAL_FLOOR_DB = -65.0
_NO_LIGHT = 1e-30
# Ghosts and plateaus are left out if they are this many times weaker than the noise.
_UNDER_THE_NOISE = 10
_NO_NORMALS = np.empty(0, np.float32)


class Settings(NamedTuple):
    """What an OTDR is set to for one shot."""

    wavelength_nm: float
    pulse_width_ns: float
    group_index: float
    grid: Grid


def synthesize(
    network: Network, settings: Settings, response: Response, fiber_key: int, rng: np.random.Generator | None
) -> tuple[Array, Array]:
    """Shoot a network once.

    Parameters
    ----------
    network, settings, response : Network, Settings, Response
        The fiber tree, the OTDR's settings and its receiver, as `LinkScenario.prepared` returns them.
    fiber_key : int
        Fixes the ripple, which belongs to the fiber.
    rng : Generator or None
        Draws the noise and the drifts. With None the trace is ideal: it has no noise, ripple, ghosts or receiver.
        The labels then still say what this receiver would see.

    Returns
    -------
    level_db : array
        [dB] The level at each sample.
    labels : array
        (events, `LABELS`), in order of position.
    """
    if rng is None:
        return _ideal_shot(network, settings, response)
    grid = settings.grid
    rows = network.rows

    # One number for each sample, one for each row, one for the launch level, and two that start the noise's filter.
    normals = gaussians(rng, grid.points + len(rows) + 3)
    gains = drawn_gains(response, rng)
    launch_drift = float(from_trace_db(response.drift_db * float(normals[-3])))
    launch = launch_drift / response.pulse_stretch  # a stretched pulse has the same energy

    key = ripple_key(fiber_key, settings.wavelength_nm)
    ripple = ripple_of_cells(
        Ripple(key, response.grain_sqrt_m, response.slow_ripple, network.far_end_m), grid
    )
    pulse_ns = settings.pulse_width_ns * response.pulse_stretch
    pulse_m = pulse_length_m(pulse_ns, settings.group_index)
    returned = _returned_light(network, grid, pulse_ns, pulse_m, response, ripple)
    clean = _receiver_output(rows, returned, grid, pulse_m, response, launch, normals[grid.points :])

    power = with_noise(clean, normals, grid.spacing_m, returned.seams, gains, response)
    front_sample = math.floor((rows[0, net.POSITION_M] - grid.start_m) / grid.spacing_m) + 1
    display(power, front_sample, response)
    level_db = to_trace_db(power)
    level_db += response.shift_db
    return level_db, label_events(rows, returned, clean, grid, pulse_m, response, launch, lag=1)


def noiseless_power(network: Network, settings: Settings, response: Response) -> Array:
    """Return the receiver's output at each sample, without noise, ripple, drift or the instrument's display.

    This is the quick way to see what a receiver does to edges and peaks. The arguments are those of `synthesize`.
    The power is linear, and `to_trace_db(power) + response.shift_db` is its level. It may be negative.
    """
    grid = settings.grid
    pulse_ns = settings.pulse_width_ns * response.pulse_stretch
    pulse_m = pulse_length_m(pulse_ns, settings.group_index)
    returned = _returned_light(network, grid, pulse_ns, pulse_m, response, np.zeros(grid.points))
    no_drift = np.zeros(len(network.rows), np.float32)
    return _receiver_output(
        network.rows, returned, grid, pulse_m, response, 1 / response.pulse_stretch, no_drift
    )


def _ideal_shot(network: Network, settings: Settings, response: Response) -> tuple[Array, Array]:
    grid = settings.grid
    pulse_ns = float(settings.pulse_width_ns)
    pulse_m = pulse_length_m(pulse_ns, settings.group_index)
    returned = _returned_light(network, grid, pulse_ns, pulse_m, response, np.zeros(grid.points), ideal=True)
    clean = returned.backscatter.copy()
    add_reflections(
        clean, grid, pulse_m, network.rows, returned.light, returned.ghosts, 0.0, _NO_NORMALS, 0.0, 0.0
    )

    power = clean.astype(np.float32)
    faintest = power[power > _NO_LIGHT].min(initial=1)
    floor = min(from_trace_db(IDEAL_FLOOR_DB), faintest / 100)
    level_db = to_trace_db(np.maximum(power, floor, dtype=float)) + response.shift_db
    return level_db, label_events(network.rows, returned, clean, grid, pulse_m, response, launch=1.0, lag=0)


def _returned_light(
    network: Network,
    grid: Grid,
    pulse_ns: float,
    pulse_m: float,
    response: Response,
    ripple: Array,
    ideal: bool = False,
) -> Returned:
    """Return the backscatter of all branches over the pulse's length, and what each row and each ghost reflects."""
    rows = network.rows
    weakest = math.inf if ideal else response.sigma / _UNDER_THE_NOISE
    light = follow_light(network, pulse_ns)
    backscatter = np.zeros(grid.points)
    add_backscatter(rows, light, grid, ripple, backscatter)
    if response.echo_plateau:
        add_plateaus(rows, light, grid, weakest, ripple, backscatter)
    running_mean(backscatter, pulse_m / grid.spacing_m)
    seams = find_seams(backscatter, light["after"][0], response)
    return Returned(light, find_ghosts(rows, light, weakest), backscatter, seams)


def _receiver_output(
    rows: Array,
    returned: Returned,
    grid: Grid,
    pulse_m: float,
    response: Response,
    launch: float,
    normals: Array,
) -> Array:
    """Add the peaks to the backscatter, and pass the sum through the receiver. `normals` draw each peak's drift."""
    signal = returned.backscatter.copy()
    smooth(signal, response.step_smoothing_m / grid.spacing_m)
    if response.late_echo_share:
        add_late_echoes(signal, grid, pulse_m, rows, returned.light, response)
    add_reflections(
        signal,
        grid,
        pulse_m,
        rows,
        returned.light,
        returned.ghosts,
        response.reflection_drift,
        normals,
        response.echo_share,
        response.echo_m,
    )
    detect(signal, grid.spacing_m, response, launch)
    return signal
