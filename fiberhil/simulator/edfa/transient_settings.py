"""The tables of a scenario that matter within milliseconds: the event, the electronics and our controller's gains."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config, Number, at_most, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import AMPLIFIER_FAULTS, COMPONENTS
from fiberhil.simulator.edfa.hardware import MAX_SEVERITY_DB

MAX_DURATION_MS = 60_000
_WIDEST_KHZ = 1e6  # stands for no limit of bandwidth, since its lag is far under any time step
Duration = Annotated[float, within(0.1, MAX_DURATION_MS)]
Edge = Annotated[float, within(0, 10_000)]
_Channels = Annotated[tuple[int, ...], Field(min_length=1)]
Bandwidth = Annotated[float, within(0.1, _WIDEST_KHZ)]


class Transient(Config):
    """What happens at `at_us`: channels, counted from 1, are dropped or added, the input steps, or a part fails."""

    drop: tuple[int, ...] = ()
    add: tuple[int, ...] = ()
    input_step_db: Annotated[float, within(-60, 60)] = 0.0  # of every channel
    # A cooler is not among these, since a chip takes seconds to warm.
    fault: Annotated[str, named("fault", COMPONENTS)] | None = None
    severity_db: Number = 1.0
    at_us: Annotated[float, within(0, 1e3 * MAX_DURATION_MS)] = 0.0
    edge_us: Edge = 100.0
    duration_ms: Duration = 2.0  # from the event on

    @model_validator(mode="after")
    def _something_changes(self) -> Self:
        if not (self.drop or self.add or self.input_step_db or self.fault):
            raise InputError("name channels to drop or to add, an input_step_db or a fault")
        if set(self.drop) & set(self.add):
            raise InputError("a channel is both dropped and added")
        if self.fault:
            lowest_db = AMPLIFIER_FAULTS[self.fault].lowest_severity_db
            in_range("severity_db", self.severity_db, lowest_db, MAX_SEVERITY_DB)
        return self

    @property
    def end_us(self) -> float:
        return self.at_us + 1e3 * self.duration_ms


class Electronics(Config):
    """What lies between a controller and the light.

    The detectors' noise and step are from measured units. The other defaults are assumed.
    """

    period_us: Annotated[float, within(0.5, 100_000)] = 10.0
    # From a reading until the controller's answer to it reaches the drivers.
    delay_us: Annotated[float, within(0, 100_000)] = 2.0
    driver_bandwidth_khz: Bandwidth = 200.0
    detector_bandwidth_khz: Bandwidth = 300.0
    voa_response_us: Annotated[float, within(0, 1e6)] = 500.0
    detector_noise_db: Annotated[float, within(0, 1)] = 0.0065
    dark_noise_mw: Annotated[float, within(0, 1e-2)] = 3e-7
    detector_step_db: Annotated[float, within(0, 1)] = 0.01
    current_step_ma: Annotated[float, within(0, 50)] = 0.02
    voa_step_db: Annotated[float, within(0, 1)] = 0.01
    # The solver's step while anything moves fast. Otherwise it takes 16 times as much.
    time_step_us: Annotated[float, within(0.05, 2)] = 1.0

    def without_noise(self) -> Self:
        """Return the same with no noise, and with converters that do not round."""
        return self.updated(
            detector_noise_db=0, dark_noise_mw=0, detector_step_db=0, current_step_ma=0, voa_step_db=0
        )

    @classmethod
    def ideal(cls) -> Self:
        """Return electronics so fast and clean that only the erbium and the control law shape a transient."""
        fast = cls(
            period_us=2,
            delay_us=0,
            driver_bandwidth_khz=_WIDEST_KHZ,
            detector_bandwidth_khz=_WIDEST_KHZ,
            voa_response_us=0,
        )
        return fast.without_noise()


class ControllerGains(Config):
    """The gains of our own controller. Those left out are chosen to suit the pumps and the electronics."""

    proportional_ma_per_db: Annotated[float, within(0, 10_000)] | None = None
    integral_us: Annotated[float, within(1, 1e9)] | None = None
    feed_forward_ma_per_mw: Annotated[float, within(0, 100)] | None = None  # of the output that is wanted
    voa_loop_us: Annotated[float, within(1, 1e9)] | None = None


class Battery(Config):
    """Drops and adds at several gains. Left out, the gains are the lowest, the middle and the highest."""

    gain_db: Annotated[tuple[Number, ...], Field(min_length=1), at_most(50)] | None = None
    # The output with every channel lit. Left out, it is 3 dB under the amplifier's limit.
    output_dbm: Annotated[float, within(-10, 30)] | None = None
    # For each drop and add, the channels that stay lit. Left out, half of them, and then a tenth.
    survivors: Annotated[tuple[_Channels, ...], Field(min_length=1), at_most(50)] | None = None
    at_us: Annotated[float, within(0, 1e3 * MAX_DURATION_MS)] = (
        1000.0  # lets the controller come to rest first
    )
    edge_us: Edge = 100.0
    duration_ms: Duration = 4.0


class Specification(Config):
    """What a controller must meet to pass. The defaults are our assumptions."""

    overshoot_db: Annotated[float, within(0, 100)] = 1.5
    undershoot_db: Annotated[float, within(-100, 0)] = -1.5
    settling_us: Annotated[float, within(0, 1e3 * MAX_DURATION_MS)] | None = None  # left out, within the run
    offset_db: Annotated[float, within(0, 100)] = 0.5  # either way, as is the next
    gain_error_db: Annotated[float, within(0, 100)] = 1.0
    settling_band_db: Annotated[float, within(0.01, 10)] = 0.1
