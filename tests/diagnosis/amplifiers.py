"""Telemetry for tests, written from the closed form of an amplifier and not by the simulator."""

import dataclasses

import numpy as np

from fiberhil.core.telemetry import Amplifiers, Telemetry

POLLS = 30
NUMBERS = np.arange(POLLS)
STEADY = np.full(POLLS, -15.0)
WANDERING = -15 + 0.4 * np.sin(NUMBERS / 2)
LATER = NUMBERS >= 18
NEWEST = NUMBERS == POLLS - 1
DARK_DBM = -60.0
_ASE_MW = 0.002  # referred to the input


def polls(input_dbm, output_dbm, unit="", mode="", **more):
    columns = {"pd1_dbm": input_dbm, "pd4_dbm": output_dbm} | more
    values = np.column_stack(np.broadcast_arrays(*columns.values())).astype(float).round(2)
    return Telemetry(10.0 * np.arange(len(values)), values, tuple(columns), unit=unit, mode=mode)


def amplified(input_dbm, gain_db=20.0):
    return gain_db + 10 * np.log10(10 ** (input_dbm / 10) + _ASE_MW)


def in_constant_gain(input_dbm, gain_db=20.0, less_db=0.0, **more):
    return polls(input_dbm, amplified(input_dbm, gain_db) - less_db, gain_set_db=gain_db, **more)


def noisy(telemetry, seed=0, noise_db=0.01):
    is_power = np.isin(telemetry.names, ["pd1_dbm", "pd4_dbm"])
    noise = noise_db * np.random.default_rng(seed).standard_normal(telemetry.values.shape)
    return dataclasses.replace(telemetry, values=(telemetry.values + is_power * noise).round(2))


def with_columns(telemetry, names):
    kept = [name for name in telemetry.names if name in names]
    values = np.column_stack([telemetry[name] for name in kept])
    return dataclasses.replace(telemetry, values=values, names=tuple(kept))


def line(added_db=None, dead="", names="ABCD"):
    """Amplifiers of 20 dB behind spans of 20 dB. `added_db` is the extra loss before some of them."""
    units = []
    input_dbm = STEADY + 5
    for name in names:
        input_dbm = np.maximum(input_dbm - (added_db or {}).get(name, 0), DARK_DBM)
        is_dark = (input_dbm < -35) | (LATER & (name == dead))
        output_dbm = np.where(is_dark, DARK_DBM, input_dbm + 20)
        units.append(polls(input_dbm, output_dbm, unit=name))
        input_dbm = output_dbm - 20
    return Amplifiers(tuple(units))


def standing(result):
    return {finding.code for finding in result.findings if finding.effect != "note"}


def pump_log(time_h, worn_db=0.0, input_dbm=-12.0, case_c=None, unit="", seed=0):
    """A pump of 200 mA, whose current rises by 0.6 dB for each dB of input, and by 0.02 dB for each °C."""
    rng = np.random.default_rng(seed)
    input_dbm = np.broadcast_to(input_dbm, len(time_h))
    current_db = worn_db + 0.6 * (input_dbm + 12)
    more = {}
    if case_c is not None:
        current_db = current_db + 0.02 * (case_c - 25)
        more["case_temperature_c"] = case_c
    current_ma = 200 * 10 ** (current_db / 10) + rng.normal(0, 0.15, len(time_h))
    log = polls(input_dbm, amplified(input_dbm), unit=unit, pump1_current_ma=current_ma.round(1), **more)
    return dataclasses.replace(noisy(log, seed), time_s=3600 * time_h)
