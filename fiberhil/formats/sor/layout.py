"""The fields of each block, in order, for both reading and writing.

A field is its name, its `struct` code or `z` for NUL-terminated text, and the first version that has it.
Times are one-way, in units of 100 ps.
"""

from fiberhil.core.units import LIGHT_M_PER_S

Layout = tuple[tuple[str, str, int], ...]

SYNTHETIC = "SYNTHETIC"

GENERAL: Layout = (
    ("language", "2s", 1),
    ("cable_id", "z", 1),
    ("fiber_id", "z", 1),
    ("fiber_type", "H", 2),
    ("wavelength_nm", "H", 1),
    ("location_a", "z", 1),
    ("location_b", "z", 1),
    ("cable_code", "z", 1),
    ("condition", "2s", 1),
    ("user_offset", "i", 1),
    ("user_offset_distance", "i", 2),
    ("operator", "z", 1),
    ("comment", "z", 1),
)
SUPPLIER: Layout = tuple(
    (name, "z", 1)
    for name in ("supplier", "mainframe", "serial", "module", "module_serial", "software", "other")
)
FIXED: Layout = (
    ("unix_time_s", "I", 1),
    ("distance_unit", "2s", 1),
    ("wavelength", "H", 1),
    ("acquisition_offset", "i", 1),
    ("acquisition_offset_distance", "i", 2),
    ("pulse_count", "H", 1),
    ("pulse_width_ns", "H", 1),
    ("time_per_10000_points", "I", 1),
    ("points", "I", 1),
    ("group_index", "I", 1),
    ("backscatter", "H", 1),
    ("averages", "I", 1),
    ("averaging_time", "H", 2),
    ("range", "I", 1),
    ("range_distance", "i", 2),
    ("front_panel_offset", "i", 1),
    ("noise_floor", "H", 1),
    ("noise_floor_scale", "h", 1),
    ("power_offset", "H", 1),
    ("loss_threshold", "H", 1),
    ("reflectance_threshold", "H", 1),
    ("end_threshold", "H", 1),
    ("trace_type", "2s", 2),
    ("window", "16s", 2),
)
EVENT: Layout = (
    ("number", "H", 1),
    ("time", "i", 1),
    ("slope", "h", 1),
    ("loss", "h", 1),
    ("reflectance", "i", 1),
    ("code", "8s", 1),
    *((marker, "i", 2) for marker in ("previous_end", "start", "end", "next_start", "peak")),
    ("comment", "z", 1),
)
EVENT_SUMMARY: Layout = (
    ("total_loss", "i", 1),
    ("loss_start", "i", 1),
    ("loss_end", "i", 1),
    ("return_loss", "H", 1),
    ("return_loss_start", "i", 1),
    ("return_loss_end", "i", 1),
)


# What is kept of a file beside the trace: by our name, its field, and what one count of that is worth.
KEPT = {
    "averaging_s": ("averaging_time", 0.1),
    "fiber_type": ("fiber_type", 1),
    "loss_threshold_db": ("loss_threshold", 0.001),
    "reflectance_threshold_db": ("reflectance_threshold", -0.001),
    "end_threshold_db": ("end_threshold", 0.001),
    "noise_floor": ("noise_floor", 1),
    "noise_floor_scale": ("noise_floor_scale", 1),
    "power_offset": ("power_offset", 1),
    "total_loss_db": ("total_loss", 0.001),
    "return_loss_db": ("return_loss", 0.001),
}
# The same for the places between which its two losses were taken, which count in ticks.
KEPT_PLACES = {
    f"{field}_m": field for field in ("loss_start", "loss_end", "return_loss_start", "return_loss_end")
}


def tick_m(group_index: float) -> float:
    """Return the distance that one unit of time stands for."""
    return 1e-10 * LIGHT_M_PER_S / group_index
