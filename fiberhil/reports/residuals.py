"""What an amplifier's twin leaves unexplained."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fiberhil.core.units import Array
from fiberhil.formats.channel_csv import ChannelRecords


def draw_errors(axes: Axes, sets: dict[str, tuple[ChannelRecords, Array]]) -> None:
    for layer, (name, (records, error_db)) in enumerate(sets.items()):
        frequency_thz = np.broadcast_to(records.frequency_thz, error_db.shape)
        axes.scatter(frequency_thz, error_db, s=5, alpha=0.4, linewidths=0, label=name, zorder=3 - layer)
    axes.set(xlabel="Frequency (THz)", ylabel="Measured gain less the twin's (dB)")


def draw_residuals(figure: Figure, sets: dict[str, tuple[ChannelRecords, Array]]) -> None:
    """Each set is its records, and their measured less predicted gains."""
    gains, by_frequency, by_loading = figure.subplots(1, 3)
    has_loads = any(np.isnan(error_db).any() for _, error_db in sets.values())
    for layer, (name, (records, error_db)) in enumerate(sets.items()):
        lit = np.isfinite(error_db)
        by_record = lit.sum(axis=1) if has_loads else records.gain_db
        frequency_thz, loading = (
            np.broadcast_to(one, lit.shape)[lit] for one in (records.frequency_thz, by_record[:, None])
        )
        style = {"s": 5, "alpha": 0.4, "linewidths": 0, "label": name, "zorder": 3 - layer}
        gains.scatter(
            frequency_thz, (records.output_dbm - records.input_dbm - records.gain_db[:, None])[lit], **style
        )
        by_loading.scatter(loading, error_db[lit], **style)
    gains.set(xlabel="Frequency (THz)", ylabel="Measured gain less its setting (dB)")
    draw_errors(by_frequency, sets)
    by_loading.set(xlabel="Lit channels" if has_loads else "Gain setting (dB)", ylim=by_frequency.get_ylim())
    for axes in (gains, by_frequency):
        axes.locator_params("x", nbins=5)
    by_loading.legend(markerscale=3)
