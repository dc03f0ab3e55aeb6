"""Amplifier designs drawn at random: from a recipe's `[designs]`, or by varying one design."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator

from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.datasets.recipes.ranges import Table, check_table, draw_settings
from fiberhil.simulator.edfa import AmplifierDesign, ChannelPlan

_STAGE1_GAIN_DB = (13.0, 23.0)  # from that of real boosters to a little over our design's
_COIL_RATIOS = (0.95, 1.2)  # of the length that gives the design's own inversion


class Build(NamedTuple):
    """What a unit is built to. `name` is what `meta/design` says."""

    name: str
    design: AmplifierDesign
    channels: ChannelPlan


def builds_to_check(name: str, table: Table) -> list[Build]:
    """Return one table of `[designs]` at both ends of its ranges, and between them."""
    design_keys, channels = _without_channels(table)
    return [Build(name, design, channels) for design in check_table(AmplifierDesign, design_keys)]


def draw_build(name: str, table: Table, rng: np.random.Generator) -> Build:
    """Draw a design from one table of `[designs]`."""
    design_keys, channels = _without_channels(table)
    return Build(name, draw_settings(AmplifierDesign, design_keys, rng.random), channels)


def _without_channels(table: Table) -> tuple[Table, ChannelPlan]:
    design_keys = {}
    channels: Any = {}
    for key, value in table.items():
        if fold(key) == "channels":
            channels = value
        else:
            design_keys[key] = value
    return design_keys, ChannelPlan.model_validate(channels)


def _checked(table: Table) -> Table:
    if any(build.design.fiber.table for build in builds_to_check("", table)):
        raise InputError(
            "a fiber's table cannot be one of several designs; give that amplifier as [amplifier]"
        )
    return table


DesignTable = Annotated[Table, AfterValidator(_checked)]


def varied_design(design: AmplifierDesign, rng: np.random.Generator) -> AmplifierDesign:
    """Share the gain differently between the stages, with coils to suit, and put the filter on either side of PD3."""
    stage1_gain_db = rng.uniform(*_STAGE1_GAIN_DB)
    moved_to_coil2_m = design.coil1_length_m * (1 - stage1_gain_db / design.stage1_gain_db)
    coil1_ratio, coil2_ratio = rng.uniform(*_COIL_RATIOS, 2).tolist()
    changes = {
        "stage1_gain_db": stage1_gain_db,
        "coil1_length_m": coil1_ratio * (design.coil1_length_m - moved_to_coil2_m),
        "coil2_length_m": coil2_ratio * (design.coil2_length_m + moved_to_coil2_m),
        "filter_after_pd3": bool(rng.integers(2)),
    }
    return design.model_copy(update=changes)
