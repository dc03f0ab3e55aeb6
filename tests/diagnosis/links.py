import dataclasses
from pathlib import Path

from fiberhil.formats.sor import encode_sor, read_sor


def fiber(length_m, **keys):
    return {"type": "fiber", "length_m": length_m, **keys}


def splice(loss_db):
    return {"type": "splice", "loss_db": loss_db}


def connector(loss_db=0.2, reflectance_db=-50):
    return {"type": "connector", "loss_db": loss_db, "reflectance_db": reflectance_db}


def restate(name, shift_db=None, **facts):
    """Save a SOR file again with other facts in its header, or with `shift_db(distance_m)` added to its levels."""
    trace = dataclasses.replace(read_sor(name), **facts)
    if shift_db:
        trace = dataclasses.replace(trace, level_db=trace.level_db + shift_db(trace.distance_m))
    Path(name).write_bytes(encode_sor(trace))
    return name


LINK = [
    fiber(3000),
    {"type": "splice", "loss_db": 0.25},
    fiber(4000),
    {"type": "connector", "loss_db": 0.4, "reflectance_db": -48},
    fiber(3000),
]
PON = [fiber(4000), {"type": "splitter", "ratio": 4, "drops_m": [1000, 1800, 2600, 3400]}]


def at(items, position_m):
    (item,) = (item for item in items if abs(item["position_m"] - position_m) < 25)
    return item
