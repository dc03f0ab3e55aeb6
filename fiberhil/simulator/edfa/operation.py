"""An operating point: the controller's settings, the light that comes in, and the surroundings."""

import math
from typing import Annotated, Self

from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config, Number, named, within
from fiberhil.core.errors import InputError
from fiberhil.simulator.edfa.design import AmplifierDesign

MODES = ("gain", "power", "manual", "off")
MAX_TILT_DB = 3.0
MAX_VOA_DB = 35.0


class Operation(Config):
    """How the amplifier is run. Gain, input and currents are checked against a design by `check`."""

    mode: Annotated[str, named("mode", MODES)] = "gain"
    gain_db: Number = 25.0
    tilt_db: Annotated[float, within(-MAX_TILT_DB, MAX_TILT_DB)] = 0.0
    output_dbm: Number | None = None
    # A current or a VOA loss that is given takes that part out of the controller's hands.
    pump1_current_ma: Annotated[float, within(0, 4000)] | None = None
    pump2_current_ma: Annotated[float, within(0, 4000)] | None = None
    voa_db: Annotated[float, within(0, MAX_VOA_DB)] | None = None
    input_dbm: Number = -10.0  # of all channels together, before any goes dark
    dark_channels: tuple[int, ...] = ()  # counted from 1
    temperature_c: Annotated[float, within(-20, 80)] = 25.0  # of the case

    @model_validator(mode="after")
    def _mode_has_its_set_point(self) -> Self:
        if self.mode == "power" and self.output_dbm is None:
            raise InputError("mode 'power' needs output_dbm")
        if self.mode == "manual" and self.pump1_current_ma is None:
            raise InputError("mode 'manual' needs pump1_current_ma")
        if self.output_dbm is not None and self.mode != "power":
            raise InputError('output_dbm needs mode = "power"')
        return self

    def check(self, design: AmplifierDesign) -> None:
        """Refuse what this design cannot be set to. A weak input is allowed: it is a loss of signal."""
        in_range("gain_db", self.gain_db, design.gain_min_db, design.gain_max_db)
        if design.is_single_stage and (self.tilt_db or self.voa_db or self.pump2_current_ma):
            raise InputError("a single stage has no tilt_db, voa_db or pump2_current_ma")
        in_range("input_dbm", self.input_dbm, -math.inf, design.input_max_dbm)
        if self.mode == "manual" and self.pump2_current_ma is None and not design.is_single_stage:
            raise InputError("mode 'manual' needs pump2_current_ma")
        if self.output_dbm is not None:
            in_range("output_dbm", self.output_dbm, -10, design.output_limit_dbm)
        in_range("pump1_current_ma", self.pump1_current_ma or 0, 0, design.pump1.limit_ma)
        in_range("pump2_current_ma", self.pump2_current_ma or 0, 0, design.pump2.limit_ma)
