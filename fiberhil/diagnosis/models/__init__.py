"""The models, by name. Each registers itself from a module of `classical`, `networks` or `own`."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from fiberhil.core.checks import one_of
from fiberhil.core.config import Config
from fiberhil.core.errors import InputError, about
from fiberhil.core.source import import_all
from fiberhil.datasets.contents import TELEMETRY, WINDOWS
from fiberhil.diagnosis.models.base import Model
from fiberhil.diagnosis.models.signature import Signature

Settings = TypeVar("Settings", bound=type[Config])


class Entry(NamedTuple):
    """What is known of a model before one is made."""

    settings: type[Config]  # its method `build` makes the model
    description: str
    kinds: tuple[str, ...]  # the kinds of dataset that it takes; the first is that of its paper
    fixed: dict[str, Any]  # the settings that its name implies


_MODELS: dict[str, Entry] = {}


def register(
    name: str, description: str, kinds: tuple[str, ...] = (WINDOWS, TELEMETRY), **fixed: Any
) -> Callable[[Settings], Settings]:
    """Return a decorator that makes a class of settings known to `train`, `compare` and saved models.

    Parameters
    ----------
    name : the model's name, as users type it.
    description : a line for `fiberhil list models`.
    kinds : the kinds of dataset that the model takes.
    **fixed : settings that this name implies, where one class serves several names.
    """

    def add(settings: Settings) -> Settings:
        _MODELS[name] = Entry(settings, description, kinds, fixed)
        return settings

    return add


def all_models() -> dict[str, Entry]:
    """Return every model's entry, by name. This loads torch."""
    for family in ("classical", "networks", "own"):
        import_all(f"{__name__}.{family}")
    importlib.import_module(f"{__name__}.tracenet.model")
    return dict(sorted(_MODELS.items()))


def model_name(spelling: str) -> str:
    """Return the registered name for what a user typed, or raise `InputError` with the choices."""
    # Loading every model takes seconds, so the two kinds that `diagnose` uses are tried first.
    if spelling == "trace-net":
        importlib.import_module(f"{__name__}.tracenet.model")
    else:
        import_all(f"{__name__}.classical")
    if spelling in _MODELS:
        return spelling
    return one_of("model", spelling, all_models())


def settings_of(name: str, /, **settings: Any) -> Any:
    """Return the settings of the model `name`: its defaults, with the given `settings` changed."""
    name = model_name(name)
    entry = _MODELS[name]
    for key, value in entry.fixed.items():
        if settings.get(key, value) != value:
            raise InputError(f"{name} has its {key} in its name; see `fiberhil list models`")
    with about(name):
        return entry.settings(**(settings | entry.fixed))


def takes_any_length(name: str) -> bool:
    """Say whether the model `name` takes samples of any number of steps."""
    entry = _MODELS[model_name(name)]
    return getattr(entry.settings, "any_length", False)


def make_model(name: str, signature: Signature, /, **settings: Any) -> Model:
    """Return an untrained model.

    Parameters
    ----------
    name : one of the registered models.
    signature : the samples that it will take, and their classes.
    **settings : changes to its default settings.
    """
    name = model_name(name)
    if signature.kind not in _MODELS[name].kinds:
        fitting = [other for other, entry in all_models().items() if signature.kind in entry.kinds]
        raise InputError(f"{name} does not take {signature.kind}; these do: {', '.join(fitting) or 'none'}")
    chosen = settings_of(name, **settings)
    if getattr(chosen, "inputs", "plain") == "plain":
        signature = signature.updated(takes_reference=False, takes_span=False)
    return chosen.build(name, signature)
