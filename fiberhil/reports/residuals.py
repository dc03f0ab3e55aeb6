"""What an amplifier's twin leaves unexplained."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fiberhil.core.units import Array
from fiberhil.formats.channel_csv import ChannelRecords

# By the name of each set, its records and their measured less predicted gains, as (records, channels) [dB].
# A dark channel has NaN.
Errors = dict[str, tuple[ChannelRecords, Array]]


def _style(name: str, place: int) -> dict[str, Any]:
    """Return how a set's points are drawn. An earlier set lies on top of a later one."""
    return {"s": 5, "alpha": 0.4, "linewidths": 0, "label": name, "zorder": 3 - place}


def draw_errors(axes: Axes, sets: Errors) -> None:
    """Draw the twin's errors against frequency."""
    for place, (name, (records, error_db)) in enumerate(sets.items()):
        frequency_thz = np.broadcast_to(records.frequency_thz, error_db.shape)
        axes.scatter(frequency_thz, error_db, **_style(name, place))
    axes.set(xlabel="Frequency (THz)", ylabel="Measured gain less the twin's (dB)")


def draw_residuals(figure: Figure, sets: Errors) -> None:
    """Draw the measured gains, and the twin's errors against frequency and against the load or the gain setting."""
    gains, by_frequency, by_condition = figure.subplots(1, 3)
    has_loads = any(np.isnan(error_db).any() for _, error_db in sets.values())
    for place, (name, (records, error_db)) in enumerate(sets.items()):
        is_lit = np.isfinite(error_db)
        frequency_thz = np.broadcast_to(records.frequency_thz, is_lit.shape)
        ripple_db = records.output_dbm - records.input_dbm - records.gain_db[:, None]
        gains.scatter(frequency_thz[is_lit], ripple_db[is_lit], **_style(name, place))

        of_each_record = is_lit.sum(axis=1) if has_loads else records.gain_db
        condition = np.broadcast_to(of_each_record[:, None], is_lit.shape)
        by_condition.scatter(condition[is_lit], error_db[is_lit], **_style(name, place))

    gains.set(xlabel="Frequency (THz)", ylabel="Measured gain less its setting (dB)")
    draw_errors(by_frequency, sets)
    condition_name = "Lit channels" if has_loads else "Gain setting (dB)"
    by_condition.set(xlabel=condition_name, ylim=by_frequency.get_ylim())
    for axes in (gains, by_frequency):
        axes.locator_params("x", nbins=5)
    by_condition.legend(markerscale=3)
