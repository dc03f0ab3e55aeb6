"""`fiberhil.open_bench`"""

import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.examples import file_or_example
from fiberhil.core.files import PathLike, check_target
from fiberhil.core.outbox import Outbox
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.trace import Trace
from fiberhil.datasets.store import Dataset
from fiberhil.formats import hdf5
from fiberhil.formats.spectrum_csv import write_spectrum
from fiberhil.instruments import locks, safety
from fiberhil.instruments.by_hand import MappedAmplifier
from fiberhil.instruments.campaigns import load_campaign, runner
from fiberhil.instruments.campaigns.amplifier import SweepCampaign
from fiberhil.instruments.campaigns.base import Campaign, Entry, Station
from fiberhil.instruments.campaigns.journal import FILE_NAME, Journal
from fiberhil.instruments.campaigns.measuring import measure
from fiberhil.instruments.campaigns.otdr import OtdrCampaign, trace_of
from fiberhil.instruments.campaigns.twin import TwinCampaign, input_by_hand
from fiberhil.instruments.drivers.roles import Edfa
from fiberhil.instruments.guard import ignoring_stop_signals
from fiberhil.instruments.replay import RecordingStopped
from fiberhil.instruments.rig import Rig, TelemetryReader, opened
from fiberhil.instruments.survey import survey
from fiberhil.jobs.inputs import path_of
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.bench import Estimate, InstrumentState, Recording, RegisterState, Restoration


@contextmanager
def open_bench(
    bench: PathLike | None = None,
    *,
    roles: Collection[str] | None = None,
    allow_register_writes: bool = False,
    log: PathLike | None = None,
    progress: bool = True,
) -> Iterator["OpenBench"]:
    """Connect to a bench's instruments, and lock them. That alone changes nothing.

    Every measurement on the bench runs under the safety rules of a campaign. It is checked against the limits
    first, and is watched while it runs. It ends with the pumps off and every setting put back, even if this
    process is killed.

    Parameters
    ----------
    bench : path, optional
        A bench file. By default a virtual bench is started.
    roles : list of str, optional
        Connect only to these instruments, such as `["otdr", "switch"]`.
    allow_register_writes : bool
        Permit writing the registers of real hardware.
    log : path, optional
        Append every exchange to this file, as JSON lines.
    progress : bool
        Show progress and notes on standard error.

    Yields
    ------
    OpenBench

    Examples
    --------
    >>> with fiberhil.open_bench() as bench:
    ...     readings = [bench.measure(gain_db=gain_db, input_dbm=-15, polls=3) for gain_db in (20, 25)]
    >>> [round(telemetry["gain_db"].mean()) for telemetry in readings]
    [20, 25]
    """
    show = Progress(progress)
    bench_file = None if bench is None else file_or_example(path_of("bench", bench))
    log_file = None if log is None else path_of("log", log)
    with opened(bench_file, log_file, roles, show.say) as rig:
        yield OpenBench(rig, allow_register_writes, show)


def campaign_of(given: Campaign | PathLike) -> Campaign:
    """Return a campaign that is given as itself, as a file, or as the name of an example."""
    if isinstance(given, Campaign):
        return given
    return load_campaign(file_or_example(path_of("campaign", given)))


def finished(
    output: PathLike, campaign: Campaign | PathLike | None = None, overwrite: bool = False
) -> Recording:
    """Make the dataset of a stopped run from the points that it has. No instrument is needed.

    Parameters
    ----------
    output : str or Path
        The .h5 file that the run was to write.
    campaign : path, or the name of an example, optional
        Give it to apply changes that leave the points as they are, such as other `splits`.
    overwrite : bool
        Replace `output` if it exists.
    """
    path = path_of("output", output)
    check_target(path, hdf5.SUFFIXES, overwrite)
    chosen = None if campaign is None else campaign_of(campaign)
    outcome = runner.finish(chosen, path, overwrite)
    with Dataset(path) as dataset:
        return Recording(dataset, outcome)


class OpenBench:
    """A bench whose instruments are connected and locked. `open_bench` yields one."""

    def __init__(self, rig: Rig, allow_register_writes: bool, show: Progress) -> None:
        self._rig = rig
        self._allow_register_writes = (
            allow_register_writes or rig.replay is not None
        )  # a replay writes nothing
        self._show = show

    def __repr__(self) -> str:
        instruments = [f"{role}: {driver.identity}" for role, driver in self._rig.drivers.items()]
        return f"OpenBench({', '.join(instruments)})"

    def run(
        self,
        campaign: Campaign | PathLike,
        output: PathLike,
        *,
        finish: bool = False,
        overwrite: bool = False,
    ) -> Recording:
        """Run a campaign into a dataset. If it is stopped, the same call resumes.

        Parameters
        ----------
        campaign : path, or the name of an example
            What to measure.
        output : str or Path
            The .h5 file to write.
        finish : bool
            Measure no more, and make the dataset from the points taken so far.
        overwrite : bool
            Replace `output` if it exists, and set aside any earlier points that cannot be resumed.

        Returns
        -------
        Recording
            How the run went. Its `dataset` reads the new file.
        """
        if finish:
            return finished(output, campaign, overwrite)
        chosen = campaign_of(campaign)
        path = path_of("output", output)
        check_target(path, hdf5.SUFFIXES, overwrite)
        while True:
            try:
                return self._run(chosen, path, overwrite)
            except (
                RecordingStopped
            ) as stop:  # a replay has reached a place where its recording was interrupted
                assert self._rig.replay
                if not self._rig.replay.later_steps("run", _facts_of_run(chosen, path)):
                    raise
                self._show.say(f"Resuming as the log does, since {stop}")

    def _step(self, name: str, roles: Collection[str], **facts: object) -> Rig:
        """Mark the start of a step in the log, and return the part of the rig that it uses."""
        self._rig.begin_step(name, **facts)
        return self._rig.only(roles)

    def _run(self, chosen: Campaign, path: Path, overwrite: bool) -> Recording:
        rig = self._step("run", chosen.roles, **_facts_of_run(chosen, path))
        show = self._show
        station = runner.prepare(chosen, rig, self._allow_register_writes)
        for line in _estimate(station, rig).parts():
            show.say(str(line))
        with (
            self._reporting_pumps(rig),
            show.resumable(path, f", and {argument('finish')} ends here"),
            show.bar(chosen.campaign, len(station.points)) as advance,
            # While the pumps are on, nothing may wait for a terminal or a pipe.
            Outbox[Callable[[], None]](lambda write: write()) as terminal,
        ):
            outcome = runner.run(
                chosen,
                rig,
                station,
                path,
                force=overwrite,
                progress=lambda points: terminal.write(partial(advance, points)),
                notify=lambda message: terminal.write(partial(show.say, message)),
            )
        with Dataset(path) as dataset:
            return Recording(dataset, outcome, tuple(station.notes), _closing_lines(chosen, rig, station))

    def dry_run(self, campaign: Campaign | PathLike) -> Estimate:
        """Check a campaign against the bench and estimate its time, changing nothing.

        Parameters
        ----------
        campaign : path, or the name of an example
            What would be measured.
        """
        chosen = campaign_of(campaign)
        rig = self._step("dry run", chosen.roles, campaign=_digest(chosen))
        station = runner.prepare(chosen, rig, allow_register_writes=True)
        station.check_present_readings()
        return _estimate(station, rig)

    def measure(
        self,
        *,
        input_dbm: float | Sequence[float],
        gain_db: float | Sequence[float] = (),
        output_dbm: float | Sequence[float] = (),
        fault: str = "normal",
        severity_db: float = 1.0,
        polls: int = 40,
        **settings: Any,
    ) -> Telemetry:
        """Switch the amplifier on, poll it at one or more operating points, and switch it off.

        Parameters
        ----------
        input_dbm : float or list of float
            [dBm] The power at the amplifier's input.
        gain_db, output_dbm : float or list of float
            [dB, dBm] The gain or the output to hold. Give one of the two.
        fault : str
            A fault to emulate, such as "pump1".
        severity_db : float
            [dB] The size of that fault.
        polls : int
            The number of readings at each operating point.
        **settings
            Other keys of a sweep campaign, such as `settle_s` and `poll_s`.
        """
        campaign = SweepCampaign(
            input_dbm=_plain(input_dbm),
            gain_db=_plain(gain_db),
            output_dbm=_plain(output_dbm),
            severity_db=_plain(severity_db),
            faults=(fault,),
            window=polls,
            reference_every=0,
            **settings,
        )
        rig, entries = self._take(campaign)
        time_s = np.concatenate([entry["unix_time_s"] for entry in entries])
        values = np.concatenate([entry["values"] for entry in entries])
        features = TelemetryReader(rig.need(Edfa, "a measurement"), rig.register_map()).features
        origin = "simulated" if rig.virtual else "measured"
        return Telemetry(time_s, values, features, origin)

    def shoot(
        self,
        *,
        port: int | None = None,
        wavelength_nm: int = 1550,
        pulse_width_ns: int = 100,
        range_km: float = 20.0,
        averaging_s: int = 10,
        group_index: float = 1.4682,
    ) -> Trace:
        """Take one OTDR trace.

        Parameters
        ----------
        port : int, optional
            The port of the switch. By default the switch is not moved.
        wavelength_nm, pulse_width_ns : int
            [nm, ns] The OTDR must offer these.
        range_km : float
            [km] The OTDR's shortest range that covers this is used.
        averaging_s : int
            [s] How long the OTDR averages.
        group_index : float
            Of the fiber. The default is assumed for standard single-mode fiber at 1550 nm.
        """
        keys: dict[str, Any] = {
            "ports": () if port is None else (port,),
            "wavelength_nm": wavelength_nm,
            "pulse_width_ns": pulse_width_ns,
            "range_km": range_km,
            "averaging_s": averaging_s,
            "group_index": group_index,
        }
        _, entries = self._take(OtdrCampaign(**keys, reference_every=0))
        (only_entry,) = entries
        return trace_of(only_entry)

    def input_spectrum(
        self, output: PathLike, campaign: Campaign | PathLike = "twin-campaign", *, overwrite: bool = False
    ) -> None:
        """Take a twin campaign's input spectrum, on a bench that has no switch.

        First plug the amplifier's input cord into the analyzer. The pumps stay off.

        Parameters
        ----------
        output : str or Path
            The .csv file to write. Name it as `input_spectrum` in the twin campaign.
        campaign : path, or the name of an example
            That campaign. Its highest input and its analyzer settings are used.
        overwrite : bool
            Replace `output` if it exists.
        """
        path = path_of("output", output)
        check_target(path, [".csv"], overwrite)
        chosen = campaign_of(campaign)
        if not isinstance(chosen, TwinCampaign):
            raise InputError('an input spectrum is for a campaign = "twin"')
        rig = self._step("spectrum", chosen.roles)
        runner.check_rig(rig)
        measured = input_by_hand(chosen, rig)
        write_spectrum(path, measured.spectrum, measured.input_dbm, overwrite)

    def check(self) -> list[InstrumentState]:
        """Identify and read every instrument, changing nothing. For one that fails, give the likeliest cause."""
        rig = self._rig
        rig.begin_step("check")
        states = []
        for role, instrument in rig.bench.instruments.items():
            if role in rig.drivers or role in rig.failures:  # the others were not asked for
                found = survey(rig, role)
                states.append(
                    InstrumentState(role, instrument.driver, instrument.address, found.state, found.error)
                )
        return states

    def peek(self, register: str | int | None = None) -> list[RegisterState]:
        """Read registers of the amplifier, in their units.

        Parameters
        ----------
        register : str or int, optional
            The name or address of any word in the register map. By default, every writable register.
        """
        rig = self._step("peek", ["edfa"], register=register)
        return [RegisterState(**word._asdict()) for word in MappedAmplifier(rig).peek(register)]

    def poke(self, register: str | int, value: float) -> RegisterState:
        """Write one register. It keeps that value until `restore` puts its original back.

        Real hardware needs `allow_register_writes`. If the pumps are on, the bench's limits are checked before
        and after the write.

        Parameters
        ----------
        register : str or int
            Its name or address in the register map.
        value : float
            In the register's unit, and within its safe range.
        """
        rig = self._step("poke", ["edfa", "power_meter"], register=register)
        rig.raise_any_failure()
        word = MappedAmplifier(rig).poke(register, value, self._allow_register_writes)
        return RegisterState(**word._asdict())

    def restore(self, *, trust: str | None = None, discard: bool = False) -> Restoration:
        """After a power cut or a `poke`: switch the pumps off, and put back registers and settings.

        Parameters
        ----------
        trust : str, optional
            The login of another user, whose records may be used too.
        discard : bool
            Give up on each record that cannot be restored, so that campaigns can start again.
        """
        rig = self._rig
        if rig.replay:
            raise InputError("a replay has no instrument to restore")
        rig.begin_step("restore")
        with ignoring_stop_signals():
            outcomes = safety.restore(rig, trusted=trust)
        failed_roles = safety.failed_roles(outcomes)
        restored: dict[str, bool | None] = dict.fromkeys(rig.bench.instruments)  # None: nothing to restore
        for role in outcomes:
            restored[role] = role not in failed_roles
        problems = safety.problems(outcomes)
        discarded = {}
        if discard:
            discarded = {record.role: record.path for record in safety.discard(rig)}
        elif any(role in rig.drivers for role in failed_roles):  # it answers, so trying again may not help
            problems.append(f"To give up on a record that cannot be restored, add {argument('discard')}")
        no_record_is_left = all(role in discarded for role in failed_roles)
        is_ready = no_record_is_left and not safety.pumps_may_be_on(outcomes)
        return Restoration(restored, tuple(problems), discarded, is_ready)

    def _take(self, campaign: Campaign) -> tuple[Rig, list[Entry]]:
        """Run a small campaign with a temporary journal. Return the rig that it used, and its entries."""
        rig = self._step("measurement", campaign.roles, campaign=_digest(campaign))
        station = runner.prepare(campaign, rig, self._allow_register_writes)
        with (
            tempfile.TemporaryDirectory() as folder,
            self._reporting_pumps(rig),
            Outbox(self._show.say) as terminal,
        ):
            journal = Journal(Path(folder, FILE_NAME))
            measure(rig, station, journal, progress=lambda points: None, notify=terminal.write)
            return rig, list(journal.points())

    @contextmanager
    def _reporting_pumps(self, rig: Rig) -> Iterator[None]:
        """If the block is stopped or fails, tell the user whether the pumps are on."""
        try:
            yield
        except (KeyboardInterrupt, FiberhilError) as error:
            rig.clock.cancelled = False
            if not isinstance(error, InputError):  # bad input is refused before the pumps are switched
                self._say_whether_pumps_are_on(rig)
            raise

    def _say_whether_pumps_are_on(self, rig: Rig) -> None:
        edfa = rig.get(Edfa)
        if edfa is None or not edfa.answered or edfa.read_only or rig.replay:
            return
        with suppress(FiberhilError):
            state = "ON" if edfa.is_on() else "off"
            self._show.say(f"The pumps read back {state}.")


def _plain(values: float | Sequence[float]) -> Any:
    """Turn NumPy numbers and arrays into the Python numbers and lists that a campaign takes."""
    return np.asarray(values).tolist()


def _closing_lines(campaign: Campaign, rig: Rig, station: Station) -> tuple[str, ...]:
    """Say in what state a finished run has left the bench."""
    if not station.changes_instruments:
        return ()
    if rig.replay:
        return (f"This was a replay of {rig.replay.path}; no instrument was touched",)
    if "edfa" in campaign.roles:
        return ("The instruments' settings are restored, and the pumps are off",)
    return ("The instruments' settings are restored",)


def _digest(campaign: Campaign) -> str:
    return locks.digest(campaign.model_dump_json())


def _facts_of_run(campaign: Campaign, output: Path) -> dict[str, object]:
    """Return the facts by which a replay tells one run in a log from another."""
    return {"campaign": _digest(campaign), "from_point": runner.points_taken(output)}


def _estimate(station: Station, rig: Rig) -> Estimate:
    durations = station.durations_s()
    real_s = max(durations.waiting_s, durations.talking_s, durations.serial_s)
    virtual_s = None
    if rig.virtual and not rig.replay:
        virtual_s = max(durations.waiting_s / rig.clock.speed, durations.talking_s)
    return Estimate(len(station.points), real_s, virtual_s, tuple(station.notes))
