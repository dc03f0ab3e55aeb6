"""One amplifier: a design, built and calibrated as a particular unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fiberhil.core.checks import one_of
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import Array, from_db, photon_mj, to_db
from fiberhil.simulator.edfa import controller, factory, loop
from fiberhil.simulator.edfa.design import AmplifierDesign, ChannelPlan
from fiberhil.simulator.edfa.hardware import degrade, manufacture, severity_row
from fiberhil.simulator.edfa.operation import Operation
from fiberhil.simulator.edfa.optics import STEP
from fiberhil.simulator.edfa.sensors import read_sensors

_NO_LIGHT_MW = 1e-12  # keeps the output's dBm finite while the pumps are off


@dataclass(frozen=True)
class SteadyState:
    """An amplifier at rest, without noise.

    Attributes
    ----------
    readings : dict
        The features by name, as the module would report them.
    alarms : tuple of str
        The names of the alarms that are raised.
    true_gain_db : float
        [dB] The signal's gain from the input port to the output port.
    true_output_dbm : float
        [dBm] The signal and the ASE at the output port.
    noise_figure_db : float
        [dB] That of the worst lit channel.
    flatness_db : float
        [dB] The highest gain of a lit channel, less the lowest.
    frequency_thz, channel_gain_db, channel_noise_figure_db : array
        [THz, dB, dB] For every channel of the plan, lit or not.
    """

    readings: dict[str, float]
    alarms: tuple[str, ...]
    true_gain_db: float
    true_output_dbm: float
    noise_figure_db: float
    flatness_db: float
    frequency_thz: Array
    channel_gain_db: Array
    channel_noise_figure_db: Array


class Amplifier:
    """An amplifier with its controller. One instance serves one thread.

    Parameters
    ----------
    design : AmplifierDesign, optional
        Left out, the default design.
    channels : ChannelPlan, optional
        The channels that it is calibrated for. Left out, nine across the C band.
    unit : int or sequence of int, optional
        The seed of this unit's manufacturing spread. Left out, every part has its nominal value.
    """

    def __init__(
        self,
        design: AmplifierDesign | None = None,
        channels: ChannelPlan | None = None,
        unit: int | Sequence[int] | None = None,
    ) -> None:
        self.design = design or AmplifierDesign()
        self.channels = channels or ChannelPlan()
        self.design.check_channels(self.channels)
        rng = None if unit is None else np.random.default_rng(unit)
        self.hardware, traits = manufacture(self.design, rng)
        self.traits = traits[0]
        self.optics, self.registers = factory.build(self.design, self.channels, self.hardware, self.traits)

    def steady_state(
        self, operation: Operation | None = None, faults: Mapping[str, float] | None = None
    ) -> SteadyState:
        """Solve one operating point.

        Parameters
        ----------
        operation : Operation, optional
            The settings, the input and the temperature. Left out, the defaults.
        faults : dict, optional
            [dB] Each fault's severity by its name, such as `{"pump1": 1.0}`.
        """
        operation = operation or Operation()
        faults = faults or {}
        for fault in faults:
            one_of("fault", fault, ("normal", *self.design.faults))
        steps, input_mw = self.conditions(operation, severity_row(faults)[None])
        response = loop.settle(self.optics, steps, input_mw)

        shares = self.channels.shares(operation.dark_channels)
        if not shares.any():  # with no light, report what a full load of faint channels would see
            shares = self.channels.shares()
        is_lit = shares > 0
        gain = response.gain[0]
        gain_db = to_db(gain)
        noise_figure_db = to_db((response.ase_photons[0] + 1) / gain)
        output_mw = max(response.truth["power_mw"][0, controller.PD4], _NO_LIGHT_MW)
        readings = dict(zip(FEATURE_NAMES, self.read(response)[0].tolist(), strict=True))
        return SteadyState(
            readings={name: readings[name] for name in self.design.features},
            alarms=tuple(alarm for alarm in controller.ALARMS if response.report[alarm][0]),
            true_gain_db=float(to_db(np.average(gain, weights=shares))),
            true_output_dbm=float(to_db(output_mw)),
            noise_figure_db=float(noise_figure_db[is_lit].max()),
            flatness_db=float(np.ptp(gain_db[is_lit])),
            frequency_thz=self.channels.frequencies_thz(),
            channel_gain_db=gain_db,
            channel_noise_figure_db=noise_figure_db,
        )

    def conditions(self, operation: Operation, severity_db: Array) -> tuple[Array, Array]:
        """Return the steps and the channel powers [mW] that `loop.settle` takes, for one operating point.

        Parameters
        ----------
        operation : Operation
            It holds at every step.
        severity_db : array
            [dB] (steps, faults), as for `steps`.
        """
        operation.check(self.design)
        steps = self.steps(controller.settings_for(operation), severity_db, operation.temperature_c)
        input_mw = from_db(operation.input_dbm) * self.channels.shares(operation.dark_channels)
        return steps, np.tile(input_mw, (len(steps), 1))

    def steps(self, settings: Array, severity_db: Array, case_c: Array | float) -> Array:
        """Return what holds at each time step, for `loop.settle`.

        Parameters
        ----------
        settings : array
            Records from `controller.settings_for`: one for all steps, or one for each.
        severity_db : array
            [dB] (steps, faults). The columns are the faults in `WEARING`, or only those in `COMPONENTS`.
        case_c : float or array
            [°C] The case's temperature, for all steps or for each.
        """
        steps = np.zeros(len(severity_db), STEP)
        steps["settings"] = settings
        steps["registers"] = self.registers
        steps["hardware"] = degrade(self.hardware, severity_db)
        steps["case_c"] = case_c
        steps["coil_c"] = factory.coil_temperature_c(self.design, self.traits, case_c)
        return steps

    def usual_currents_ma(self) -> Array:
        """Return the healthy pumps' currents [mA] at the default operating point, or the nearest that is allowed."""
        default = Operation()
        design = self.design
        usual = Operation(
            gain_db=float(np.clip(default.gain_db, design.gain_min_db, design.gain_max_db)),
            input_dbm=float(np.clip(default.input_dbm, design.input_min_dbm, design.input_max_dbm)),
        )
        steps, input_mw = self.conditions(usual, severity_row({})[None])
        steps["registers"]["los_threshold_dbm"] = -np.inf  # the weakest input may lie right on it
        return loop.settle(self.optics, steps, input_mw).truth["pump_ma"][0]

    def output_ase(self, response: loop.Response) -> tuple[Array, Array]:
        """Return frequencies [THz], and the ASE's density [mW/THz] at the output at each of them.

        `response` must be the latest that was solved on this amplifier. The result is that of its last step.
        """
        channel_thz = self.channels.frequencies_thz()
        coil = self.optics.second.coil
        bins = slice(len(channel_thz), -1)  # the beams between the channels and the pump
        bin_thz = coil.photon_mj[bins] / photon_mj(1.0)
        passive4_db = response.steps["hardware"]["passive_db"][-1, 3]
        bin_photons = from_db(-passive4_db) * coil.forward[-1, bins] / coil.bandwidth_hz[bins]

        # At the channels the density is known exactly, and a bin that holds a channel would only blur it.
        to_nearest_channel_thz = np.abs(bin_thz[:, None] - channel_thz).min(axis=1)
        is_apart = to_nearest_channel_thz > np.diff(bin_thz).min() / 2
        frequency_thz = np.append(channel_thz, bin_thz[is_apart])
        photons = np.append(response.ase_photons[-1], bin_photons[is_apart])
        density_mw_per_thz = 1e12 * photons * photon_mj(frequency_thz)
        order = np.argsort(frequency_thz)
        return frequency_thz[order], density_mw_per_thz[order]

    def read(self, response: loop.Response, rng: np.random.Generator | None = None) -> Array:
        """Return a response's telemetry, as (steps, `FEATURE_NAMES`). With `rng` it is noisy and rounded."""
        return read_sensors(response, self.traits, rng)
