"""The laws that a healthy unit's output and VOA follow, fitted to its own reference.

Each law is linear in a few terms, whose usual sizes are a prior that the reference overrules. Where the reference has
little data, the law's standard error is large.
"""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import NEPER_PER_DB, Array, from_db, to_db
from fiberhil.diagnosis.amplifiers.polls import MOVED_DB, USUAL_ASE_DBM, Polls
from fiberhil.diagnosis.amplifiers.robust import spread, trimmed_range

_SCATTER_DB = 0.03  # of one poll about its law, in real units
_OUTLIER_SIGMAS = 3.0  # a poll that is so far off counts half
_ROBUST_ROUNDS = 3  # of reweighting; more change nothing
_INDEPENDENT_POLLS = 30  # more polls share the errors of their law, and do not narrow it further
_MEDIAN_TO_SIGMA = 1.48  # the standard deviation of normal errors, over their median size
_SPREAD_TO_SIGMA = 0.25  # and over the range that nearly all of them lie in


class Prediction(NamedTuple):
    """What a law expects at each later poll, with its standard error, and the reference's scatter about the law."""

    expected: Array
    standard_error: Array
    scatter_db: float


class _Term(NamedTuple):
    """One term of a law: its values in the reference and now, and the prior of its slope."""

    then: Array
    now: Array
    usual_slope: float
    slope_sigma: float


class _Change(NamedTuple):
    """A setting less the reference's usual one, in the reference and now."""

    then_db: Array
    now_db: Array


def _fit(terms: list[_Term], seen: Array, size_of_a_db: Array) -> Prediction:
    """Fit what was `seen` in the reference, and carry that over to the present polls.

    `size_of_a_db` is by how much an error of 1 dB changes each value that was seen.
    """
    then = np.column_stack([term.then for term in terms])
    now = np.column_stack([term.now for term in terms])
    usual_slopes = np.array([term.usual_slope for term in terms])
    prior = np.diag([term.slope_sigma**-2 for term in terms])
    share = min(_INDEPENDENT_POLLS / len(seen), 1)

    weights = np.ones(len(seen))
    scatter_db = 0.0
    for _ in range(_ROBUST_ROUNDS):  # a poll that was taken while the input moved counts little
        sigma_db = max(scatter_db, _SCATTER_DB)
        weighted = then.T * (weights * share / (sigma_db * size_of_a_db) ** 2)
        covariance = np.linalg.inv(prior + weighted @ then)
        slopes = covariance @ (prior @ usual_slopes + weighted @ seen)
        errors_db = (seen - then @ slopes) / size_of_a_db
        scatter_db = _MEDIAN_TO_SIGMA * float(np.median(np.abs(errors_db)))
        weights = 1 / (1 + (errors_db / (_OUTLIER_SIGMAS * sigma_db)) ** 2)
    standard_error = np.sqrt(((now @ covariance) * now).sum(axis=1))
    return Prediction(now @ slopes, standard_error, scatter_db)


def _change(then: Array, now: Array) -> _Change:
    """Return how a setting differs from its usual value. One that either log lacks is taken to be unchanged."""
    if np.isnan(then).any() or np.isnan(now).all():
        return _Change(np.zeros(len(then)), np.zeros(len(now)))
    usual = np.median(then)
    return _Change(then - usual, np.nan_to_num(now - usual))


def output_in_constant_power(reference: Polls, is_used: Array, polls: Polls) -> Prediction:
    """Predict the power at the port [dBm]. It is that of these polls of the reference, moved as the set point has."""
    set_point = _change(reference.output_set_dbm[is_used], polls.output_set_dbm)
    held_dbm = reference.port_dbm[is_used] - set_point.then_db
    expected_dbm = np.median(held_dbm) + set_point.now_db
    return Prediction(expected_dbm, np.zeros(len(polls)), _SPREAD_TO_SIGMA * spread(held_dbm))


def output_in_constant_gain(reference: Polls, is_used: Array, polls: Polls) -> Prediction:
    """Predict the output [dBm]: the gain times the input and the ASE, which grows with the VOA's loss."""
    gain = _change(reference.gain_set_db[is_used], polls.gain_set_db)
    tilt = _change(reference.setting("tilt_set_db")[is_used], polls.setting("tilt_set_db"))
    usual_gain_db, _ = trimmed_range(
        reference.gain_db[is_used] - gain.then_db
    )  # the lowest has the least ASE
    if reference.is_on_setting[is_used].mean() > 0.5 and not np.isnan(reference.gain_set_db[is_used]).any():
        usual_gain_db = float(np.median(reference.gain_set_db[is_used]))

    # An input that moves only by its monitor's noise would seem to be one that the output does not follow.
    input_dbm = reference.input_dbm[is_used]
    noise_db = np.zeros(len(input_dbm))
    if spread(input_dbm) < MOVED_DB:
        noise_db = input_dbm - np.median(input_dbm)

    then_mw = from_db(input_dbm - noise_db)
    now_mw = from_db(polls.input_dbm)
    ase_mw = from_db(USUAL_ASE_DBM)
    added_loss_then = from_db(-gain.then_db) - 1  # a lower gain is made by more loss in the VOA
    added_loss_now = from_db(-gain.now_db) - 1
    # The law gives the output over the gain, in mW. Its slopes' priors are assumed.
    terms = [
        # The signal, and how its gain errs with the gain and the tilt settings
        _Term(then_mw, now_mw, usual_slope=1, slope_sigma=0.3),
        _Term(then_mw * gain.then_db, now_mw * gain.now_db, usual_slope=0, slope_sigma=0.002),
        _Term(then_mw * tilt.then_db, now_mw * tilt.now_db, usual_slope=0, slope_sigma=0.002),
        # The ASE, and how it grows with the VOA's loss and with the tilt
        _Term(np.full(len(then_mw), ase_mw), np.full(len(now_mw), ase_mw), usual_slope=1, slope_sigma=1.2),
        _Term(ase_mw * added_loss_then, ase_mw * added_loss_now, usual_slope=0.3, slope_sigma=0.5),
        _Term(ase_mw * tilt.then_db, ase_mw * tilt.now_db, usual_slope=0, slope_sigma=0.1),
    ]
    referred_mw = from_db(reference.output_dbm[is_used] - noise_db - usual_gain_db - gain.then_db)
    law = _fit(terms, referred_mw, NEPER_PER_DB * referred_mw)
    expected_mw = law.expected.clip(1e-9)
    expected_dbm = to_db(expected_mw) + usual_gain_db + gain.now_db
    return Prediction(expected_dbm, law.standard_error / expected_mw / NEPER_PER_DB, law.scatter_db)


def voa_loss(reference: Polls, is_used: Array, polls: Polls) -> Prediction:
    """Predict the VOA's loss [dB]. It falls by a dB for each dB of gain, and by about 1.3 for each dB of tilt."""
    gain = _change(reference.gain_set_db[is_used], polls.gain_set_db)
    tilt = _change(reference.setting("tilt_set_db")[is_used], polls.setting("tilt_set_db"))
    loss_db = reference.reading("voa_loss_db")[is_used]
    terms = [
        _Term(
            np.ones(len(loss_db)), np.ones(len(polls)), usual_slope=float(np.median(loss_db)), slope_sigma=10
        ),
        _Term(gain.then_db, gain.now_db, usual_slope=-1, slope_sigma=0.02),
        _Term(tilt.then_db, tilt.now_db, usual_slope=-1.3, slope_sigma=0.7),
    ]
    return _fit(terms, loss_db, np.ones(len(loss_db)))
