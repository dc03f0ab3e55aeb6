"""Turn a bench file or a network file, and the files that it names, into the settings of each watched thing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError, about
from fiberhil.core.files import PathLike
from fiberhil.core.telemetry import Amplifiers, Telemetry
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import Record
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.amplifiers.judgement import Judgement
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.learning.storage import load_model
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.models.base import Model
from fiberhil.diagnosis.traces.pipeline import Method
from fiberhil.instruments.bench import Bench
from fiberhil.instruments.drivers.connection import line_name
from fiberhil.jobs import amplifier_logs, inputs
from fiberhil.jobs.diagnose_amplifiers import BY_BASELINE, AmplifierDiagnoser
from fiberhil.jobs.diagnoser import Diagnoser
from fiberhil.monitoring import network as tables
from fiberhil.monitoring.amplifiers.settings import AmplifierSettings
from fiberhil.monitoring.assembly import Plan
from fiberhil.monitoring.fiber import FiberSettings
from fiberhil.monitoring.network import Network, layered
from fiberhil.monitoring.otdr import WantedSetup
from fiberhil.monitoring.places import places_in
from fiberhil.monitoring.state import file_name_of


class AmplifierJudging:
    """Judges amplifiers of one design with the code of `diagnose`. `scenario` is that design, if it is known."""

    def __init__(self, scenario: inputs.Settings | None) -> None:
        self._scenario = scenario
        self._diagnosers: dict[tuple[tuple[str, ...], AmplifierLimits], AmplifierDiagnoser] = {}
        self._diagnoser((), AmplifierLimits())  # a bad scenario is refused now, not at the first poll

    def _diagnoser(self, line: tuple[str, ...], limits: AmplifierLimits) -> AmplifierDiagnoser:
        if (line, limits) not in self._diagnosers:
            self._diagnosers[line, limits] = AmplifierDiagnoser(
                None, None, None, self._scenario, line, limits
            )
        return self._diagnosers[line, limits]

    def __call__(
        self,
        logs: Sequence[Telemetry],
        references: Sequence[Telemetry],
        line: Sequence[str],
        limits: AmplifierLimits,
    ) -> Mapping[str, Judgement]:
        diagnoser = self._diagnoser(tuple(line), limits)
        if references:
            diagnoser = diagnoser.against(Amplifiers(tuple(references)), None)
        results = diagnoser.diagnose(None, Amplifiers(tuple(logs)), expects_all=False)
        return {result.unit: result.judgement for result in results}


def bench_plan(
    bench: Bench,
    traces: Path,
    interval_s: float,
    limits: Limits,
    model: Model | None,
    reference: Trace | Telemetry | PathLike | None,
    scenario: inputs.Settings | None,
    setup: WantedSetup,
) -> Plan:
    """Plan the watching of a bench's OTDR and amplifier, which are named by their roles.

    The reference belongs to whichever of the two it is of. The scenario belongs to the same one, or else to the fiber.
    """
    if not (bench.otdr or bench.edfa):
        raise InputError("the bench has neither an [otdr] nor an [edfa] to watch")
    healthy_trace = None
    telemetry = None
    if reference is not None:
        source, record = inputs.record_of("reference", reference)
        if isinstance(record, Trace):
            healthy_trace = record
        else:
            telemetry = healthy_telemetry(record, source, "edfa")
    if healthy_trace is not None and not bench.otdr:
        raise InputError(f"{argument('reference')} is a trace, and the bench has no [otdr]")
    if telemetry is not None and not bench.edfa:
        raise InputError(f"{argument('reference')} is an amplifier's, and the bench has no [edfa]")

    is_of_the_amplifier = telemetry is not None or not bench.otdr
    plan = Plan(amplifiers=[], fibers=[], lines={}, fed_amplifiers={}, places={})
    if bench.otdr:
        method = method_of(model, None if is_of_the_amplifier else scenario, limits)
        plan.fibers.append(
            FiberSettings("otdr", interval_s, {}, ("otdr",), setup, traces, method, healthy_trace)
        )
    if bench.edfa:
        judging = AmplifierJudging(scenario if is_of_the_amplifier else None)
        amplifier = AmplifierSettings(
            "edfa", interval_s, "edfa", limits.amplifier, judging, reference=telemetry, is_on_a_bench=True
        )
        plan.amplifiers.append(amplifier)
    return plan


def trace_model(model: Model | PathLike | None) -> Model | None:
    """Load the user's model once, for all fibers."""
    if str(model) == BY_BASELINE:
        raise InputError(f"{argument('model')} must be a trace-net")
    if model is None or isinstance(model, Model):
        return model
    return load_model(inputs.path_of("model", model))


def method_of(model: Model | None, scenario: inputs.Settings | None, limits: Limits) -> Method:
    method = Diagnoser(None, None, model, scenario, limits).method
    assert method is not None
    return method


def healthy_telemetry(record: Record, source: Path | None, name: str) -> Telemetry:
    """Return one amplifier's telemetry from a reference, which may be a bench recording or a table of several."""
    shown = source or Path("the reference")
    if isinstance(record, Dataset):
        amplifier_logs.require_no_faults(record, shown)
        return amplifier_logs.log_of(record, shown).telemetry
    if isinstance(record, Telemetry):
        return record
    if not isinstance(record, Amplifiers):
        raise InputError(f"{shown} holds no amplifier telemetry")
    if len(record.units) == 1 and not record.unreadable:
        return record.units[0]
    for unit in record.units:
        if fold(name) in (fold(unit.unit), fold(unit.full_name)):
            return unit
    raise InputError(f"{shown} holds several amplifiers, and has no readings of one named {name}")


class NetworkPlanner:
    """Reads each file that a network names once, however many tables name it.

    Parameters
    ----------
    network : Network
    traces : path
        Each fiber gets a folder in it.
    interval_s : float, optional
        [s] In place of every interval of the file.
    limits : Limits, optional
        For the keys that the file does not give.
    model : Model, optional
        A trace-net in place of the shipped one.
    """

    def __init__(
        self,
        network: Network,
        traces: Path,
        interval_s: float | None = None,
        limits: Limits | None = None,
        model: Model | None = None,
    ) -> None:
        self._network = network
        self._traces = traces
        self._interval_s = interval_s
        self._limits = layered(limits, network.limits)
        self._model = model
        self._records: dict[Path, Record] = {}
        self._judgings: dict[Path | None, AmplifierJudging] = {}

    def plan(self) -> Plan:
        network = self._network
        amplifiers = []
        for amplifier in network.amplifier:
            with about(amplifier.name):
                amplifiers.append(self._amplifier(amplifier))
        fibers = []
        for fiber in network.fiber:
            with about(fiber.name):
                fibers.append(self._fiber(fiber))
        return Plan(amplifiers, fibers, network.members, network.fed_amplifiers, places_in(network))

    def _record(self, path: Path) -> Record:
        if path not in self._records:
            _, self._records[path] = inputs.record_of("reference", path)
        return self._records[path]

    def _interval_of(self, *given_s: float | None) -> float:
        """Return the first interval that is given, from the most particular table to the whole network."""
        for interval_s in (self._interval_s, *given_s):
            if interval_s is not None:
                return interval_s
        return self._network.interval_s

    def _amplifier(self, table: tables.Amplifier) -> AmplifierSettings:
        line = self._network.line_of(table)
        sender = None
        if line is not None:
            members = self._network.members[line.name]
            place = members.index(table.name)
            sender = members[place - 1] if place else None
        reference = None
        if table.reference is not None:
            reference = healthy_telemetry(self._record(table.reference), table.reference, table.name)
        if table.scenario not in self._judgings:
            self._judgings[table.scenario] = AmplifierJudging(table.scenario)
        return AmplifierSettings(
            name=table.name,
            interval_s=self._interval_of(table.interval_s, line.interval_s if line else None),
            lane=table.name if self._network.starts_itself else line_name(table.address),
            limits=layered(self._limits, line.limits if line else None, table.limits).amplifier,
            judging=self._judgings[table.scenario],
            line=line.name if line else None,
            sender=sender,
            reference=reference,
        )

    def _fiber(self, table: tables.Fiber) -> FiberSettings:
        route = self._network.route(table)
        place: dict[str, object] = {"fiber": table.name, "otdr": route.otdr}
        if route.hops:
            place |= route.last_hop._asdict()
        reference = None
        if table.reference is not None:
            record = self._record(table.reference)
            if not isinstance(record, Trace):
                raise InputError(f"{table.reference} must hold one trace")
            reference = record
        return FiberSettings(
            name=table.name,
            interval_s=self._interval_of(table.interval_s),
            place=place,
            instruments=(route.otdr, *(hop.switch for hop in route.hops)),
            setup=WantedSetup(table.wavelength_nm, table.pulse_width_ns, table.range_km, table.averaging_s),
            folder=self._traces / file_name_of(table.name),
            method=method_of(self._model, table.scenario, layered(self._limits, table.limits)),
            reference=reference,
        )
