"""Simulate drafts quickly. A fit tries hundreds, and most differ from an earlier one only in the receiver."""

import numpy as np

from fiberhil.core.units import Array, from_trace_db
from fiberhil.diagnosis.twins.link.draft import Draft
from fiberhil.diagnosis.twins.link.receiver import QUIET, Receiver
from fiberhil.simulator import otdr
from fiberhil.simulator.otdr.backscatter import Grid
from fiberhil.simulator.otdr.network import Network
from fiberhil.simulator.otdr.receiver import Response
from fiberhil.simulator.otdr.synthesis import Settings, noiseless_power, synthesize


class Shooter:
    """Simulates the drafts of one trace, and returns their levels at its real samples, which lie at `distance_m`."""

    def __init__(self, distance_m: Array) -> None:
        self._distance_m = distance_m
        self._link_values: tuple[float, ...] | None = None
        self._scenario: otdr.LinkScenario
        self._network: Network
        self._settings: Settings | None = None
        self._nearest: Array  # the index of the simulated sample that lies nearest to each real one

    def level_db(self, draft: Draft, changes: Receiver) -> Array:
        """Return a draft's level [dB] at each real sample. Every call uses the same random numbers."""
        network, settings, response = self._prepared(draft, changes)
        level_db, _ = synthesize(
            network, settings, response, self._scenario.fiber_seed, np.random.default_rng(0)
        )
        return level_db[self._nearest].astype(float)

    def noiseless_power(self, draft: Draft, samples: Array | slice, stride: int) -> Array:
        """Return a draft's power without noise or ripple at some real samples, on the scale of the trace's levels.

        With a `stride` over 1, only one sample in that many is simulated, and the rest are interpolated.
        """
        network, settings, response = self._prepared(draft, QUIET)
        wanted = self._nearest[samples]
        if stride == 1:
            power = noiseless_power(network, settings, response)[wanted]
        else:
            grid = settings.grid
            coarse = Grid(grid.start_m, stride * grid.spacing_m, grid.points // stride + 2)
            coarse_power = noiseless_power(network, settings._replace(grid=coarse), response)
            power = np.interp(wanted / stride, np.arange(coarse.points), coarse_power)
        return power * from_trace_db(response.shift_db)

    def _prepared(self, draft: Draft, changes: Receiver) -> tuple[Network, Settings, Response]:
        """Return what `LinkScenario.prepared` would, but lay the link anew only if it has changed."""
        if self._settings is None or draft.link_values() != self._link_values:
            self._settings = self._lay_link(draft)
        settings = self._settings
        # Checking the keys would take as long as the simulation. The fit keeps each one within its range.
        keys = draft.receiver_table() | changes | {"reflection_drift_db": 0}
        receiver = otdr.PROFILES[self._scenario.otdr.profile].model_copy(update=keys)
        response = receiver.response(
            settings.wavelength_nm,
            settings.pulse_width_ns,
            self._scenario.otdr.averaging_s,
            settings.group_index,
        )
        return self._network, settings, response

    def _lay_link(self, draft: Draft) -> Settings:
        self._link_values = draft.link_values()
        self._scenario = otdr.LinkScenario(**draft.tables())
        self._network, settings, _ = self._scenario.prepared()
        if settings != self._settings:
            grid = settings.grid
            nearest = np.rint((self._distance_m - grid.start_m) / grid.spacing_m).astype(int)
            self._nearest = nearest.clip(0, grid.points - 1)
        return settings
