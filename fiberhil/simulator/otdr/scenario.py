"""A link scenario: the fiber tree, its faults, and the OTDR that looks at it."""

import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config, FormatVersion, Seed, at_most, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import NO_REFLECTION
from fiberhil.core.trace import MAX_POINTS, pulse_length_m
from fiberhil.simulator.glass import MAX_NM, MIN_NM, glass
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr import parts
from fiberhil.simulator.otdr.backscatter import Grid
from fiberhil.simulator.otdr.faults import BranchName, FiberFault
from fiberhil.simulator.otdr.network import Network
from fiberhil.simulator.otdr.profiles import PROFILES
from fiberhil.simulator.otdr.receiver import Averaging, PulseWidth, Receiver, Reflectance, Response
from fiberhil.simulator.otdr.shot import Shot, make_shot
from fiberhil.simulator.otdr.synthesis import Settings, synthesize

Wavelength = Annotated[float, within(MIN_NM, MAX_NM)]
Profile = Annotated[str, named("profile", PROFILES)]

# An automatic range covers the link with room to spare, so that the trace shows the noise past the end.
_RANGE_OVER_LENGTH = 1.3
_RANGE_EXTRA_PULSES = 10
# An automatic spacing puts about this many samples in a pulse's length, unless the trace would get too many.
_SAMPLES_A_PULSE = 10
_DEFAULT_POINTS = 32_000
# Faults without a position are spread evenly, in the order given, over this part of their branch.
_UNPLACED_FROM = 0.2
_UNPLACED_WIDTH = 0.7
_MOST_AVERAGES = 2**31  # a SOR file stores their number in 32 bits
_DEFAULT_LINK = (
    parts.Fiber(length_m=4000),
    parts.Splice(loss_db=0.08),
    parts.Fiber(length_m=6000),
    parts.Connector(),
    parts.Fiber(length_m=5000),
)


class Otdr(Config):
    """The OTDR's settings. Left out, the range covers the link, and the spacing follows the pulse."""

    profile: Profile = "pon"
    wavelength_nm: Wavelength = 1550.0
    pulse_width_ns: PulseWidth = 100.0
    averaging_s: Averaging = 10.0
    range_m: Annotated[float, within(1, 1e6)] | None = None
    spacing_m: Annotated[float, within(0.01, 200)] | None = None
    group_index: Annotated[float, within(1.3, 1.8)] | None = None
    launch_lead_m: Annotated[float, within(0, 20_000)] = 0.0
    lead_loss_db: parts.Loss = 0.2  # of the connector between the lead and the link
    lead_reflectance_db: Reflectance = -55.0
    # From the far end of a PON means from the end of `from_branch`, by default the longest.
    from_end: Annotated[str, named("end", ["near", "far"])] = "near"
    from_branch: BranchName = ()

    def settings(self, length_m: float, padding_ns: float = 0.0) -> Settings:
        """Return the settings, with the automatic ones chosen for a link of this length.

        An instrument's padding lies before the range, and adds to it.
        """
        group_index = self.group_index or glass(self.wavelength_nm).group_index
        pulse_m = pulse_length_m(self.pulse_width_ns, group_index)
        needed_m = _RANGE_OVER_LENGTH * (length_m + self.launch_lead_m) + _RANGE_EXTRA_PULSES * pulse_m
        range_m = self.range_m or _rounded(needed_m, digits=2)
        finest_m = max(pulse_m / _SAMPLES_A_PULSE, range_m / _DEFAULT_POINTS)
        spacing_m = self.spacing_m or _rounded(finest_m, digits=1)

        padding_points = round(pulse_length_m(padding_ns, group_index) / spacing_m)
        points = padding_points + math.floor(range_m / spacing_m + 1e-9) + 1
        in_range("range_m / spacing_m, the number of points,", points, 2, MAX_POINTS)
        start_m = 0.0 - self.launch_lead_m - padding_points * spacing_m  # never −0.0
        return Settings(
            self.wavelength_nm, self.pulse_width_ns, group_index, Grid(start_m, spacing_m, points)
        )


def _rounded(value: float, digits: int) -> float:
    """Round to this many significant digits, as an instrument's menu would."""
    return float(f"{value:.{digits}g}")


class LinkScenario(Config):
    """Everything that `simulate` needs for a trace. `[receiver]` changes keys of the OTDR's profile."""

    format_version: FormatVersion = 1
    fiber_seed: Seed = 0  # fixes the ripple, which belongs to the fiber and not to the shot
    otdr: Otdr = Otdr()
    receiver: Receiver | None = None
    link: parts.Chain = _DEFAULT_LINK
    fault: Annotated[tuple[FiberFault, ...], at_most(1000)] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.otdr.from_branch and self.otdr.from_end != "far":
            raise InputError('from_branch needs from_end = "far"')
        parts.check_chain(self.link)
        length_m = float(in_range("the link's length_m", self.network().length_m, 0.01, parts.MAX_LENGTH_M))
        self.otdr.settings(length_m, self.instrument().padding_ns)  # refuses too many points
        return self

    def instrument(self) -> Receiver:
        """Return the profile with the scenario's changes."""
        return PROFILES[self.otdr.profile].changed_by(self.receiver)

    def network(self, wavelength_nm: float | None = None) -> Network:
        """Return the link and its faults as seen from the OTDR's end, at its wavelength or another."""
        light = parts.Wavelengths(wavelength_nm or self.otdr.wavelength_nm, self.otdr.wavelength_nm)
        builder = net.Builder(parts.fiber_row(light))
        parts.lay_chain(self.link, builder, light, net.OPEN_PC_DB)
        network = builder.finish()
        faults = [fault for fault in self.fault if fault.kind != "normal"]
        fault_rows = []
        for number, fault in enumerate(faults, start=1):
            share = _UNPLACED_FROM + _UNPLACED_WIDTH * number / (len(faults) + 1)
            fault_rows.append(fault.row(network, light, share))
        network = network.with_rows(fault_rows)
        if self.otdr.from_end == "near":
            return network
        return network.reversed(network.find(self.otdr.from_branch) or network.longest_branch)

    def prepared(self, ideal: bool = False, **otdr: Any) -> tuple[Network, Settings, Response]:
        """Return what `synthesize` takes. Keywords change keys of `[otdr]` for this shot."""
        setup = self.otdr.updated(**otdr) if otdr else self.otdr
        receiver = self.instrument()
        network = self.network(setup.wavelength_nm)
        settings = setup.settings(network.length_m, receiver.padding_ns)
        front_reflectance_db = NO_REFLECTION if ideal else receiver.front_reflectance_db
        network = network.connected(front_reflectance_db, _lead_row(setup))
        response = receiver.response(
            setup.wavelength_nm, setup.pulse_width_ns, setup.averaging_s, settings.group_index
        )
        return network, settings, response

    def shoot(self, seed: int = 0, ideal: bool = False, **otdr: Any) -> Shot:
        """Take one trace.

        Parameters
        ----------
        seed : int
            Draws the noise, and the drifts of the launch level and of the reflections.
        ideal : bool
            Keep the pulse's width, and leave out noise, ripple, ghosts and the receiver.
        **otdr
            Keys of `[otdr]` to change for this shot, such as `wavelength_nm`.
        """
        network, settings, response = self.prepared(ideal, **otdr)
        rng = None if ideal else np.random.default_rng(seed)
        level_db, labels = synthesize(network, settings, response, self.fiber_seed, rng)

        # One pulse is sent for each round trip over the range.
        grid = settings.grid
        round_trip_s = 1e-9 * grid.points * grid.spacing_m / pulse_length_m(1, settings.group_index)
        averaging_s = otdr.get("averaging_s", self.otdr.averaging_s)
        averages = min(round(averaging_s / round_trip_s), _MOST_AVERAGES)
        return make_shot(network, settings, level_db, labels, averages)


def _lead_row(setup: Otdr) -> net.Row | None:
    """Return a launch lead of typical fiber as `Network.connected` takes it, or None if there is no lead."""
    if not setup.launch_lead_m:
        return None
    lead = net.point(
        0, -setup.launch_lead_m, net.CODE["connector"], setup.lead_loss_db, setup.lead_reflectance_db
    )
    lead[net.ATTENUATION :] = parts.fiber_row(parts.Wavelengths(setup.wavelength_nm, setup.wavelength_nm))
    return lead
