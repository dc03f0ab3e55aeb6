"""What one unit does when healthy, learnt from its own reference, and where later polls depart from that.

Each law is linear in a few terms, whose usual sizes are a prior that the reference overrules. What the reference does
not cover widens the law's own doubt, and with it what is tolerated.
"""

from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import LOST_DBM, OUTPUT_TARGET, Telemetry
from fiberhil.core.units import NEPER_PER_DB, Array, from_db, to_db
from fiberhil.diagnosis.amplifiers import checks
from fiberhil.diagnosis.amplifiers.spells import Marks, marked

TOLERANCE_DB = 0.1  # real units stayed within 0.04 dB of their laws over seven months
LOW_INPUT_DB = 1.0  # under the reference's lowest
_SIGMAS, _COVERED_DB = 3.0, 0.25  # a law whose own doubt is larger says nothing
_GROSS_DB = 1.0  # but it still shows a miss that is so far beyond that doubt
_ON_SETTING_DB = 0.05  # in constant power, the gain lies so near its idle setting only by chance
_USUAL_ASE_MW, _SCATTER_DB = from_db(-27.0), 0.03
_INDEPENDENT_POLLS = 30  # more share the errors of their law, and do not narrow it further


class _Law(NamedTuple):
    """`expected` and `sigma` are for each later poll, and `scatter` is the reference's own about it, in its `unit`."""

    expected: Array
    sigma: Array
    scatter: float


def _fitted(
    old: Array, seen: Array, unit: Array, new: Array, usual: list[float], spreads: list[float]
) -> _Law:
    """Fit `seen` by the terms `old`, each within `_SCATTER_DB` times its `unit`, and carry that over to the terms `new`."""
    prior, weights = np.diag(np.array(spreads) ** -2.0), np.ones(len(seen))
    for _ in range(3):  # a poll that was taken while the input moved counts little
        scaled = old.T * (weights * min(_INDEPENDENT_POLLS / len(seen), 1) / (_SCATTER_DB * unit) ** 2)
        covariance = np.linalg.inv(prior + scaled @ old)
        slopes = covariance @ (prior @ usual + scaled @ seen)
        errors = (seen - old @ slopes) / unit
        weights = 1 / (1 + (errors / (_SIGMAS * _SCATTER_DB)) ** 2)
    return _Law(
        new @ slopes, np.sqrt(((new @ covariance) * new).sum(axis=1)), 1.48 * float(np.median(np.abs(errors)))
    )


def _last_digit(values: Array) -> float:
    return 0.1 if np.allclose(values, values.round(1)) else 0.01


class Behavior:
    def __init__(self, reference: Telemetry) -> None:
        if not (working := checks.is_working(reference)).any():
            raise InputError("the reference has no poll with the amplifier at work")
        whole = reference.at(working)
        self.holds_power, self.lowest_input_dbm = checks.holds_power(whole), whole["pd1_dbm"].min()
        self.seems_in_gain = (
            self.holds_power is None
            and {"gain_db", "gain_set_db"} <= set(whole.names)
            and bool(np.median(np.abs(whole["gain_db"] - whole["gain_set_db"])) < _ON_SETTING_DB)
        )
        # Polls at an output limit show what output it holds, and nothing of its gain.
        is_free = np.ones(len(whole.time_s), bool) if self.holds_power else ~checks.is_held_down(whole)
        self.old, self.shows_gain = whole.at(is_free) if is_free.any() else whole, bool(is_free.any())
        # Where it does not, the setting may be one that a unit in constant power has no use for.
        self.keeps_its_setting = bool(checks.follows_its_setting(whole).mean() > 0.5)

    def marks(self, now: Telemetry) -> Marks:
        marks, working = dict(checks.plain_marks(now)), checks.is_working(now)
        is_low = now["pd1_dbm"] < self.lowest_input_dbm - LOW_INPUT_DB
        marks["low-input"] = np.fmin(marks["low-input"], marked(is_low, now["pd1_dbm"]))
        miss_db, slack_db = self._output(now, is_low)
        working &= ~(is_low & (now["pd1_dbm"] < LOST_DBM))  # with no signal, it has no target
        is_covered = np.isfinite(slack_db)
        plain_db = marks["target-missed"] if self.keeps_its_setting else np.nan
        if self.seems_in_gain:
            # If it now misses its setting and holds its output, that is a fault or the chance.
            is_covered &= np.isnan(plain_db) | (np.abs(miss_db) > slack_db)
            plain_db = np.where(np.isfinite(slack_db), np.nan, plain_db)
        marks["target-missed"] = np.where(
            is_covered, marked(working & (np.abs(miss_db) > slack_db), miss_db), plain_db
        )
        marks["outside-reference"] = marked(working & ~is_covered, now["pd1_dbm"])
        usable = working & is_covered
        if self._has(now, "voa_loss_db") and self.shows_gain and self.holds_power is not True:
            moved_db, slack_db = self._against(self._voa_law(now), now["voa_loss_db"])
            marks["mid-stage"] = marked(
                usable & self._is_in_gain(now) & (np.abs(moved_db) > slack_db), moved_db
            )
        return marks

    def _is_in_gain(self, now: Telemetry) -> Array:
        """The VOA follows the gain that is made, which is the set one only in constant gain."""
        is_sure = self.holds_power is False or (self.keeps_its_setting and "gain_db" in now)
        return (
            is_sure & ~checks.at_its_limit(now) & (checks.follows_its_setting(now) | ("gain_db" not in now))
        )

    def _has(self, now: Telemetry, name: str) -> bool:
        return name in now.names and name in self.old.names

    def _changes(self, now: Telemetry, name: str) -> tuple[Array, Array]:
        """Return a setting less the reference's usual one, in the reference and now."""
        if not self._has(now, name):
            return np.zeros(len(self.old.time_s)), np.zeros(len(now.time_s))
        return self.old[name] - (usual := np.median(self.old[name])), now[name] - usual

    def _against(self, law: _Law, values_db: Array) -> tuple[Array, Array]:
        """Return how far the values lie from the law, and how far they may; infinitely, where it says nothing."""
        slack_db = max(TOLERANCE_DB, 4 * law.scatter) + _SIGMAS * law.sigma + _last_digit(values_db)
        miss_db = values_db - law.expected
        says_something = (law.sigma < _COVERED_DB) | (np.abs(miss_db) > slack_db + _GROSS_DB)
        return miss_db, np.where(says_something, slack_db, np.inf)

    def _voa_law(self, now: Telemetry) -> _Law:
        """Its loss falls by a dB for each dB of gain, and by about 1.3 for each dB of tilt."""
        changes = zip(*(self._changes(now, name) for name in ("gain_set_db", "tilt_set_db")), strict=True)
        old, new = (np.column_stack([np.ones(len(gain)), gain, tilt]) for gain, tilt in changes)
        seen_db = self.old["voa_loss_db"]
        return _fitted(
            old, seen_db, np.ones(len(seen_db)), new, [float(np.median(seen_db)), -1, -1.3], [10, 0.02, 0.7]
        )

    def _output(self, now: Telemetry, is_low: Array) -> tuple[Array, Array]:
        """Where the reference's input never moved, it does not show the mode, and an output that suits either is sound."""
        by_gain, by_power = self._by_gain(now), self._by_power(now, is_low)
        if self.holds_power is not None:
            holds_now = checks.holds_power(now)
            has_changed = bool(holds_now or now.mode) and holds_now != self.holds_power
            miss_db, slack_db = by_power if self.holds_power else by_gain
            return miss_db, np.where(has_changed, np.inf, slack_db)
        is_nearer = (np.abs(by_power[0]) < np.abs(by_gain[0])) & self.shows_gain
        is_limited = checks.at_its_limit(now) & np.isinf(by_gain[1])
        is_held = (np.abs(by_power[0]) < by_power[1]) & np.isfinite(by_power[1])
        suits_power = is_held | (is_nearer & ~is_limited)
        return np.where(suits_power, by_power[0], by_gain[0]), np.where(suits_power, by_power[1], by_gain[1])

    def _by_power(self, now: Telemetry, is_low: Array) -> tuple[Array, Array]:
        old_db, new_db = self._changes(now, OUTPUT_TARGET)
        held_dbm = self.old["pd4_dbm"] - old_db
        law = _Law(np.median(held_dbm) + new_db, 0 * new_db, checks.spread(held_dbm) / 4)
        miss_db, slack_db = self._against(law, now["pd4_dbm"])
        # With too little input, a sound unit runs out of gain. It still has what the reference showed.
        shown_db = np.quantile(self.old["pd4_dbm"] - self.old["pd1_dbm"], 0.95)
        has_its_gain = now["pd4_dbm"] - now["pd1_dbm"] > shown_db - _GROSS_DB
        return miss_db, np.where(is_low & has_its_gain & (miss_db < -slack_db), np.inf, slack_db)

    def _by_gain(self, now: Telemetry) -> tuple[Array, Array]:
        """The output is the gain times the input and the ASE, which grows with the VOA's loss."""
        old_gain_db, new_gain_db = self._changes(now, "gain_set_db")
        gains_db = self.old["pd4_dbm"] - self.old["pd1_dbm"] - old_gain_db
        usual_db = (
            np.median(self.old["gain_set_db"])
            if self._has(now, "gain_set_db")
            else np.quantile(gains_db, 0.05)
        )

        def terms(one: Telemetry, gain_db: Array, tilt_db: Array) -> Array:
            input_mw, ase_mw = from_db(one["pd1_dbm"]), np.full(len(gain_db), _USUAL_ASE_MW)
            by_input = input_mw[:, None] * np.column_stack([np.ones(len(gain_db)), gain_db, tilt_db])
            return np.column_stack([by_input, ase_mw, ase_mw * (from_db(-gain_db) - 1), ase_mw * tilt_db])

        old_tilt_db, new_tilt_db = self._changes(now, "tilt_set_db")
        seen_mw = from_db(self.old["pd4_dbm"] - usual_db - old_gain_db)
        old, new = terms(self.old, old_gain_db, old_tilt_db), terms(now, new_gain_db, new_tilt_db)
        law = _fitted(
            old,
            seen_mw,
            NEPER_PER_DB * seen_mw,
            new,
            [1, 0, 0, 1, 0.3, 0],
            [0.3, 0.002, 0.002, 1.2, 0.5, 0.1],
        )
        expected_mw = law.expected.clip(1e-9)
        in_db = _Law(
            to_db(expected_mw) + usual_db + new_gain_db, law.sigma / expected_mw / NEPER_PER_DB, law.scatter
        )
        miss_db, slack_db = self._against(in_db, now["pd4_dbm"])
        # Past the reference's highest output, a lower one may be the unit's limit.
        is_limited = checks.at_its_limit(now) & (now["pd4_dbm"] > self.old["pd4_dbm"].max() - TOLERANCE_DB)
        if "gain_db" in self.old and not self.keeps_its_setting:
            return miss_db, np.full(len(miss_db), np.inf)
        is_past = (
            is_limited & (miss_db < -slack_db) & (now["pd1_dbm"] > self.old["pd1_dbm"].max() + TOLERANCE_DB)
        )
        return miss_db, np.where(is_past | (not self.shows_gain), np.inf, slack_db)
