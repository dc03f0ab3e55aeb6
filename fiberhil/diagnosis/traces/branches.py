"""Which of a PON's branches could have caused a change, and what each would have had to lose."""

import math
from dataclasses import replace

import numpy as np

from fiberhil.core.faults import NO_REFLECTION
from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.change import Change, Suspect
from fiberhil.simulator.otdr import LinkScenario, synthesis
from fiberhil.simulator.otdr import network as net

_MODEL_DOUBT = 0.1  # of a branch's share: ports differ from what a scenario says


def with_branches(changes: list[Change], now: Analysis, scenario: LinkScenario) -> list[Change]:
    """Return the changes with their suspects. A branch end that has weakened singles its own path out."""
    network, settings, response = scenario.updated(fault=()).prepared(
        ideal=True, wavelength_nm=now.trace.wavelength_nm
    )
    settings = settings._replace(grid=settings.grid._replace(points=2))
    ends = network.rows[network.rows[:, net.KIND] > net.SPLITTER]
    weakened = [
        change.position_m
        for change in changes
        if min(change.reflectance_change_db or 0, change.loss_change_db or 0) < 0
    ]
    dimmed = [
        row for row in ends if any(abs(row[net.POSITION_M] - at) <= now.tolerance_m(at) for at in weakened)
    ]
    named = list(changes)
    for place, change in enumerate(changes):
        if not change.loses_more and change.kind != "cut":
            continue
        suspects = {}
        for branch in range(len(network.parents)):
            start_m, end_m = network.span_m(branch)
            if not start_m <= change.position_m < end_m:
                continue
            # What a cut would show gives the branch's share of the backscatter.
            probed = network.with_rows(
                [net.point(branch, change.position_m, net.CODE["cut"], math.inf, NO_REFLECTION)]
            )
            labels = synthesis.synthesize(probed, settings, response, 0, None)[1]
            cut_db = labels[labels[:, net.KIND] == net.CODE["cut"], synthesis.APPARENT_LOSS_DB][0]
            share = 1.0 if np.isnan(cut_db) else 1 - 10 ** (-cut_db / 5)
            lost = 1.0 if change.loss_change_db is None else 1 - 10 ** (-change.loss_change_db / 5)
            doubt = (share < 1) * (_MODEL_DOUBT * share + 1.4 * (change.sigma_db or 0))
            if lost <= share + doubt:
                true_db = -5 * math.log10(1 - lost / share) if lost < share - doubt else None
                suspects[branch] = Suspect(network.names[branch], true_db)
        paths = {
            step
            for row in dimmed
            if row[net.POSITION_M] > change.position_m
            for step in network.path(int(row[net.BRANCH]))
        }
        kept = (
            suspect for branch, suspect in suspects.items() if branch in paths or not paths & set(suspects)
        )
        named[place] = replace(change, branches=tuple(kept))
    return named
