"""Calibrate the simulated amplifier to a real unit's channel powers."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import PLANCK_J_S, Array, from_db, to_db
from fiberhil.formats.channel_csv import ChannelRecords
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, ChannelPlan, Operation, controller, loop
from fiberhil.simulator.edfa.design import MAX_GAIN_RANGE_DB
from fiberhil.simulator.edfa.hardware import severity_row


class _Prior(NamedTuple):
    """A parameter's nominal value, how far units may lie from it, and the reading without which it is not fitted."""

    nominal: float
    spread: float
    needs: str = ""


# Keys are paths in the scenario's `[amplifier]`, but for those of the channel monitors, which are no part of it.
_PRIORS = {
    "calibration.gain_error_db": _Prior(0, 1),
    "calibration.midstage_error_db": _Prior(0, 2),
    "calibration.tilt_ratio": _Prior(1, 0.7),
    "calibration.ase_error_db": _Prior(0, 1),
    "calibration.ase_per_voa_error_db": _Prior(0, 1),
    "calibration.input_error_db": _Prior(0, 1, "pd1_dbm"),
    "calibration.stage1_error_db": _Prior(0, 1.5),
    "passive3_db": _Prior(0.7, 0.5, "pd3_dbm"),
    "pump1.threshold_ma": _Prior(55, 12, "pump1_current_ma"),
    "pump1.slope_w_per_a": _Prior(0.675, 0.13, "pump1_current_ma"),
    "pump2.threshold_ma": _Prior(55, 12, "pump2_current_ma"),
    "pump2.slope_w_per_a": _Prior(0.675, 0.13, "pump2_current_ma"),
    "monitor.band_db_ghz": _Prior(15, 4),  # the band whose ASE counts as the channel's
    "monitor.offset_db": _Prior(0, 0.3),
    "monitor.offset_db_per_db": _Prior(
        0, 0.1
    ),  # for each dB of gain setting, as monitors are not quite linear
    # Taps and monitors respond a little differently across the band.
    **{f"monitor.shape{order}_db": _Prior(0, 0.15) for order in range(1, 11)},
}
_LOWEST = {"passive3_db": 0.0}
_MAX_SPREADS, _GAIN_HEADROOM_DB = 4.0, 5
_RIPPLE_STEP_THZ, _RIPPLE_SPREAD_DB = 0.2, 0.5
_NOISE_DB, _CHANNEL_SPREAD_DB = 0.06, 0.04
# A working unit holds its gain within a dB or two, and the twins of real ones miss by under 0.1 dB.
_WORKING_DB, _USABLE_ERROR_DB = 5.0, 0.5
_MIN_RECORDS, _OUTLIER_DB, _OUTLIER_SIGMAS = 5, 0.3, 5


@dataclass(frozen=True)
class AmplifierTwin:
    """`values` holds the fitted parameters. Those in `undetermined` stay nominal; `outliers` names records left out."""

    base: dict[str, float]
    frequency_thz: Array
    values: dict[str, float]
    ripple_thz: Array
    ripple_db: Array
    channel_offset_db: Array
    typical: Operation
    undetermined: tuple[str, ...] = ()
    outliers: tuple[str, ...] = ()

    def design(self) -> dict[str, Any]:
        table: dict[str, Any] = self.base | {
            "calibration": {
                "ripple_thz": self.ripple_thz.round(4).tolist(),
                "ripple_db": self.ripple_db.round(5).tolist(),
            }
        }
        for name, value in self.values.items():
            group, _, key = name.rpartition(".")
            if group != "monitor":
                (table.setdefault(group, {}) if group else table)[key] = round(value, 5)
        return table

    def tables(self) -> dict[str, Any]:
        """Return the scenario, as TOML holds it."""
        return {
            "format_version": 1,
            "amplifier": self.design(),
            "channels": {"frequency_thz": self.frequency_thz.tolist()},
            "operation": self.typical.model_dump(include={"gain_db", "tilt_db", "input_dbm"}),
        }

    def errors(self, records: ChannelRecords) -> tuple[Array, dict[str, Array]]:
        """Return measured less predicted, in dB: of each channel's gain, and of each of the module's readings."""
        frequency_thz = np.union1d(self.frequency_thz, records.frequency_thz)
        at = np.searchsorted(frequency_thz, records.frequency_thz)
        amplifier = Amplifier(
            AmplifierDesign(**self.design()), ChannelPlan(frequency_thz=frequency_thz.tolist())
        )
        settings = np.repeat(controller.settings_for(self.typical), len(records.names))
        settings["gain_db"], settings["tilt_db"] = records.gain_db, records.tilt_db
        input_mw = np.zeros((len(settings), len(frequency_thz)))
        input_mw[:, at] = np.nan_to_num(from_db(records.input_dbm))
        healthy = np.tile(severity_row({}), (len(settings), 1))
        response = loop.settle(
            amplifier.optics, amplifier.steps(settings, healthy, self.typical.temperature_c), input_mw
        )

        band, offset_db, slope, *shape_db = (
            self.values.get(name, prior.nominal) for name, prior in _PRIORS.items() if "monitor" in name
        )
        ase_mw = response.ase_photons[:, at] * PLANCK_J_S * records.frequency_thz * from_db(band) * 1e24
        offsets_db = np.zeros(len(frequency_thz))
        offsets_db[np.searchsorted(frequency_thz, self.frequency_thz)] = self.channel_offset_db
        output_dbm = (
            to_db(response.gain[:, at] * from_db(records.input_dbm) + ase_mw) + offsets_db[at] + offset_db
        )
        output_dbm += slope * (records.gain_db - self.typical.gain_db)[:, None]
        across = np.interp(records.frequency_thz, self.frequency_thz[[0, -1]], [-1, 1])
        output_dbm += np.polynomial.legendre.legval(across, [0, *shape_db])
        readings = dict(zip(FEATURE_NAMES, amplifier.read(response).T, strict=True))
        return records.output_dbm - output_dbm, {
            name: to_db(values / readings[name].clip(1e-3))
            if name.endswith("_ma")
            else values - readings[name]
            for name, values in records.readings.items()
        }


def _total_dbm(channel_dbm: Array) -> Array:
    return to_db(np.nansum(from_db(channel_dbm), axis=1))


def _nominal(records: ChannelRecords) -> AmplifierTwin:
    """Widen the design's limits to take in every record."""
    design = AmplifierDesign()
    input_dbm, output_dbm = _total_dbm(records.input_dbm), _total_dbm(records.output_dbm)
    # The design is scaled to the gains in use: a booster run at 18 dB is no 35 dB amplifier turned down.
    gain_max_db = min(math.ceil(records.gain_db.max()) + _GAIN_HEADROOM_DB, design.gain_max_db)
    lowest_db = math.floor(records.gain_db.min())
    scale = (gain_max_db + 4) / (design.gain_max_db + 4)
    base = {
        "filter_after_pd3": True,
        "gain_max_db": gain_max_db,
        **{
            name: round(scale * getattr(design, name), 1)
            for name in ("coil1_length_m", "coil2_length_m", "stage1_gain_db")
        },
        "gain_min_db": min(
            design.gain_min_db, max(lowest_db - _GAIN_HEADROOM_DB, gain_max_db - MAX_GAIN_RANGE_DB)
        ),
        "input_max_dbm": max(design.input_max_dbm, math.ceil(input_dbm.max())),
        "output_limit_dbm": max(design.output_limit_dbm, math.ceil(output_dbm.max()) + 1),
        "los_threshold_dbm": min(design.los_threshold_dbm, max(math.floor(input_dbm.min()) - 5, -55)),
    }
    low_thz, high_thz = records.frequency_thz[[0, -1]]
    ripple_thz = np.linspace(low_thz, high_thz, math.ceil((high_thz - low_thz) / _RIPPLE_STEP_THZ) + 1)
    fullest = int(input_dbm.argmax())
    typical = Operation(
        gain_db=records.gain_db[fullest],
        tilt_db=records.tilt_db[fullest],
        input_dbm=round(input_dbm[fullest], 1),
    )
    return AmplifierTwin(
        base, records.frequency_thz, {}, ripple_thz, 0 * ripple_thz, 0 * records.frequency_thz, typical
    )


def _solve(
    start: AmplifierTwin, records: ChannelRecords, names: list[str], kept: Array
) -> tuple[AmplifierTwin, Array]:
    """Return the best twin, and each named parameter's remaining doubt as a share of its prior spread."""
    nominal, spread = np.array([_PRIORS[name][:2] for name in names]).T
    lit = np.isfinite(records.input_dbm) & kept[:, None]
    # A full band says little more about the loop than a few channels do.
    weight = (
        np.broadcast_to(np.minimum(10 / lit.sum(axis=1, keepdims=True).clip(1), 1) ** 0.25, lit.shape) * lit
    )

    def twin_at(x: Array) -> tuple[AmplifierTwin, Array]:
        values = dict(zip(names, (nominal + spread * x[: len(names)]).tolist(), strict=True))
        ripple_db = _RIPPLE_SPREAD_DB * x[len(names) :]
        twin = replace(
            start, values=values, ripple_db=ripple_db, channel_offset_db=0 * start.channel_offset_db
        )
        error_db, readings_db = twin.errors(records)
        error_db = np.nan_to_num(error_db)
        # Each channel's monitor offset has a closed form, so the search need not carry it.
        offset_db = (weight**2 * error_db).sum(axis=0) / (
            (weight**2).sum(axis=0) + (_NOISE_DB / _CHANNEL_SPREAD_DB) ** 2
        )
        misfit = (
            np.concatenate(
                [(weight * (error_db - offset_db))[lit], *(one[kept] for one in readings_db.values())]
            )
            / _NOISE_DB
        )
        robust = np.sign(misfit) * np.sqrt(8 * (np.sqrt(1 + misfit**2 / 4) - 1))
        return replace(twin, channel_offset_db=offset_db), np.concatenate(
            [robust, offset_db / _CHANNEL_SPREAD_DB, x]
        )

    def jacobian(x: Array) -> Array:
        return optimize.approx_fprime(x, lambda x: twin_at(x)[1], 0.03)  # well above the loop's own tolerance

    given = np.array([start.values.get(name, _PRIORS[name].nominal) for name in names])
    first = np.concatenate([(given - nominal) / spread, start.ripple_db / _RIPPLE_SPREAD_DB])
    bounds = np.full((2, len(first)), [[-_MAX_SPREADS], [_MAX_SPREADS - 0.1]])
    bounds[0, : len(names)] = [
        max((_LOWEST.get(name, -np.inf) - a) / b, -_MAX_SPREADS)
        for name, a, b in zip(names, nominal, spread, strict=True)
    ]
    bounds[1, : len(names)] = np.where(np.isin(names, "calibration.tilt_ratio"), 2.7, bounds[1, : len(names)])
    best = optimize.least_squares(
        lambda x: twin_at(x)[1], first.clip(*bounds), jacobian, bounds, ftol=3e-3, max_nfev=12
    )
    doubts = np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac)))
    return twin_at(best.x)[0], doubts[: len(names)]


def check_covered(records: ChannelRecords, others: ChannelRecords) -> None:
    """Refuse other records whose settings the twin of `records` cannot be given. It would stop at its own limits."""
    design = AmplifierDesign(**_nominal(records).design())
    for gain_db in (others.gain_db.min(), others.gain_db.max()):
        in_range("target_gain_db", gain_db, design.gain_min_db, design.gain_max_db)
    in_range("the total output_dbm", _total_dbm(others.output_dbm).max(), -math.inf, design.output_limit_dbm)
    in_range(
        "the total input_dbm",
        _total_dbm(others.input_dbm).min(),
        design.los_threshold_dbm,
        design.input_max_dbm,
    )


def fit_amplifier(records: ChannelRecords) -> AmplifierTwin:
    if len(records.names) < _MIN_RECORDS:
        raise InputError(f"a fit needs at least {_MIN_RECORDS} records, and there are {len(records.names)}")
    missed_db = np.median(records.gain_db - np.nanmedian(records.output_dbm - records.input_dbm, axis=1))
    if abs(missed_db) > _WORKING_DB:
        raise InputError(
            f"the channels gain {abs(missed_db):.1f} dB {'less' if missed_db > 0 else 'more'} than target_gain_db, "
            f"and at most {_WORKING_DB:g} is allowed: the unit is not at work, or the powers are not at its ports"
        )
    names = [name for name, prior in _PRIORS.items() if prior.needs in ("", *records.readings)]
    twin, doubts = _solve(_nominal(records), records, names, kept := np.ones(len(records.names), bool))
    error_db = np.nanmean(np.abs(twin.errors(records)[0]), axis=1)
    kept = error_db < max(_OUTLIER_DB, _OUTLIER_SIGMAS * np.median(error_db))
    # A parameter that the data hardly narrows would only follow the noise.
    names = [
        name
        for name, doubt in zip(names, doubts, strict=True)
        if doubt < 0.9 or name == "calibration.gain_error_db"
    ]
    twin = _solve(twin, records, names, kept)[0]
    if (left_db := np.nanmean(np.abs(twin.errors(records)[0][kept]))) > _USABLE_ERROR_DB:
        raise InputError(
            f"the best twin misses these gains by {left_db:.2f} dB on average, "
            f"and at most {_USABLE_ERROR_DB:g} is allowed: they are not of one working unit in constant gain"
        )
    return replace(
        twin,
        undetermined=tuple(name for name in _PRIORS if name not in names),
        outliers=tuple(name for name, keep in zip(records.names, kept, strict=True) if not keep),
    )
