"""Recognize an amplifier or a fiber by where it is plugged in, after it or its network file has been renamed.

Baselines are stored by name, and the default state folder follows from the file's path. A thing that lost its baseline
would take a new one, and any fault that it has would then count as healthy.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.instruments.drivers.connection import line_name
from fiberhil.instruments.locks import digest
from fiberhil.monitoring.board import Board
from fiberhil.monitoring.network import Network
from fiberhil.monitoring.state import DATABASE, State

_PLACES = "places"  # the setting that has the place of each baseline, by name


def places_in(network: Network) -> dict[str, str]:
    """Return where each amplifier and fiber is plugged in, as a digest that depends on no name."""
    addresses = {}
    for number, (name, wired) in enumerate(network.instruments.items()):
        addresses[name] = f"virtual {number}" if wired.is_virtual else line_name(wired.instrument.address)
    places = {}
    for amplifier in network.amplifier:
        in_its_module = (amplifier.prefix, amplifier.amplifier, amplifier.description)
        places[amplifier.name] = digest(f"amplifier {addresses[amplifier.name]} {in_its_module}")
    for fiber in network.fiber:
        route = network.route(fiber)
        ports = [hop.port for hop in route.hops]
        places[fiber.name] = digest(f"fiber {addresses[route.otdr]} {ports}")
    return places


def follow_renames(places: Mapping[str, str], board: Board) -> None:
    """Give each new name the baseline of the name that it replaces in the same place. Then store the places.

    Alarms keep the old name, since a receiver knows them by it. A fault that lasts is raised again under the new one.
    """
    state = board.state
    with_baselines = set(state.sources_with_baselines())
    stored_places: dict[str, str] = state.setting(_PLACES) or {}
    removed = {}
    for name, place in stored_places.items():
        if name in with_baselines and name not in places:
            removed[name] = place
    removed_by_place = {place: name for name, place in removed.items()}

    for name, place in places.items():
        if name not in with_baselines and place in removed_by_place:
            old_name = removed_by_place[place]
            _rename(state, old_name, name)
            del removed[old_name]
            board.say(f"{name} is plugged in where {old_name} was, so it takes over that baseline")
    state.put_setting(_PLACES, removed | dict(places))


def _rename(state: State, old_name: str, name: str) -> None:
    """Move a baseline. That of the next amplifier in a line has the name too, as the sender of its span."""
    for source in state.sources_with_baselines():
        facts = state.baseline(source) or {}
        if facts.get("span"):
            sender, *polls = facts["span"]
            if sender == old_name:
                state.put_baseline(source, facts | {"span": [name, *polls]})
    state.rename_baseline(old_name, name)
    state.save()  # the watchers read their baselines from the disk


def refuse_a_second_state(places: Mapping[str, str], new_folder: Path) -> None:
    """Refuse to begin a default state folder if another one has a baseline from any of these places."""
    for database in sorted(new_folder.parent.glob(f"*/{DATABASE}")):
        stored_places: dict[str, str] = {}
        with suppress(InputError), State(database.parent) as state:  # a damaged one is of no use here
            stored_places = state.setting(_PLACES) or {}
        known = set(stored_places.values())
        for name, place in places.items():
            if place in known:
                raise InputError(
                    f"{name} has been watched before, from a network file with another path. "
                    f"To keep its baseline and alarms, give {argument('state')} {database.parent}. "
                    f"To take all as healthy, give {argument('state')} with a new folder"
                )
