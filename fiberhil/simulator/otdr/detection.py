"""From returning light to the receiver's output: its bandwidth, tails, saturation and ringing, and its display."""

import math

import numpy as np

from fiberhil.core.units import Array
from fiberhil.simulator.jit import kernel
from fiberhil.simulator.otdr.filters import delaying_pole, pole, running_mean, smooth
from fiberhil.simulator.otdr.receiver import TAIL_LENGTHS_M, Response

# Keeps decaying filters out of the subnormal numbers, on which processors are very slow.
_TINY = 1e-40


def detect(signal: Array, spacing_m: float, response: Response, launch: float) -> None:
    """Turn the returning light into the receiver's output without noise, in place.

    `launch` is this shot's launched power, over the usual one.
    """
    running_mean(signal, response.rise_m / spacing_m)
    _amplify(signal, spacing_m, response, launch, TAIL_LENGTHS_M, np.empty(len(TAIL_LENGTHS_M)))
    smooth(signal, response.smoothing_m / spacing_m)


@kernel
def _amplify(
    signal: Array,
    spacing_m: float,
    response: Response,
    launch: float,
    tail_lengths_m: Array,
    tail_poles: Array,
) -> None:
    """Run the amplifier's filters, which all advance together, one sample at a time. `tail_poles` is room for six."""
    ceiling = response.saturation
    start = launch * signal[0] + _TINY  # each filter starts at rest, with the light of the first sample

    # The detector's tail is six slow exponentials. Each has variables of its own, so that it stays in a register.
    shares = response.tail_shares
    late_share = 0.0
    for number in range(len(shares)):
        tail_poles[number] = math.exp(-spacing_m / tail_lengths_m[number])
        late_share += shares[number]
    pole0, pole1, pole2, pole3, pole4, pole5 = tail_poles
    tail0, feed0 = shares[0] * start, shares[0] * (1 - pole0)
    tail1, feed1 = shares[1] * start, shares[1] * (1 - pole1)
    tail2, feed2 = shares[2] * start, shares[2] * (1 - pole2)
    tail3, feed3 = shares[3] * start, shares[3] * (1 - pole3)
    tail4, feed4 = shares[4] * start, shares[4] * (1 - pole4)
    tail5, feed5 = shares[5] * start, shares[5] * (1 - pole5)

    # The rest of the light is detected at once. It can overload the amplifier, and passes its bandwidth.
    prompt_share = 1 - late_share
    overload = 0.0
    overload_pole = pole(response.recovery_m, spacing_m)
    main = min(prompt_share * start, ceiling)
    main_pole = delaying_pole(response.decay_m, spacing_m)

    # Three slow effects follow the main output.
    sag = response.sag_share * main
    sag_pole = pole(response.sag_m, spacing_m)
    sag_feed = response.sag_share * (1 - sag_pole)
    long_tail = _TINY
    long_tail_pole = pole(response.long_tail_m, spacing_m)
    long_tail_feed = response.long_tail_share * (1 - long_tail_pole)
    creep = main
    creep_pole = pole(response.creep_m, spacing_m)

    # Ringing is a phasor that turns and shrinks. It is left out where the samples are too far apart to show it.
    turn = 2 * math.pi * spacing_m / response.ringing_m
    rings = turn < math.pi and response.overshoot_share + response.overload_ringing_share > 0
    ringing = 0j
    ringing_pole = pole(response.ringing_decay_m, spacing_m) * complex(math.cos(turn), math.sin(turn))
    was_saturated = False

    for i in range(len(signal)):
        arriving = launch * signal[i] + _TINY
        tail0 = pole0 * tail0 + feed0 * arriving
        tail1 = pole1 * tail1 + feed1 * arriving
        tail2 = pole2 * tail2 + feed2 * arriving
        tail3 = pole3 * tail3 + feed3 * arriving
        tail4 = pole4 * tail4 + feed4 * arriving
        tail5 = pole5 * tail5 + feed5 * arriving

        prompt = prompt_share * arriving
        if (
            prompt > ceiling or overload > ceiling
        ):  # the output stays at the ceiling until the overload drains
            overload = max(prompt, overload * overload_pole)
            prompt = min(overload, ceiling)
        last_main = main
        main = main_pole * main + (1 - main_pole) * prompt

        sag = sag_pole * sag + sag_feed * main
        long_tail = long_tail_pole * long_tail + long_tail_feed * main + _TINY
        creep = creep_pole * creep + (1 - creep_pole) * main
        output = main + response.creep_share * (creep - main) - sag
        output = output + (tail0 + tail1 + tail2) + (tail3 + tail4 + tail5)
        output += long_tail

        if rings:
            ringing = ringing_pole * ringing + (response.overshoot_share * (main - last_main) + _TINY)
            if was_saturated and prompt < ceiling:
                ringing -= response.overload_ringing_share * ceiling
            was_saturated = prompt >= ceiling
            output += ringing.imag
        signal[i] = min(output, ceiling)


def display(power: Array, front_sample: int, response: Response) -> None:
    """Turn the noisy output into what the instrument stores, in place.

    `front_sample` is the first sample past the front panel.
    """
    if response.rectified:
        np.abs(power, out=power)
    if response.floor_exponent:
        _clip_softly(power, response.floor, response.floor_exponent, response.saturation)
    else:
        _clip(power, response.floor, response.saturation)
    if response.is_padded:
        power[: max(front_sample, 0)] = response.floor
    if response.last_sample_gain != 1:
        last_samples = power[-response.last_sample_count :]
        last_samples[:] = last_samples.astype(float) * response.last_sample_gain


@kernel
def _clip(power: Array, floor: float, ceiling: float) -> None:
    for i in range(len(power)):
        power[i] = min(max(power[i], floor), ceiling)


@kernel
def _clip_softly(power: Array, floor: float, floor_exponent: float, ceiling: float) -> None:
    """Draw a sample that is under the floor a little lower, the deeper it lies."""
    for i in range(len(power)):
        if power[i] < floor:
            depth = (floor - power[i]) / floor
            power[i] = floor * (1 + depth) ** -floor_exponent
        power[i] = min(power[i], ceiling)
