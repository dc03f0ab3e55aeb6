"""Which arrays a dataset must have, and in what shapes, so that what reads it can trust them."""

from fiberhil.core.errors import InputError
from fiberhil.core.units import unit_of
from fiberhil.formats.hdf5 import Layout

_LABELS = ("y", "group", "split")
_COUNTS = ("meta/split_ratio", "meta/edge_sample", "series/point", "series/run", "series/values")


def check_layout(arrays: dict[str, Layout], features: int) -> None:
    if missing := [name for name in ("x", *_LABELS) if name not in arrays]:
        raise InputError(f"it has no /{missing[0]}")
    shape = arrays["x"].shape
    if len(shape) < 2 or not all(shape) or (shape[2:] or (1,)) != (features,):
        raise InputError(f"/x has the shape {shape}; it needs some samples of {features} features")
    polls = arrays["series/values"].shape[0] if "series/values" in arrays else 0
    for name, (own_shape, dtype) in arrays.items():
        if name in _LABELS or name.startswith("meta/"):
            fits = own_shape == shape[:1]
        elif name == "reference" and len(shape) == 3:  # of telemetry, with polls of its own number
            fits = len(own_shape) == 3 and own_shape[::2] == shape[::2] and own_shape[1] > 0
        elif name in ("x_db", "reference"):
            fits = own_shape == shape
        elif name.startswith("series/") and name != "series/severity_db":
            fits = own_shape == ((polls, features) if name == "series/values" else (polls,))
        else:
            fits = True
        if not fits:
            raise InputError(f"/{name} and the other arrays differ in length or shape")
        if name in _LABELS and dtype.kind not in "iu":
            raise InputError(f"/{name} must hold whole numbers")
        if dtype.kind == "S" and (unit_of(name) or name in ("x", "reference", *_COUNTS)):
            raise InputError(f"/{name} must hold numbers")
