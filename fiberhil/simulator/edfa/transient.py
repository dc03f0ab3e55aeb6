"""Gain transients: run a controller against the plant through an event, and keep what happened."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fiberhil.core.errors import ControllerError, InputError
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array, to_db
from fiberhil.core.user_code import one_line
from fiberhil.simulator.edfa import dynamics
from fiberhil.simulator.edfa.amplifier import Amplifier
from fiberhil.simulator.edfa.firmware import OwnController
from fiberhil.simulator.edfa.operation import Operation
from fiberhil.simulator.edfa.plant import COMMANDS, AmplifierPlant, Extremes, Readings
from fiberhil.simulator.edfa.transient_settings import ControllerGains, Electronics, Transient

Controller = Callable[[Readings], Mapping[str, Any] | None]
_SHOWN_BEFORE_US = (
    100.0  # `simulate` delays an event at time 0 by this much, so that its plot shows the rest before
)
# The plant's readings after the time, by the names that telemetry has for them.
_RECORDED = (
    "pd1_dbm",
    "pd2_dbm",
    "pd3_dbm",
    "pd4_dbm",
    "pump1_current_ma",
    "pump2_current_ma",
    "voa_set_db",
    "pump1_backfacet_mw",
    "pump2_backfacet_mw",
    "gain_set_db",
)


@dataclass(frozen=True)
class TransientResult:
    """The course of a transient, with a row for each control period.

    Attributes
    ----------
    record : Telemetry
        What the controller read and commanded. Its `truth` holds the input, and each channel's gain.
    time_ms : array
        [ms] The time since the event began.
    channel_gain_db : array
        [dB] (periods, channels), the true gains.
    surviving : array
        Whether each channel is lit both before the event and after it.
    extremes : Extremes
        Each channel's initial, highest and lowest gain, between readings too.
    """

    record: Telemetry
    time_ms: Array
    channel_gain_db: Array
    surviving: Array
    extremes: Extremes

    @property
    def pump_current_ma(self) -> Array:
        """The commanded currents, (periods, 2)."""
        return np.column_stack([self.record["pump1_current_ma"], self.record["pump2_current_ma"]])

    @property
    def excursion_db(self) -> Array:
        """The gain of each surviving channel, less its gain as the event began."""
        return (self.channel_gain_db - self.extremes.initial_db)[:, self.surviving]


def periods_until(end_us: float, period_us: float) -> int:
    """Return how many periods it takes to get there. A rounding error does not add one."""
    return math.ceil(end_us / period_us - 1e-6)


def drive(plant: AmplifierPlant, controller: Controller, end_us: float) -> None:
    """Give the controller each period's readings, and the plant its answer.

    Parameters
    ----------
    plant : AmplifierPlant
        A plant that has not been stepped yet.
    controller : callable
        Takes the `Readings`, and returns a dict with any of `COMMANDS`, or None to hold them all.
    end_us : float
        [µs] How long to run.

    Raises
    ------
    ControllerError
        If the controller fails, or answers with something that is not a command. The plant keeps the run so far.
    """
    now = plant.readings
    for _ in range(periods_until(end_us, plant.electronics.period_us)):
        try:
            command = controller(now)
        except ControllerError as error:
            raise ControllerError(f"at {time_of(now)}, {error}") from None
        except (Exception, SystemExit) as error:
            if error.__traceback__ and not error.__traceback__.tb_next:  # none of its code ran
                raise ControllerError(
                    f"the controller must take the readings as its one argument: {error}"
                ) from None
            raise ControllerError(f"at {time_of(now)}, the controller raised {one_line(error)}") from error
        try:
            now = plant.step(**({} if command is None else command))
        except (InputError, TypeError) as error:
            raise ControllerError(f"at {time_of(now)}, {_what_is_wrong(command, error)}") from None


def time_of(now: Readings) -> str:
    """Return the time of these readings, as an error gives it."""
    return f"{1e6 * now.time_s:,.10g} µs"


def _what_is_wrong(command: object, error: Exception) -> str:
    if not isinstance(command, Mapping):
        return f"the controller returned a {type(command).__name__}; it must return a dict with any of {', '.join(COMMANDS)}"
    for key in command:
        if key not in COMMANDS:
            return f"the controller sent {key!r:.40}, which is none of {', '.join(COMMANDS)}"
    return f"the controller's {error}"


def course_of(plant: AmplifierPlant, event: Transient) -> TransientResult:
    """Return what has happened so far in a plant that was made with `keep_rows`. Times count from `event`."""
    rows = plant.rows()
    time_s = rows[:, dynamics.TIME]
    gain_db = rows[:, dynamics.TRUE_GAINS :]
    gain_set_db = np.full(len(rows), plant.operation.gain_db)
    values = np.column_stack([rows[:, dynamics.DETECTORS : dynamics.TRUE_INPUT], gain_set_db])
    since_event_s = (time_s - event.at_us / 1e6).round(12)
    truth = {"since_event_s": since_event_s, "true_input_dbm": to_db(rows[:, dynamics.TRUE_INPUT])}
    for index in range(gain_db.shape[1]):
        truth[f"channel{index + 1}_gain_db"] = gain_db[:, index]
    return TransientResult(
        record=Telemetry(time_s, values, _RECORDED, "simulated", truth),
        time_ms=1e3 * since_event_s,
        channel_gain_db=gain_db,
        surviving=plant.surviving,
        extremes=plant.extremes(),
    )


def simulate_transient(
    amplifier: Amplifier,
    operation: Operation,
    event: Transient,
    faults: Mapping[str, float] | None = None,
    electronics: Electronics | None = None,
    gains: ControllerGains | None = None,
) -> TransientResult:
    """Follow the amplifier through an event under our own controller, without noise.

    Parameters
    ----------
    amplifier, operation : Amplifier, Operation
        The unit, and the operating point at which it starts, at rest.
    event : Transient
        What happens, and how long the run lasts.
    faults : dict, optional
        [dB] The severity, by name, of each fault that is there from the start.
    electronics : Electronics, optional
        Left out, they are ideal.
    gains : ControllerGains, optional
        Left out, they are chosen to suit the pumps and the electronics.
    """
    electronics = electronics.without_noise() if electronics else Electronics.ideal()
    if event.at_us == 0:
        lead_us = periods_until(_SHOWN_BEFORE_US, electronics.period_us) * electronics.period_us
        event = event.updated(at_us=lead_us)
    plant = AmplifierPlant(amplifier, operation, event, electronics, faults, keep_rows=True)
    drive(plant, OwnController(amplifier, operation, electronics, gains or ControllerGains()), event.end_us)
    return course_of(plant, event)
