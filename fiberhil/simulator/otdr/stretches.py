"""Change a stretch of a network's fiber, for faults that are spread along it and do not lie at one point."""

import itertools
from dataclasses import replace

import numpy as np

from fiberhil.core.faults import NO_REFLECTION
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.network import Network


def with_changed_stretch(
    network: Network,
    branch: int,
    start_m: float,
    length_m: float,
    loss_db: float,
    backscatter_db: float = 0.0,
) -> Network:
    """Return the network with a stretch of fiber that loses or scatters more than it did.

    Parameters
    ----------
    branch : the branch on which the stretch lies.
    start_m, length_m : [m] where it starts, and its length. It stops at the end of its branch.
    loss_db : [dB] the added one-way loss, spread evenly over `length_m`.
    backscatter_db : [dB] the rise in the fiber's backscatter coefficient. A trace shows half of it.
    """
    branch_end_m = network.span_m(branch)[1]
    end_m = min(start_m + length_m, branch_end_m)
    edges = [net.point(branch, edge_m, net.JOINT, 0.0, NO_REFLECTION) for edge_m in (start_m, end_m)]
    network = network.with_rows(edges)
    rows = network.rows.copy()

    # A row that states no fiber continues the one before it. State it, so that the change ends where it should.
    path_rows = np.flatnonzero(np.isin(rows[:, net.BRANCH], network.path(branch)))
    for earlier, row in itertools.pairwise(path_rows):
        if np.isnan(rows[row, net.ATTENUATION]):
            rows[row, net.ATTENUATION :] = rows[earlier, net.ATTENUATION :]

    position_m = rows[:, net.POSITION_M]
    is_inside = (rows[:, net.BRANCH] == branch) & (position_m >= start_m) & (position_m < end_m)
    rows[is_inside, net.ATTENUATION] += loss_db / (length_m / 1000)
    rows[is_inside, net.BACKSCATTER] += backscatter_db
    return replace(network, rows=rows)
