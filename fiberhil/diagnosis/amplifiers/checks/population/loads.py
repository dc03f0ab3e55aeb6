"""The channel loads with which simulated units are solved, to learn how far a change of load moves each reading."""

import functools

import numpy as np

from fiberhil.core.units import Array
from fiberhil.simulator.edfa import ChannelPlan

# Whole blocks of channels move the readings several times as far as scattered ones do, and in other proportions.
KINDS = ("blocks", "scattered")
# Each unit's filter has a ripple of its own, so many units with a few loads each teach more than a few with many.
LOADED_UNITS = 12
LOADS_OF_A_KIND = 4  # for each unit
_SEED = 78
_EDGE_EVERY = 6  # one load of blocks in so many has only the channel at an edge of the band
# A real plan may have more channels than the simulated one. So each simulated channel stands for so many, of which
# any number may be lit. It is about a ninth of a plan of 40.
_CHANNELS_IN_ONE = 4


@functools.lru_cache(maxsize=8)
def channel_loads(channels: ChannelPlan) -> Array:
    """Return each channel's share of the input, as (units, loads, channels).

    A unit's first load has all channels lit. Its loads of each of `KINDS` follow.
    """
    rng = np.random.default_rng(_SEED)
    count = LOADED_UNITS * LOADS_OF_A_KIND
    plan = channels.shares()
    shape = (LOADED_UNITS, -1, len(plan))
    all_lit = np.ones((LOADED_UNITS, 1, len(plan)))
    blocks = _blocks(channels, count, rng).reshape(shape)
    scattered = _scattered(len(plan), count, rng).reshape(shape)
    loads = plan * np.hstack([all_lit, blocks, scattered])
    return loads / loads.sum(axis=2, keepdims=True)


def _blocks(channels: ChannelPlan, count: int, rng: np.random.Generator) -> Array:
    """Tell which channels are lit. In every second load a block of neighbors is lit, and in the rest one is dark."""
    place_in_band = np.argsort(np.argsort(channels.frequencies_thz()))
    block_ends = rng.integers(len(place_in_band), size=(2, count, 1))
    # Each edge of the band alone differs most from the full load.
    block_ends[:, :: 2 * _EDGE_EVERY] = 0
    block_ends[:, _EDGE_EVERY :: 2 * _EDGE_EVERY] = len(place_in_band) - 1
    is_lit = (place_in_band >= block_ends.min(axis=0)) & (place_in_band <= block_ends.max(axis=0))
    for block in is_lit[1::2]:
        if not block.all():
            block[:] = ~block
    return is_lit


def _scattered(channel_count: int, count: int, rng: np.random.Generator) -> Array:
    """Return how many of the real channels behind each simulated one are lit, if each is so by an even chance."""
    lit_counts = rng.binomial(_CHANNELS_IN_ONE, 0.5, (count, channel_count))
    lit_counts[~lit_counts.any(axis=1)] = 1
    return lit_counts
