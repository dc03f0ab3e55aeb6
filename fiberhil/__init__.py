"""Simulate, measure and diagnose faults in optical fibers and amplifiers.

Each name is loaded when it is first used, so importing this takes no time. docs/reference/api.md describes them.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fiberhil.core.version import __version__ as __version__

if TYPE_CHECKING:
    from fiberhil.core.errors import ControllerError as ControllerError
    from fiberhil.core.errors import FiberhilError as FiberhilError
    from fiberhil.core.errors import InputError as InputError
    from fiberhil.core.errors import InstrumentError as InstrumentError
    from fiberhil.core.errors import SafetyError as SafetyError
    from fiberhil.core.telemetry import Telemetry as Telemetry
    from fiberhil.core.trace import Trace as Trace
    from fiberhil.datasets.store import Dataset as Dataset
    from fiberhil.diagnosis.findings import Finding as Finding
    from fiberhil.diagnosis.job import Job as Job
    from fiberhil.diagnosis.limits import Limits as Limits
    from fiberhil.diagnosis.models.base import Model as Model
    from fiberhil.jobs.cable import cable as cable
    from fiberhil.jobs.close_loop import close_loop as close_loop
    from fiberhil.jobs.compare import compare as compare
    from fiberhil.jobs.convert import convert as convert
    from fiberhil.jobs.diagnose import diagnose as diagnose
    from fiberhil.jobs.diagnose_files import diagnose_files as diagnose_files
    from fiberhil.jobs.evaluate import evaluate as evaluate
    from fiberhil.jobs.fit import fit as fit
    from fiberhil.jobs.generate import generate as generate
    from fiberhil.jobs.inspect import inspect as inspect
    from fiberhil.jobs.load_model import load_model as load_model
    from fiberhil.jobs.monitor import monitor as monitor
    from fiberhil.jobs.open_bench import open_bench as open_bench
    from fiberhil.jobs.plant import Plant as Plant
    from fiberhil.jobs.plot import plot as plot
    from fiberhil.jobs.read import read as read
    from fiberhil.jobs.simulate import simulate as simulate
    from fiberhil.jobs.stream import stream as stream
    from fiberhil.jobs.suite import Suite as Suite
    from fiberhil.jobs.suite import suite as suite
    from fiberhil.jobs.train import train as train
    from fiberhil.jobs.write import write as write
    from fiberhil.reports.results.amplifier_diagnosis import AmplifierDiagnosis as AmplifierDiagnosis
    from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis as TraceDiagnosis
    from fiberhil.simulator.edfa.plant import Readings as Readings
    from fiberhil.simulator.edfa.scenario import AmplifierScenario as AmplifierScenario
    from fiberhil.simulator.otdr.scenario import LinkScenario as LinkScenario
    from fiberhil.viewer.view import view as view

FUNCTIONS = (
    "read", "write", "inspect", "convert", "simulate", "generate", "stream", "suite", "train", "load_model",
    "evaluate", "compare", "diagnose", "diagnose_files", "cable", "view", "fit", "plot", "open_bench", "monitor",
    "close_loop",
)  # fmt: skip
_HOMES = {name: f"jobs.{name}" for name in FUNCTIONS} | {
    "view": "viewer.view",
    "Trace": "core.trace",
    "Telemetry": "core.telemetry",
    "Dataset": "datasets.store",
    "FiberhilError": "core.errors",
    "ControllerError": "core.errors",
    "InputError": "core.errors",
    "InstrumentError": "core.errors",
    "SafetyError": "core.errors",
    "Model": "diagnosis.models.base",
    "Finding": "diagnosis.findings",
    "Job": "diagnosis.job",
    "Limits": "diagnosis.limits",
    "TraceDiagnosis": "reports.results.trace_diagnosis",
    "AmplifierDiagnosis": "reports.results.amplifier_diagnosis",
    "Suite": "jobs.suite",
    "Plant": "jobs.plant",
    "Readings": "simulator.edfa.plant",
    "LinkScenario": "simulator.otdr.scenario",
    "AmplifierScenario": "simulator.edfa.scenario",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # so that a type checker still refuses a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'fiberhil' has no attribute {name!r}")
        return getattr(importlib.import_module(f"fiberhil.{_HOMES[name]}"), name)
