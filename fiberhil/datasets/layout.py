"""Which arrays a dataset must have, and in what shapes, so that the code that reads it can trust them."""

from fiberhil.core.errors import InputError
from fiberhil.core.units import unit_of
from fiberhil.formats.hdf5 import Layout

_WHOLE_NUMBERS = ("y", "group", "split", "group_id")
_REQUIRED = ("x", "y", "group", "split")
# These must hold numbers, as must any array that has a unit in its name.
_NUMBERS = (
    "x",
    "reference",
    "meta/split_ratio",
    "meta/edge_sample",
    "series/point",
    "series/run",
    "series/values",
)


def check_layout(arrays: dict[str, Layout], feature_count: int) -> None:
    """Refuse arrays that are missing, or that do not fit `x` in shape or type."""
    for name in _REQUIRED:
        if name not in arrays:
            raise InputError(f"it has no /{name}")
    x_shape = arrays["x"].shape
    # A single feature needs no axis of its own.
    feature_axes = x_shape[2:] or (1,)
    if len(x_shape) < 2 or 0 in x_shape or feature_axes != (feature_count,):
        raise InputError(f"/x has the shape {x_shape}; it needs some samples of {feature_count} features")

    for name, layout in arrays.items():
        if not _has_a_fitting_shape(name, arrays, feature_count):
            raise InputError(f"/{name} and the other arrays differ in length or shape")
        if name in _WHOLE_NUMBERS and layout.dtype.kind not in "iu":
            raise InputError(f"/{name} must hold whole numbers")
        if layout.dtype.kind in "SU" and (unit_of(name) or name in _NUMBERS):
            raise InputError(f"/{name} must hold numbers")


def _has_a_fitting_shape(name: str, arrays: dict[str, Layout], feature_count: int) -> bool:
    shape = arrays[name].shape
    x_shape = arrays["x"].shape
    sample_count = x_shape[0]
    if name in _WHOLE_NUMBERS or name.startswith("meta/"):
        return shape == (sample_count,)
    if name == "reference" and len(x_shape) == 3:  # of telemetry, which may have any number of polls
        return len(shape) == 3 and shape[1] > 0 and shape == (sample_count, shape[1], feature_count)
    if name in ("x_db", "reference"):
        return shape == x_shape

    # A bench recording also keeps all of its polls, under `series/`.
    poll_count = arrays["series/values"].shape[0] if "series/values" in arrays else 0
    if name == "series/values":
        return shape == (poll_count, feature_count)
    if name.startswith("series/") and name != "series/severity_db":
        return shape == (poll_count,)
    return True
