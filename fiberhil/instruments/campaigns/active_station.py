"""Drive and poll an amplifier, point by point, within the bench's limits."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, SafetyError, about
from fiberhil.datasets.contents import Description
from fiberhil.instruments import safety
from fiberhil.instruments.campaigns import breaches, rehearsal
from fiberhil.instruments.campaigns.amplifier_base import ActiveCampaign
from fiberhil.instruments.campaigns.base import Durations, Entry
from fiberhil.instruments.campaigns.emulation import CommandEmulator, Emulator, RegisterEmulator
from fiberhil.instruments.campaigns.light_path import LightPath
from fiberhil.instruments.campaigns.passive_station import PassiveStation, Poll
from fiberhil.instruments.campaigns.points import Faults, Point, Setting, distinct_cases
from fiberhil.instruments.campaigns.set_points import check_set_points, send_set_point
from fiberhil.instruments.drivers.roles import PUMPING_MA, Attenuator
from fiberhil.instruments.rig import Rig, register_values

# The alarms that a sound amplifier may raise while its pumps are off, and while it moves to a new point.
_ALARMS_WHILE_OFF = {"los", "gain"}
_ALARMS_WHILE_SETTLING = {"los", "gain", "pump"}
_MIN_WATCH_INTERVAL_S = 1  # between checks of the limits while it settles, however short `poll_s` is


class ActiveStation(PassiveStation):
    """Sets the operating point, imitates the faults, and ends the run if any limit is exceeded."""

    changes_instruments = True
    campaign: ActiveCampaign
    points: Sequence[Point]

    # Checking that the campaign can run. None of this changes an instrument.

    def __init__(self, campaign: ActiveCampaign, rig: Rig, allow_register_writes: bool) -> None:
        super().__init__(campaign, rig, points=())
        self._require_drivable()
        self.attenuator = rig.need(Attenuator, "setting the input power")
        light = rig.bench.light
        limits = rig.bench.limits
        if light.source_dbm is None or limits.max_output_dbm is None or limits.max_current_ma is None:
            raise InputError(
                "the bench file must give light.source_dbm, limits.max_output_dbm and limits.max_current_ma"
            )
        self._require_watchable()

        self.emulator = self._choose_emulator(allow_register_writes)
        self.emulation_method = self.emulator.method
        self.light_path = LightPath(
            source_dbm=light.source_dbm,
            attenuator=self.attenuator,
            edfa=self.edfa,
            emulator=self.emulator,
            max_input_dbm=limits.max_input_dbm,
            max_output_dbm=limits.max_output_dbm,
        )
        faults, self._faults_left_out = self._choose_faults()
        self.points = campaign.points(faults)
        self._cases = distinct_cases(self.points)
        self._settings = list(dict.fromkeys(case.setting for case in self._cases))
        self._check_plan()

        self._is_rehearsed = False
        self._present_setting: Setting | None = None  # None until the pumps have been switched on
        self._present_faults: Faults = {}

    def _require_drivable(self) -> None:
        if self.edfa.read_only:
            raise InputError(
                f"{self.edfa.identity} {self.edfa.read_only}: it serves `log`, `monitor` and `bench check`"
            )
        safety.require_restored(self.rig, even_if_poked=True)
        rehearsal.require_restorable(self.edfa)

    def _require_watchable(self) -> None:
        """A limit is of use only if something reports the value that it limits."""
        features = self.reader.features
        if not self.meter and "pd4_dbm" not in features:
            raise InputError(
                f"{self.edfa.identity} does not report its output, so its limit needs a power meter on the bench"
            )
        if "pump1_current_ma" not in features and "pump2_current_ma" not in features:
            self.notes.append("The unit reports no pump current, so max_current_ma cannot be watched")

    def _choose_emulator(self, allow_register_writes: bool) -> Emulator:
        emulation = self.campaign.emulation
        if self.register_map and self.register_map.faults and emulation != "commands":
            return RegisterEmulator(self.edfa, self.register_map, allow_register_writes)
        if emulation == "registers":
            raise InputError(
                f'emulation = "registers" needs a register_map with faults for {self.edfa.identity}'
            )
        return CommandEmulator(self.edfa)

    def _choose_faults(self) -> tuple[list[str], list[str]]:
        """Return the campaign's faults that can be emulated, and those that must be left out."""
        wanted = list(dict.fromkeys(self.campaign.wanted_faults()))
        possible = [fault for fault in wanted if fault == "normal" or fault in self.emulator.possible]
        left_out = [fault for fault in wanted if fault not in possible]
        if not possible:
            raise InputError(
                f"{self.edfa.identity} cannot emulate {', '.join(wanted)} by {self.emulation_method}"
            )
        if wanted != ["normal"]:
            note = f"Faults are emulated by {self.emulation_method}"
            if left_out:
                note += f"; left out: {', '.join(left_out)}"
            self.notes.append(note)
        return possible, left_out

    def _check_plan(self) -> None:
        self.emulator.prepare([case.faults for case in self._cases])
        self._check_registers()
        self.attenuator.attenuation_db()  # this raises if a front-panel mode would falsify the attenuation
        self._check_wavelength_ranges()
        for case in self._cases:
            self.light_path.check_case(case)
        for name in check_set_points(self.edfa, self.register_map, self._settings):
            self.notes.append(
                f"The unit cannot be asked for its range of {name}, so the run tries that first"
            )
        self.light_path.check_weakest_input(self._cases, self.campaign.expected_alarms)

    def _check_registers(self) -> None:
        """A fault that somebody has left written would be labelled normal, and then restored as the original."""
        if not self.register_map:
            return
        values = register_values(self.edfa, self.register_map)
        if reason := self.register_map.why_unhealthy(values):
            raise SafetyError(reason)
        unverified = []
        for name, value in values.items():
            if self.register_map.registers[name].healthy is None:
                unverified.append(f"{name} = {value:g}")
        if unverified:
            self.notes.append(
                "The register map gives no `healthy` value for these, so they count as sound: "
                + ", ".join(unverified)
            )

    def _check_wavelength_ranges(self) -> None:
        light_nm = self.rig.bench.light.wavelength_nm
        for instrument in (self.attenuator, self.meter):
            if instrument:
                with about(instrument.identity):
                    in_range("light.wavelength_nm", light_nm, *instrument.wavelength_range_nm)

    def check_present_readings(self) -> None:
        poll = self._poll()
        # The campaign switches the pumps off first, so of their present state only the temperatures matter.
        temperatures = {name: value for name, value in poll.values.items() if name.endswith("_c")}
        lasting = Poll(temperatures, poll.alarms - _ALARMS_WHILE_SETTLING, meter_dbm=math.nan)
        self._check_limits(faults={}, poll=lasting)
        if self.attenuator.is_open():
            expected_dbm = self.light_path.present_input_dbm()
            breaches.check_input(poll.values, expected_dbm, suspected_loss_db=self.campaign.suspected_loss_db)
        if self.emulation_method == "commands" and any("voa" in case.faults for case in self._cases):
            self.notes.append("The unit cannot be asked how far its VOA goes, so that is not checked")

    # Describing the campaign.

    def describe(self, origin: str, recipe: dict[str, Any]) -> Description:
        recipe = recipe | {"faults_left_out": self._faults_left_out, "register_map": None}
        if self.register_map and self.emulation_method == "registers":
            only_for_reading = {"telemetry", "ranges", "words_per_read"}
            recipe["register_map"] = self.register_map.model_dump(mode="json", exclude=only_for_reading)
        timeline = [point for point in self.points if not math.isnan(point.timeline_h)]
        if timeline:
            # The campaign names its scenarios only by their files, which may be edited before it resumes.
            played = [[*point.setting, point.faults, float(point.timeline_h)] for point in timeline]
            recipe["scenarios_sha256"] = hashlib.sha256(json.dumps(played).encode()).hexdigest()
        return super().describe(origin, recipe)

    def durations_s(self) -> Durations:
        durations = super().durations_s()
        # A point with reference polls settles twice. Settling overlaps the wait for the first poll.
        settling_count = len(self.points) + sum(1 for point in self.points if point.reference_polls)
        each_settling_s = max(self.campaign.settle_s - self.campaign.poll_s, 0)
        return durations._replace(waiting_s=durations.waiting_s + settling_count * each_settling_s)

    # Running it.

    def read_registers(self) -> Mapping[int, int]:
        return self.emulator.originals()

    def begin(self) -> None:
        safety.switch_off(self.edfa)
        self._present_setting = None
        self._present_faults = {}
        self.emulator.forget()
        self.attenuator.set_wavelength(self.rig.bench.light.wavelength_nm)
        if self.meter:
            self.meter.set_wavelength(self.rig.bench.light.wavelength_nm)
        if not self._is_rehearsed:
            self.attenuator.set_open(False)
            self.rehearse()
            self._is_rehearsed = True

    def rehearse(self) -> None:
        """With the pumps off and the shutter closed, try all that will be needed once they are on."""
        rehearsal.rehearse(self.edfa, self.emulator, self._settings, [case.faults for case in self._cases])

    def take(self, point: Point) -> Entry:
        if not point.reference_polls:
            return self._measure(point)
        reference = self._measure(point._replace(faults={}, polls=point.reference_polls))
        return self._measure(point) | {"reference": reference["values"]}

    def _measure(self, point: Point) -> Entry:
        if self._present_setting is None:
            self._switch_on(point)
        if self._must_move_to(point):
            self._move_to(point.setting)
        if self.emulator.needs_healthy_reading(point.faults):
            self._settle(faults={})
        self._apply_faults(point)
        self._settle(point.faults)
        entry = super().take(point)
        self._check_still_on(self._last_poll(entry))
        self.emulator.verify()
        self._check_wavelength(self.attenuator)
        return entry

    def _switch_on(self, point: Point) -> None:
        """Before switching the pumps on, check that the input is what the plan assumes."""
        self._set_healthy_input(point.setting)
        self.attenuator.set_open(True)
        self.rig.clock.sleep(self.campaign.settle_s)
        self._check(point.without_faults(), self._poll().ignoring(_ALARMS_WHILE_OFF))
        self._move_to(point.setting)
        self.edfa.set_on(True)

    def _must_move_to(self, point: Point) -> bool:
        if point.setting != self._present_setting:
            return True
        # Emulation by commands leaves the control loop open, and only setting the mode again closes it.
        return self.emulation_method == "commands" and set(point.faults) != set(self._present_faults)

    def _move_to(self, setting: Setting) -> None:
        """Go to an operating point, with no fault.

        If the input falls, it goes first, and otherwise last. So the output on the way never exceeds that at both ends.
        """
        self.emulator.clear()
        if setting.input_dbm < self.light_path.present_input_dbm():
            self._set_healthy_input(setting)
            send_set_point(self.edfa, setting)
        else:
            send_set_point(self.edfa, setting)
            self._set_healthy_input(setting)
        if setting.tilt_db is not None and "tilt" in self.edfa.abilities:
            self.edfa.set_tilt(setting.tilt_db)
        self._present_setting = setting
        self._present_faults = {}

    def _set_healthy_input(self, setting: Setting) -> None:
        self.attenuator.set_attenuation(self.light_path.attenuation_db(setting, faults={}))

    def _apply_faults(self, point: Point) -> None:
        wanted_db = self.light_path.attenuation_db(point.setting, point.faults)
        present_db = self.light_path.attenuation_db(point.setting, self._present_faults)
        if wanted_db != present_db:
            self.attenuator.set_attenuation(wanted_db)
        self._present_faults = point.faults
        self.emulator.apply(point.faults)

    def _settle(self, faults: Faults) -> None:
        """Wait for `settle_s`, and watch the limits meanwhile."""
        clock = self.rig.clock
        end_s = clock.now_s() + self.campaign.settle_s
        while True:
            next_watch_s = clock.now_s() + max(self.campaign.poll_s, _MIN_WATCH_INTERVAL_S)
            if self.rig.noted("is_settled", next_watch_s >= end_s):
                break
            clock.sleep_until(next_watch_s)
            self._watch(faults)
        clock.sleep_until(end_s)

    # Watching the limits.

    def _watch(self, faults: Faults) -> None:
        """Check the limits between the polls that are recorded."""
        self._check_limits(faults, self._poll().ignoring(_ALARMS_WHILE_SETTLING))

    def _check(self, point: Point, poll: Poll) -> None:
        breaches.check_input(
            poll.values,
            planned_dbm=self.light_path.input_dbm(point.setting, point.faults),
            detector_error_db=point.faults.get("pd1", 0.0),
            suspected_loss_db=self.campaign.suspected_loss_db,
        )
        self._check_limits(point.faults, poll)

    def _check_limits(self, faults: Faults, poll: Poll) -> None:
        unseen_db = self.emulator.unseen_output_db(faults)
        breaches.check_readings(self.rig.bench.limits, poll.values, unseen_db, poll.meter_dbm)
        breaches.check_alarms(poll.alarms, self.campaign.expected_alarms)

    def _check_still_on(self, poll: Poll) -> None:
        """Not every unit raises an alarm when an interlock stops it, and its dark readings would get a label."""
        if poll.values.get("pump1_current_ma", 0) > PUMPING_MA or "los" in poll.alarms:
            return
        if not self.edfa.is_on():
            raise SafetyError(f"the pumps of {self.edfa.identity} have gone off; check its interlock")
