"""Follow the light down every branch of a network, and note what each row sends back.

Powers are linear, as shares of the launched power. They count the loss both ways, so each is what reaches the OTDR.
"""

import math

import numpy as np

from fiberhil.core.units import NEPER_PER_DB, Array
from fiberhil.simulator.jit import kernel
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.network import Network

# One record for each row of a network.
LIGHT = np.dtype(
    [
        ("upstream", np.int64),  # the row before this one on the way from the OTDR; −1 for the first
        ("arriving", float),  # the round-trip transmission to just before the row
        ("passed", float),  # and to just after it
        ("decay_per_m", float),  # of the fiber after the row, out and back
        ("scattered_share", float),  # of the light in that fiber, over one pulse
        ("before", float),  # this branch's backscatter just before the row
        ("after", float),  # and just after it
        ("echo", float),  # the row's reflection
        # `backscatter.add_backscatter` fills in the rest.
        ("fiber_group", np.int64),  # the group that the fiber after the row is summed in
        ("total", float),  # the backscatter of all branches just before the row
        ("step", float),  # what the row adds to that; it is negative for a loss
        ("apparent_loss_db", float),  # the step as a trace shows it; NaN where the light ends
    ]
)


def follow_light(network: Network, pulse_ns: float) -> Array:
    """Return a `LIGHT` record for each row of the network, for a pulse of this width [ns]."""
    light = np.zeros(len(network.rows), LIGHT)
    last_rows = np.empty(len(network.parents), np.int64)
    _follow(network.rows, network.parents, pulse_ns, last_rows, light)
    return light


@kernel
def _follow(rows: Array, parents: Array, pulse_ns: float, last_rows: Array, light: Array) -> None:
    """Fill in `light`. `last_rows` is room for the latest row of each branch."""
    for row in range(len(rows)):
        here = light[row]
        branch = int(rows[row, net.BRANCH])
        upstream = row - 1
        if row > 0 and rows[row - 1, net.BRANCH] != branch:
            upstream = last_rows[parents[branch]]  # a branch starts at the splitter that ends its parent
        last_rows[branch] = row
        here.upstream = upstream

        arriving = 1.0
        if upstream >= 0:
            source = light[upstream]
            length_m = rows[row, net.POSITION_M] - rows[upstream, net.POSITION_M]
            arriving = source.passed * math.exp(-source.decay_per_m * length_m)
            here.decay_per_m = source.decay_per_m
            here.scattered_share = source.scattered_share
            if rows[row, net.KIND] != net.PORT:
                here.before = arriving * source.scattered_share
        here.arriving = arriving

        if not math.isnan(rows[row, net.ATTENUATION]):  # another fiber starts here
            here.decay_per_m = 2e-3 * NEPER_PER_DB * rows[row, net.ATTENUATION]
            here.scattered_share = pulse_ns * math.exp(NEPER_PER_DB * rows[row, net.BACKSCATTER])
        if rows[row, net.REFLECTANCE_DB] > -math.inf:
            here.echo = arriving * math.exp(NEPER_PER_DB * rows[row, net.REFLECTANCE_DB])

        ends_its_branch = row + 1 < len(rows) and rows[row + 1, net.BRANCH] != branch
        if rows[row, net.KIND] == net.SPLITTER and ends_its_branch:
            here.passed = arriving  # each port takes its own loss
        elif rows[row, net.LOSS_DB] < math.inf:
            here.passed = arriving * math.exp(-2 * NEPER_PER_DB * rows[row, net.LOSS_DB])
            here.after = here.passed * here.scattered_share
