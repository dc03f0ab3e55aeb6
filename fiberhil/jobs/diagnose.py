"""`fiberhil.diagnose`"""

import os
from collections.abc import Sequence
from typing import Any

from fiberhil.core.arguments import argument
from fiberhil.core.cores import FEW_THREADS, threads_at_most
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.core.trace import Trace, Traces
from fiberhil.datasets.listing import holds_several, is_batch
from fiberhil.datasets.loading import Record
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.models.base import Model
from fiberhil.formats.table import Columns
from fiberhil.jobs import inputs
from fiberhil.jobs.diagnose_files import diagnose_files
from fiberhil.jobs.diagnoser import Diagnoser
from fiberhil.jobs.inputs import Settings
from fiberhil.jobs.job_file import GivenJob
from fiberhil.reports.results.amplifier_diagnosis import AmplifierDiagnosis
from fiberhil.reports.results.batch import Diagnoses
from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis


@threads_at_most(FEW_THREADS)
def diagnose(
    record: Record | PathLike,
    reference: Record | PathLike | Sequence[Trace | PathLike] | None = None,
    *,
    model: Model | PathLike | None = None,
    scenario: Settings | None = None,
    limits: Limits | dict[str, Any] | PathLike | None = None,
    job: GivenJob | None = None,
    expected_length_m: float | None = None,
    launch_lead_m: float | None = None,
    receive_lead_m: float | None = None,
    group_index: float | None = None,
    pulse_width_ns: float | None = None,
    wavelength_nm: float | None = None,
    columns: Columns | None = None,
    line: inputs.Names = (),
) -> TraceDiagnosis | AmplifierDiagnosis | Diagnoses:
    """Find and judge the events of an OTDR trace, or name an amplifier's fault from its telemetry.

    Parameters
    ----------
    record : Trace, Telemetry, a bench recording, or the path of one
    reference : the same, optional
        An earlier trace of the fiber, or the amplifier's telemetry or probe from when it was healthy.
        A list of several traces of the fiber shows how far the instrument drifts, so that smaller changes count.
    model : model or path, optional
        A model to use in place of the shipped one: a `trace-net`, a model of telemetry, or a model of OTDR windows,
        which is applied along the trace.
    scenario : scenario, dict, path or the name of an example, optional
        For a trace, the link's scenario. Its parts are then checked, and the branch behind a change is named.
        For an amplifier, its design or its twin.
    limits : dict or path, optional
        The limits between pass and fail, such as `{"splice_db": 0.2}`. `fiberhil example limits` lists them all.
    job : Job, dict or path, optional
        A job file, with the customer's details, the group index, limits, and edits to events. Any other argument
        overrules it. Its edits apply only to a trace that is given as a path. See `fiberhil example job`.
    expected_length_m : float, optional
        [m] The link's length. A trace that ends sooner shows a break.
    launch_lead_m, receive_lead_m : float, optional
        [m] The fiber before and after the link.
    group_index, pulse_width_ns, wavelength_nm : float, optional
        These take the place of the trace's own values [ns, nm].
    columns : dict, optional
        A table's own header for each of our names, such as `{"pd1_dbm": "InputPower", "unit": "ID", "time": "Date"}`.
    line : list of str
        The amplifiers of a line, in the order in which the light passes them. The spans between them are checked too.

    Returns
    -------
    TraceDiagnosis or AmplifierDiagnosis
        `verdict` is "pass", "fail" or "unfit". Each of the `findings` has a `code`, and `str()` words it.
        A trace's result has `events` and `changes`. An amplifier's has `fault`, `risk`, `wear_db_per_1000_h` and
        `hours_to_limit`.
    Diagnoses
        For a table of several amplifiers, or a file of several traces. `results` has a diagnosis of each.
        For amplifiers, `to_frame()` lists them with the most urgent first.

    Examples
    --------
    >>> result = fiberhil.diagnose(fiberhil.simulate(fault="bad-splice", severity_db=1, position_m=7000).record)
    >>> result.verdict, result.findings[0].code, round(result.findings[0].value, 1)
    ('fail', 'loss', 1.0)
    """
    for name, given in (("record", record), ("reference", reference)):
        if isinstance(given, str | os.PathLike) and is_batch(inputs.path_of(name, given)):
            raise InputError(f"{argument(name)} is a folder, {given}; `fiberhil.diagnose_files` takes those")
    options: dict[str, Any] = {
        "model": model,
        "scenario": scenario,
        "limits": limits,
        "job": job,
        "expected_length_m": expected_length_m,
        "line": line,
        "launch_lead_m": launch_lead_m,
        "receive_lead_m": receive_lead_m,
        "group_index": group_index,
        "pulse_width_ns": pulse_width_ns,
        "wavelength_nm": wavelength_nm,
    }
    if isinstance(record, str | os.PathLike) and holds_several(inputs.path_of("record", record)):
        return Diagnoses(tuple(diagnose_files(record, reference, workers=1, progress=False, **options)))
    file, record = inputs.record_of("record", record, columns)
    if isinstance(record, Traces):
        raise InputError(f"{argument('record')} holds several traces; give one of them, or their file's path")
    reference_file, healthy, other_shots = inputs.reference_of(reference, columns)
    diagnoser = Diagnoser(healthy, reference_file, **options)
    if isinstance(record, Trace) and diagnoser.method:
        shots = [healthy, *other_shots] if isinstance(healthy, Trace) else []
        return diagnoser.diagnose_trace(file, record, shots, reference_file)
    if isinstance(healthy, Trace):
        raise InputError("the reference is a trace, and the record is not")
    results = diagnoser.amplifiers.diagnose(file, record)
    if len(results) == 1:
        return results[0]
    return Diagnoses(tuple(results))
