"""The powers that a plan implies along the bench, and their checks against its limits."""

from collections.abc import Sequence
from dataclasses import dataclass

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError
from fiberhil.instruments.campaigns.emulation import Emulator
from fiberhil.instruments.campaigns.points import Case, Faults, Setting
from fiberhil.instruments.drivers.roles import Attenuator, Edfa


@dataclass(frozen=True)
class LightPath:
    """The way from the source through the attenuator and the amplifier, with the limits on its power."""

    source_dbm: float  # at the amplifier's input, with the attenuator at 0 dB
    attenuator: Attenuator
    edfa: Edfa
    emulator: Emulator
    max_input_dbm: float
    max_output_dbm: float

    def attenuation_db(self, setting: Setting, faults: Faults) -> float:
        """Return what the attenuator must be set to."""
        return self.source_dbm - setting.input_dbm + self.emulator.attenuation_db(faults)

    def input_dbm(self, setting: Setting, faults: Faults) -> float:
        """Return the power that reaches the amplifier, after any fault that the attenuator emulates."""
        return setting.input_dbm - self.emulator.attenuation_db(faults)

    def present_input_dbm(self) -> float:
        """Ask the attenuator what reaches the amplifier now, if the shutter is open."""
        return self.source_dbm - self.attenuator.attenuation_db()

    def check_case(self, case: Case) -> None:
        """Raise if a case cannot be set, or would exceed a limit."""
        self._check_abilities(case.setting)
        self._check_input(case)
        self._check_output(case)

    def _check_abilities(self, setting: Setting) -> None:
        if setting.mode not in self.edfa.abilities:
            raise InputError(f"{self.edfa.identity} has no {setting.mode} control")
        if setting.tilt_db and "tilt" not in self.edfa.abilities:
            raise InputError(f"{self.edfa.identity} has no tilt control")

    def _check_input(self, case: Case) -> None:
        max_attenuation_db = self.attenuator.max_attenuation_db
        lowest_dbm = self.source_dbm - max_attenuation_db + self.emulator.attenuation_db(case.faults)
        highest_dbm = min(self.source_dbm, self.max_input_dbm)
        in_range("input_dbm", case.setting.input_dbm, lowest_dbm, highest_dbm)
        attenuation_db = self.attenuation_db(case.setting, case.faults)
        in_range("the attenuator's loss_db", attenuation_db, 0, max_attenuation_db)

    def _check_output(self, case: Case) -> None:
        output_dbm = self._highest_output_dbm(case)
        if output_dbm <= self.max_output_dbm:
            return
        setting = case.setting
        faults = "".join(f", {fault} at {severity_db:g} dB" for fault, severity_db in case.faults.items())
        raise InputError(
            f"{setting.mode} {setting.set_point:g} with input_dbm {setting.input_dbm:g}{faults} would give "
            f"{output_dbm:.1f} dBm, over max_output_dbm = {self.max_output_dbm:g}"
        )

    def _highest_output_dbm(self, case: Case) -> float:
        setting = case.setting
        if setting.mode == "gain":
            # A negative severity makes a detector read high. At the input, that asks for as much more output.
            raised_db = -sum(min(severity_db, 0) for severity_db in case.faults.values())
            reported_dbm = setting.set_point + setting.input_dbm + raised_db
            if self.edfa.output_limit_dbm is not None:
                reported_dbm = min(reported_dbm, self.edfa.output_limit_dbm)
        else:
            reported_dbm = setting.set_point
        return reported_dbm + self.emulator.unseen_output_db(case.faults)

    def check_weakest_input(self, cases: Sequence[Case], expected_alarms: Sequence[str]) -> None:
        """Raise if some case would set off the loss-of-signal alarm, and the campaign does not expect that."""
        threshold_dbm = self.edfa.los_threshold_dbm()
        if threshold_dbm is None or "los" in expected_alarms:
            return
        weakest_dbm = min(
            self.input_dbm(case.setting, case.faults) - case.faults.get("pd1", 0.0) for case in cases
        )
        if weakest_dbm < threshold_dbm:
            raise InputError(
                f"the input would read {weakest_dbm:.1f} dBm, and under {threshold_dbm:g} the unit raises the alarm los; "
                "if the campaign is meant to cause that, list it in expected_alarms"
            )
