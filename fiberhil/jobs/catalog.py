"""The names that other functions and commands take. Each topic loads only what it lists."""

from collections.abc import Callable
from typing import Any

Rows = list[dict[str, Any]]

_PROFILE_KEYS = {
    "reference_pulse_ns",
    "dynamic_range_db",
    "rise_ns",
    "decay_ns",
    "noise_correlation_ns",
    "saturation_db",
    "tail_db",
}


def _first_line(text: str | None) -> str:
    return (text or "").partition("\n")[0]


def _faults() -> Rows:
    from fiberhil.core.faults import AMPLIFIER_FAULTS, FIBER_FAULTS, WEARING

    rows = []
    for label, name in enumerate(("normal", *WEARING)):
        description = AMPLIFIER_FAULTS[name].description
        rows.append({"name": name, "label": label, "system": "amplifier", "description": description})
    for label, (name, kind) in enumerate(FIBER_FAULTS.items()):
        rows.append({"name": name, "label": label, "system": "fiber", "description": kind.description})
    return rows


def _profiles() -> Rows:
    from fiberhil.simulator.otdr import PROFILES

    return [{"name": name} | profile.model_dump(include=_PROFILE_KEYS) for name, profile in PROFILES.items()]


def _features() -> Rows:
    from fiberhil.core.telemetry import FEATURES
    from fiberhil.core.units import unit_of

    return [
        {"name": name, "unit": unit_of(name), "resolution": resolution, "description": meaning}
        for name, resolution, meaning in FEATURES
    ]


def _recipes() -> Rows:
    from fiberhil.datasets.recipes import RECIPES

    return [
        {"name": name, "count": recipe().total, "description": _first_line(recipe.__doc__)}
        for name, recipe in RECIPES.items()
    ]


def _suites() -> Rows:
    from fiberhil.datasets.suites.catalog import SUITES
    from fiberhil.datasets.suites.definition import LICENSE, TRAIN

    rows = []
    for name, suite in SUITES.items():
        row = {
            "name": name,
            "training_samples": suite.sets[TRAIN].count,
            "license": LICENSE,
            "description": suite.description,
            "tests": tuple(set_name for set_name in suite.sets if set_name != TRAIN),
        }
        rows.append(row)
    return rows


def _models() -> Rows:
    """Parameters are counted at the shape of each model's paper; classical models have none before training."""
    from fiberhil.core.faults import AMPLIFIER_CLASSES, FIBER_CLASSES
    from fiberhil.core.telemetry import FEATURE_NAMES
    from fiberhil.datasets.contents import TELEMETRY, TRACES, WINDOWS
    from fiberhil.diagnosis.models import all_models, make_model
    from fiberhil.diagnosis.models.signature import ANY_LENGTH, Signature

    papers = {
        TRACES: Signature(kind=TRACES, steps=ANY_LENGTH, features=("level_db",), classes=FIBER_CLASSES),
        WINDOWS: Signature(kind=WINDOWS, steps=30, features=("level",), classes=FIBER_CLASSES),
        TELEMETRY: Signature(kind=TELEMETRY, steps=40, features=FEATURE_NAMES, classes=AMPLIFIER_CLASSES),
    }
    rows = []
    for name, entry in all_models().items():
        model = make_model(name, papers[entry.kinds[0]])
        row = {
            "name": model.name,
            "parameters": model.parameters,
            "description": entry.description,
            "data": entry.kinds,
            "settings": model.settings.model_dump(),
        }
        rows.append(row)
    return rows


def _studies() -> Rows:
    from fiberhil.diagnosis.learning.studies import STUDIES

    return [
        {
            "name": name,
            "models": len(study.contenders),
            "seeds": study.repeats,
            "description": study.description,
        }
        for name, study in STUDIES.items()
    ]


def _drivers() -> Rows:
    from fiberhil.instruments.drivers import available, driver_class

    rows = []
    for name in available():
        driver = driver_class(name)
        rows.append({"name": name, "role": driver.role, "description": _first_line(driver.__doc__)})
    return rows


def _findings() -> Rows:
    from fiberhil.diagnosis.findings import CODES, Finding, verdict_of

    rows = []
    for name, code in CODES.items():
        row = {
            "code": name,
            "effect": code.effect,
            "verdict": verdict_of([Finding(name)]),
            "scope": code.scope,
            "description": code.description,
        }
        rows.append(row)
    return rows


def _examples() -> Rows:
    from fiberhil.core.examples import examples

    return [
        {"name": name, "description": _first_line(text).lstrip("#/ ")} for name, text in examples().items()
    ]


TOPICS: dict[str, Callable[[], Rows]] = {
    "faults": _faults,
    "features": _features,
    "profiles": _profiles,
    "recipes": _recipes,
    "suites": _suites,
    "models": _models,
    "studies": _studies,
    "drivers": _drivers,
    "findings": _findings,
    "examples": _examples,
}
