import os
from pathlib import Path

from fiberhil.instruments.campaigns.active_station import ActiveStation

SWEEP = 'campaign = "sweep"\ngain_db = 24\ninput_dbm = [-20, -15, -10]\nwindow = 2\n'


def state(world):
    return (
        world.registers.tobytes(),
        world.settings.tobytes(),
        world.attenuation_db,
        world.shutter_open,
        world.port,
    )


def fail(*_):
    raise RuntimeError("broken")


def records():
    return list(Path(os.environ["FIBERHIL_STATE_DIR"]).glob("*.json"))


def feature(dataset, name):
    return dataset.read("x")[:, -1, dataset.description.feature_names.index(name)]


def at_point(monkeypatch, number, action, station=ActiveStation):
    take, seen = station.take, []

    def taking(self, point):
        entry = take(self, point)
        seen.append(point)
        if len(seen) == number:
            action()
        return entry

    monkeypatch.setattr(station, "take", taking)
