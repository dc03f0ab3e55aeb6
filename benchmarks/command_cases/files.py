"""Reading, writing, converting and plotting."""

import h5py
import numpy as np
import otdrs
import pandas as pd
from matplotlib.figure import Figure

import fiberhil
from benchmarks.command_cases.case import Case, Work
from benchmarks.command_cases.inputs import (
    FEW_POINTS,
    FEW_POLLS,
    MANY_POINTS,
    MANY_POLLS,
    amplifier_scenario,
    link_scenario,
    write_dataset,
    write_simulation,
    write_traces,
)


def read_sor(points):
    write_simulation(link_scenario(points), "link.sor")
    return Case(
        size=f"{points:,} points",
        function=lambda: fiberhil.read("link.sor"),
        floor=lambda: otdrs.parse_file("link.sor"),
        command="inspect link.sor",
    )


def read_csv(polls):
    write_simulation(amplifier_scenario(polls), "log.csv")
    return Case(
        size=f"{polls:,} polls",
        function=lambda: fiberhil.read("log.csv"),
        floor=lambda: pd.read_csv("log.csv", comment="#"),
        command="inspect log.csv",
    )


def write_csv(polls):
    telemetry = fiberhil.simulate(amplifier_scenario(polls)).record
    frame = telemetry.to_frame()
    return Case(
        size=f"{polls:,} polls",
        function=lambda: fiberhil.write(telemetry, "ours.csv", overwrite=True),
        floor=lambda: frame.to_csv("floor.csv"),
    )


def inspect_dataset(count):
    with write_dataset("edfa-itst", count) as data:
        array_names = data.arrays

    def read_every_array():
        with h5py.File("data.h5") as file:
            return [file[name][:] for name in array_names]

    return Case(
        size=f"{count:,} windows",
        function=lambda: fiberhil.inspect("data.h5"),
        floor=read_every_array,
        command="inspect data.h5",
    )


def convert_to_csv(count):
    paths = write_traces(count)

    def convert_with_peers():
        for path in paths:
            samples = otdrs.parse_file(str(path)).data_points.scale_factors[0].data
            level_db = np.array(samples) / -1e3
            distance_m = np.arange(len(level_db)) / 4
            pd.DataFrame({"m": distance_m, "dB": level_db}).to_csv("floor.csv", index=False)

    return Case(
        size=f"{count} files",
        function=lambda: fiberhil.convert("traces", "out", overwrite=True, progress=False),
        floor=convert_with_peers,
        command="convert traces -o out --force",
    )


def plot_trace(points):
    trace = write_simulation(link_scenario(points), "link.sor").record

    def plot_one_line():
        figure = Figure(figsize=(10, 5), dpi=110)
        figure.subplots().plot(trace.distance_m, trace.level_db)
        figure.savefig("floor.png")

    return Case(
        size=f"{points:,} points",
        function=lambda: fiberhil.write(trace, "ours.png", overwrite=True),
        floor=plot_one_line,
        command="inspect link.sor --plot ours.png --force",
    )


WORKS = [
    Work("read a .sor", read_sor, FEW_POINTS, MANY_POINTS, floor="otdrs", floor_imports="otdrs"),
    Work("read a CSV", read_csv, FEW_POLLS, MANY_POLLS, floor="pandas", floor_imports="pandas"),
    Work("write a CSV", write_csv, FEW_POLLS, MANY_POLLS, floor="pandas", floor_imports="pandas"),
    Work("inspect a dataset", inspect_dataset, 240, 9600, floor="h5py reading it", floor_imports="h5py"),
    Work(
        "convert .sor to CSV", convert_to_csv, 3, 150, floor="otdrs and pandas", floor_imports="otdrs, pandas"
    ),
    Work(
        "plot a trace",
        plot_trace,
        FEW_POINTS,
        MANY_POINTS,
        floor="one matplotlib line",
        floor_imports="matplotlib.figure",
    ),
]
