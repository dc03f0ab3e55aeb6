"""The models, by name. Each registers itself from a module of `classical` or `networks`."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from fiberhil.core.checks import one_of
from fiberhil.core.config import Config
from fiberhil.core.errors import InputError, about
from fiberhil.core.source import import_all
from fiberhil.diagnosis.models.base import Model
from fiberhil.diagnosis.models.signature import TELEMETRY, WINDOWS, Signature

Settings = TypeVar("Settings", bound=type[Config])


class Entry(NamedTuple):
    settings: type[Config]  # its `build` makes the model
    description: str
    kinds: tuple[str, ...]  # of dataset; the first is that of its paper
    fixed: dict[str, Any]  # the settings that its name implies


_MODELS: dict[str, Entry] = {}


def register(
    name: str, description: str, kinds: tuple[str, ...] = (WINDOWS, TELEMETRY), **fixed: Any
) -> Callable[[Settings], Settings]:
    """Give a class of settings a name that `train`, `compare` and saved models know."""

    def add(settings: Settings) -> Settings:
        _MODELS[name] = Entry(settings, description, kinds, fixed)
        return settings

    return add


def all_models() -> dict[str, Entry]:
    for family in ("classical", "networks"):
        import_all(f"{__name__}.{family}")
    importlib.import_module(f"{__name__}.tracenet.model")
    return dict(sorted(_MODELS.items()))


def model_name(spelling: str) -> str:
    """Return the name that this spells. Torch takes seconds to load, so a classical model is found without it."""
    if spelling == "trace-net":  # every diagnosis of a trace loads it, and needs no other
        importlib.import_module(f"{__name__}.tracenet.model")
    else:
        import_all(f"{__name__}.classical")
    return spelling if spelling in _MODELS else one_of("model", spelling, all_models())


def settings_of(name: str, /, **settings: Any) -> Any:
    """Return a model's settings: the paper's, with these changes."""
    entry = _MODELS[name := model_name(name)]
    if clash := [key for key, value in entry.fixed.items() if settings.get(key, value) != value]:
        raise InputError(f"{name} has its {clash[0]} in its name; see `fiberhil list models`")
    with about(name):
        return entry.settings(**settings | entry.fixed)


def takes_any_length(name: str) -> bool:
    return getattr(_MODELS[model_name(name)].settings, "any_length", False)


def make_model(name: str, signature: Signature, /, **settings: Any) -> Model:
    """Return an untrained model."""
    if signature.kind not in _MODELS[name := model_name(name)].kinds:
        fitting = [other for other, entry in all_models().items() if signature.kind in entry.kinds]
        raise InputError(f"{name} does not take {signature.kind}; these do: {', '.join(fitting) or 'none'}")
    chosen = settings_of(name, **settings)
    if getattr(chosen, "inputs", "plain") == "plain":
        signature = signature.updated(takes_reference=False, takes_span=False)
    return chosen.build(name, signature)
