"""The fields of each block of a SOR file, in order, for both reading and writing.

A SOR file gives distances as one-way times, in *ticks* of 100 ps. Other quantities are stored as whole counts of a
small unit, such as 0.001 dB.
"""

import functools
from typing import NamedTuple

from fiberhil.core.units import LIGHT_M_PER_S

SYNTHETIC = "SYNTHETIC"  # marks a simulated trace
TEXT = "z"  # the code of a text that ends in NUL
MAP_TITLE = b"Map\0"  # a file of version 2 starts with it
VERSION_2 = 200  # as the map gives it
COUNTS_PER_DB = 1e3  # of an event's loss, reflectance and slope
COUNTS_PER_GROUP_INDEX = 1e5
POINTS_PER_STATED_TIME = 1e4  # the spacing is stored as the time that this many points take


class Field(NamedTuple):
    """A field of a block. `code` is a format of the module `struct`, or `TEXT`."""

    name: str
    code: str
    since_version: int = 1

    @property
    def is_text(self) -> bool:
        return self.code == TEXT or self.code.endswith("s")


Layout = tuple[Field, ...]

GENERAL: Layout = (
    Field("language", "2s"),
    Field("cable_id", TEXT),
    Field("fiber_id", TEXT),
    Field("fiber_type", "H", since_version=2),
    Field("wavelength_nm", "H"),
    Field("location_a", TEXT),
    Field("location_b", TEXT),
    Field("cable_code", TEXT),
    Field("condition", "2s"),
    Field("user_offset", "i"),
    Field("user_offset_distance", "i", since_version=2),
    Field("operator", TEXT),
    Field("comment", TEXT),
)
SUPPLIER: Layout = (
    Field("supplier", TEXT),
    Field("mainframe", TEXT),
    Field("serial", TEXT),
    Field("module", TEXT),
    Field("module_serial", TEXT),
    Field("software", TEXT),
    Field("other", TEXT),
)
FIXED: Layout = (
    Field("unix_time_s", "I"),
    Field("distance_unit", "2s"),
    Field("wavelength", "H"),
    Field("acquisition_offset", "i"),
    Field("acquisition_offset_distance", "i", since_version=2),
    Field("pulse_count", "H"),
    Field("pulse_width_ns", "H"),
    Field("time_per_10000_points", "I"),
    Field("points", "I"),
    Field("group_index", "I"),
    Field("backscatter", "H"),
    Field("averages", "I"),
    Field("averaging_time", "H", since_version=2),
    Field("range", "I"),
    Field("range_distance", "i", since_version=2),
    Field("front_panel_offset", "i"),
    Field("noise_floor", "H"),
    Field("noise_floor_scale", "h"),
    Field("power_offset", "H"),
    Field("loss_threshold", "H"),
    Field("reflectance_threshold", "H"),
    Field("end_threshold", "H"),
    Field("trace_type", "2s", since_version=2),
    Field("window", "16s", since_version=2),
)
EVENT: Layout = (
    Field("number", "H"),
    Field("time", "i"),
    Field("slope", "h"),
    Field("loss", "h"),
    Field("reflectance", "i"),
    Field("code", "8s"),
    Field("previous_end", "i", since_version=2),
    Field("start", "i", since_version=2),
    Field("end", "i", since_version=2),
    Field("next_start", "i", since_version=2),
    Field("peak", "i", since_version=2),
    Field("comment", TEXT),
)
EVENT_SUMMARY: Layout = (
    Field("total_loss", "i"),
    Field("loss_start", "i"),
    Field("loss_end", "i"),
    Field("return_loss", "H"),
    Field("return_loss_start", "i"),
    Field("return_loss_end", "i"),
)


class KeptField(NamedTuple):
    """A field that `Trace.stored` keeps: its key there, its name in the file, and the value of one count."""

    key: str
    field_name: str
    value_per_count: float


@functools.lru_cache(maxsize=16)
def kept_fields(meters_per_tick: float) -> list[KeptField]:
    """Return the settings and results that are not used for measuring, but survive a conversion."""
    return [
        KeptField("averaging_s", "averaging_time", 0.1),
        KeptField("fiber_type", "fiber_type", 1),
        KeptField("loss_threshold_db", "loss_threshold", 0.001),
        KeptField("reflectance_threshold_db", "reflectance_threshold", -0.001),
        KeptField("end_threshold_db", "end_threshold", 0.001),
        KeptField("noise_floor", "noise_floor", 1),
        KeptField("noise_floor_scale", "noise_floor_scale", 1),
        KeptField("power_offset", "power_offset", 1),
        KeptField("total_loss_db", "total_loss", 0.001),
        KeptField("return_loss_db", "return_loss", 0.001),
        # The positions between which those two losses were measured.
        KeptField("loss_start_m", "loss_start", meters_per_tick),
        KeptField("loss_end_m", "loss_end", meters_per_tick),
        KeptField("return_loss_start_m", "return_loss_start", meters_per_tick),
        KeptField("return_loss_end_m", "return_loss_end", meters_per_tick),
    ]


def tick_m(group_index: float) -> float:
    """Return the distance [m] that one tick stands for."""
    return 1e-10 * LIGHT_M_PER_S / group_index
