"""Diagnosing, viewing and fitting traces and telemetry."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pyotdr.read import sorparse
from sklearn.ensemble import HistGradientBoostingRegressor

import fiberhil
from benchmarks.command_cases.case import Case, Work
from benchmarks.command_cases.inputs import (
    FEW_POINTS,
    FEW_POLLS,
    MANY_POINTS,
    MANY_POLLS,
    amplifier_scenario,
    link_scenario,
    write_simulation,
    write_traces,
)
from fiberhil.simulator.edfa import Amplifier, ChannelPlan, Operation

_CHANNEL_MONITOR_SIGMA_DB = 0.05  # assumed


class SpectraSize(NamedTuple):
    records: int
    channels: int


def diagnose_trace(points):
    write_simulation(link_scenario(points), "link.sor")
    return Case(
        size=f"{points:,} points",
        function=lambda: fiberhil.diagnose("link.sor"),
        floor=lambda: sorparse("link.sor"),
        command="diagnose link.sor",
    )


def _diagnose_traces(samples):
    return list(fiberhil.diagnose_files("traces", workers=1, samples=samples, progress=False))


def diagnose_folder(count):
    write_traces(count)
    return Case(
        size=f"{count} files",
        function=lambda: fiberhil.write(_diagnose_traces(samples="pictures"), "report.html", overwrite=True),
        floor=lambda: _diagnose_traces(samples=False),
        command="diagnose traces --report report.html --force",
    )


def diagnose_telemetry(polls):
    write_simulation(amplifier_scenario(polls), "log.csv")
    return Case(
        size=f"{polls:,} polls",
        function=lambda: fiberhil.diagnose("log.csv"),
        floor=lambda: pd.read_csv("log.csv", comment="#"),
        command="diagnose log.csv",
    )


def diagnose_against_reference(polls):
    write_simulation(amplifier_scenario(polls), "log.csv")
    write_simulation(amplifier_scenario(FEW_POLLS, fault="normal"), "healthy.csv")

    def read_both():
        pd.read_csv("log.csv", comment="#")
        pd.read_csv("healthy.csv", comment="#")

    return Case(
        size=f"{polls:,} polls",
        function=lambda: fiberhil.diagnose("log.csv", "healthy.csv"),
        floor=read_both,
        command="diagnose log.csv --reference healthy.csv",
    )


def judge_cable(fibers):
    cable = {"fibers": fibers, "closures_m": [3500, 7000], "length_m": 11_000}
    fiberhil.write(fiberhil.simulate({"cable": cable}), "job")

    def diagnose_each_file():
        for path in Path("job").rglob("*.sor"):
            fiberhil.diagnose(path)

    return Case(
        size=f"{fibers} fibers",
        function=lambda: fiberhil.cable("job/from_a", "job/from_b", progress=False),
        floor=diagnose_each_file,
        command="cable job/from_a job/from_b",
    )


def view_folder(count):
    """This is the time until the viewer serves. The benchmark `viewer` times what is done in it afterwards."""
    write_traces(count)
    return Case(
        size=f"{count} files",
        function=lambda: fiberhil.view("traces", progress=False).close(),
        floor=lambda: _diagnose_traces(samples=False),
        command="view traces --no-browser",
        is_server=True,
    )


def fit_link(points):
    write_simulation(link_scenario(points), "link.sor")
    return Case(
        size=f"{points:,} points",
        function=lambda: fiberhil.fit("link.sor", progress=False),
        floor=lambda: fiberhil.diagnose("link.sor"),
        command="fit link.sor -o twin.toml --force",
    )


def _measured_spectra(size):
    """Return the power of each channel into and out of a simulated amplifier, at random gains and inputs."""
    rng = np.random.default_rng(0)
    amplifier = Amplifier(channels=ChannelPlan(count=size.channels), unit=3)
    records = []
    for record in range(size.records):
        gain_db = rng.integers(22, 30)
        total_input_dbm = rng.uniform(-28, -12)
        state = amplifier.steady_state(Operation(gain_db=gain_db, input_dbm=total_input_dbm))
        channel_input_dbm = total_input_dbm - 10 * np.log10(size.channels)
        noise_db = rng.normal(0, _CHANNEL_MONITOR_SIGMA_DB, size.channels)
        columns = {
            "record": record,
            "target_gain_db": gain_db,
            "frequency_thz": state.frequency_thz,
            "input_dbm": channel_input_dbm,
            "output_dbm": channel_input_dbm + state.channel_gain_db + noise_db,
        }
        records.append(pd.DataFrame(columns))
    return pd.concat(records, ignore_index=True)


def fit_amplifier(size):
    spectra = _measured_spectra(size)
    spectra.to_csv("spectra.csv", index=False)
    features = spectra[["target_gain_db", "frequency_thz", "input_dbm"]]
    gain_db = spectra.output_dbm - spectra.input_dbm
    return Case(
        size=f"{size.records} records of {size.channels} channels",
        function=lambda: fiberhil.fit("spectra.csv", progress=False),
        floor=lambda: HistGradientBoostingRegressor().fit(features, gain_db),
        command="fit spectra.csv -o twin.toml --force",
    )


WORKS = [
    Work(
        "diagnose a trace",
        diagnose_trace,
        FEW_POINTS,
        MANY_POINTS,
        floor="pyotdr only reading it",
        floor_imports="torch",
    ),
    Work(
        "diagnose a folder, with a report",
        diagnose_folder,
        5,
        500,
        floor="the same with none",
        floor_imports="torch",
    ),
    Work(
        "diagnose telemetry by the model",
        diagnose_telemetry,
        FEW_POLLS,
        MANY_POLLS,
        floor="pandas only reading it",
        floor_imports="pandas",
    ),
    Work(
        "diagnose it against a reference",
        diagnose_against_reference,
        FEW_POLLS,
        MANY_POLLS,
        floor="pandas only reading both",
        floor_imports="pandas, numba",
    ),
    Work("cable", judge_cable, 12, 144, floor="diagnosing its files", floor_imports="torch"),
    Work(
        "view a folder",
        view_folder,
        5,
        500,
        floor="diagnosing its files",
        floor_imports="torch, bokeh.plotting, bokeh.server.server",
    ),
    Work("fit a link", fit_link, FEW_POINTS, 120_000, floor="diagnosing it", floor_imports="torch, numba"),
    Work(
        "fit an amplifier",
        fit_amplifier,
        SpectraSize(records=20, channels=9),
        SpectraSize(records=150, channels=64),
        floor="boosted trees on its records",
        floor_imports="sklearn.ensemble",
    ),
]
