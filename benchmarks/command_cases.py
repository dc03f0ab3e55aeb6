"""What `commands` times. Each case makes its input in the present folder."""

import collections
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import otdrs
import pandas as pd
import torch
from matplotlib.figure import Figure
from pyotdr.read import sorparse
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import fiberhil
from fiberhil.diagnosis.models.samples import Block
from fiberhil.simulator.edfa import Amplifier, ChannelPlan, ErbiumFiber, Operation, solve_coil

CASES = {}
POINTS, POLLS, WINDOWS = (12_000, 600_000), (60, 90_000), (900, 18_000)
QUIET, AGAIN = {"progress": False}, {"progress": False, "overwrite": True}


class Case(NamedTuple):
    size: str
    ours: Callable
    floor: Callable
    command: str = ""


def case(name, floor_name, library, sizes):
    """`library` is what a script that does the floor's work must import."""
    return lambda make: CASES.setdefault(name, (floor_name, library, sizes, make))


def link(points):
    otdr = {"range_m": 24_000, "spacing_m": 24_000 / (points - 1), "pulse_width_ns": max(1.2e6 // points, 5)}
    return {"otdr": otdr | {"averaging_s": 600}, "fault": [{"kind": "bend"}]}


def aging(polls, fault="pump2"):
    return {"timeline": {"duration_h": polls - 1, "poll_h": 1}, "fault": [{"kind": fault, "growth_h": polls}]}


def saved(scenario, name):
    run = fiberhil.simulate(scenario)
    fiberhil.write(run, name)
    fiberhil.write(run.scenario, "scenario.toml", overwrite=True)
    return run


def traces(count):
    for number in range(count):
        fault = "bad-splice" if number % 10 == 0 else "normal"
        shot = fiberhil.simulate({"otdr": {}, "fiber_seed": number}, fault=fault)
        fiberhil.write(shot, f"traces/F{number:04}.sor")
    return sorted(Path("traces").iterdir())


def windows(count):
    return fiberhil.generate("otdr-windows", "data.h5", count=count, **AGAIN)


def noise(count):
    normals = np.random.default_rng(0).standard_normal(count, np.float32)
    np.log10(np.abs(normals) + np.float32(1e-30))


def coils(polls):
    """Two coils a poll, each solved once, with no loop around them."""
    fiber, channel_thz = ErbiumFiber.analytic(), ChannelPlan().frequencies_thz()
    return lambda: solve_coil(fiber, 14, channel_thz, np.full((2 * polls, 9), -25.0), 100, workers=1)


@case("read a .sor", "otdrs", "otdrs", POINTS)
def _(points):
    saved(link(points), "a.sor")
    return Case(
        f"{points:,} points",
        lambda: fiberhil.read("a.sor"),
        lambda: otdrs.parse_file("a.sor"),
        "inspect a.sor",
    )


@case("read a CSV", "pandas", "pandas", POLLS)
def _(polls):
    saved(aging(polls), "a.csv")
    return Case(
        f"{polls:,} polls",
        lambda: fiberhil.read("a.csv"),
        lambda: pd.read_csv("a.csv", comment="#"),
        "inspect a.csv",
    )


@case("write a CSV", "pandas", "pandas", POLLS)
def _(polls):
    frame = (record := fiberhil.simulate(aging(polls)).record).to_frame()
    return Case(
        f"{polls:,} polls",
        lambda: fiberhil.write(record, "a.csv", overwrite=True),
        lambda: frame.to_csv("b.csv"),
    )


@case("inspect a dataset", "h5py reading it", "h5py", (240, 9600))
def _(count):
    arrays = (data := fiberhil.generate("edfa-itst", "a.h5", count=count, **QUIET)).arrays
    data.close()

    def floor():
        with h5py.File("a.h5") as file:
            return [file[name][:] for name in arrays]

    return Case(f"{count:,} windows", lambda: fiberhil.inspect("a.h5"), floor, "inspect a.h5")


@case("convert .sor to CSV", "otdrs and pandas", "otdrs, pandas", (3, 150))
def _(count):
    paths = traces(count)

    def floor():
        for path in paths:
            level_db = np.array(otdrs.parse_file(str(path)).data_points.scale_factors[0].data) / -1e3
            pd.DataFrame({"m": np.arange(len(level_db)) / 4, "dB": level_db}).to_csv("b.csv", index=False)

    return Case(
        f"{count} files",
        lambda: fiberhil.convert("traces", "out", **AGAIN),
        floor,
        "convert traces -o out --force",
    )


@case("simulate a link", "drawing its noise", "numba", POINTS)
def _(points):
    scenario = saved(link(points), "a.sor").scenario
    return Case(
        f"{points:,} points",
        lambda: fiberhil.simulate(scenario),
        lambda: noise(points),
        "simulate scenario.toml",
    )


@case("simulate an amplifier", "two bare coils a poll", "numba", POLLS)
def _(polls):
    scenario = saved(aging(polls), "a.h5").scenario
    command = "simulate scenario.toml -o a.h5 --force"
    return Case(f"{polls:,} polls", lambda: fiberhil.simulate(scenario).record, coils(polls), command)


def generating(recipe, count, floor):
    def ours():
        fiberhil.generate(recipe, "a.h5", count=count, **AGAIN).close()

    return Case(f"{count:,} samples", ours, floor, f"generate {recipe} --count {count} -o a.h5 --force")


@case("generate edfa-itst", "two bare coils a poll", "numba, h5py", (120, 6000))
def _(count):
    return generating("edfa-itst", count, coils(50 * count))


@case("generate otdr-traces", "drawing their noise", "numba, h5py", (100, 5000))
def _(count):
    return generating("otdr-traces", count, lambda: [noise(16_384) for _ in range(count)])


@case("train boosting", "scikit-learn on the raw windows", "sklearn.ensemble", WINDOWS)
def _(count):
    x, y = (data := windows(count))[data.indices("train")]
    return Case(
        f"{count:,} windows",
        lambda: fiberhil.train("boosting", data, rounds=40, patience=40, **QUIET),
        lambda: HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=16, early_stopping=False).fit(
            x, y
        ),
        "train boosting data.h5 --set rounds=40 --set patience=40 -o model --force",
    )


@case("train cnn", "a bare torch loop of it", "torch", WINDOWS)
def _(count):
    x, y = map(torch.tensor, (data := windows(count))[data.indices("train")])
    model = fiberhil.train("cnn", data, epochs=1, **QUIET)
    inputs = torch.tensor(
        model.scaling(Block(x.numpy()[..., None], y.numpy(), *np.ones((3, len(y), 1), np.float32)))
    )

    def floor():
        optimizer = torch.optim.AdamW(model.net.train().parameters())
        for rows in torch.randperm(3 * len(y)).split(64):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                model.net(inputs[rows % len(y)]), y[rows % len(y)].long()
            ).backward()
            optimizer.step()

    command = "train cnn data.h5 --epochs 3 -o model --force"
    return Case(f"{count:,} windows", lambda: fiberhil.train("cnn", data, epochs=3, **QUIET), floor, command)


@case("evaluate", "the model's predict", "numpy", WINDOWS)
def _(count):
    model, x = fiberhil.train("boosting", data := windows(count), "model", **QUIET), data.read("x")
    return Case(
        f"{count:,} windows",
        lambda: fiberhil.evaluate(model, data, split="test", **QUIET),
        lambda: model.predict(x[data.indices("test")]),
        "evaluate model data.h5",
    )


@case("compare", "its two trainings", "sklearn.ensemble", WINDOWS)
def _(count):
    data = windows(count)
    return Case(
        f"{count:,} windows",
        lambda: fiberhil.compare(data, ["boosting"], repeats=2, rounds=20, **QUIET),
        lambda: [fiberhil.train("boosting", data, seed=seed, rounds=20, **QUIET) for seed in range(2)],
        "compare data.h5 --models boosting --repeats 2 --set rounds=20",
    )


@case("diagnose a trace", "pyotdr only reading it", "torch", POINTS)
def _(points):
    saved(link(points), "a.sor")
    return Case(
        f"{points:,} points", lambda: fiberhil.diagnose("a.sor"), lambda: sorparse("a.sor"), "diagnose a.sor"
    )


@case("diagnose a folder, with a report", "the same with none", "torch", (5, 500))
def _(count):
    traces(count)

    def results(samples):
        return list(fiberhil.diagnose_files("traces", workers=1, samples=samples, **QUIET))

    return Case(
        f"{count} files",
        lambda: fiberhil.write(results("pictures"), "a.html", overwrite=True),
        lambda: results(False),
        "diagnose traces --report a.html --force",
    )


@case("diagnose telemetry by the model", "pandas only reading it", "pandas", POLLS)
def _(polls):
    saved(aging(polls), "a.csv")
    return Case(
        f"{polls:,} polls",
        lambda: fiberhil.diagnose("a.csv"),
        lambda: pd.read_csv("a.csv", comment="#"),
        "diagnose a.csv",
    )


@case("diagnose it against a reference", "pandas only reading both", "pandas, numba", POLLS)
def _(polls):
    saved(aging(polls), "a.csv"), saved(aging(60, "normal"), "b.csv")
    return Case(
        f"{polls:,} polls",
        lambda: fiberhil.diagnose("a.csv", "b.csv"),
        lambda: [pd.read_csv(name, comment="#") for name in ("a.csv", "b.csv")],
        "diagnose a.csv --reference b.csv",
    )


@case("cable", "diagnosing its files", "torch", (12, 144))
def _(fibers):
    fiberhil.write(
        fiberhil.simulate({"cable": {"fibers": fibers, "closures_m": [3500, 7000], "length_m": 11_000}}),
        "job",
    )
    return Case(
        f"{fibers} fibers",
        lambda: fiberhil.cable("job/from_a", "job/from_b", **QUIET),
        lambda: [fiberhil.diagnose(path) for path in Path("job").rglob("*.sor")],
        "cable job/from_a job/from_b",
    )


@case("fit a link", "diagnosing it", "torch, numba", (12_000, 120_000))
def _(points):
    saved(link(points), "a.sor")
    return Case(
        f"{points:,} points",
        lambda: fiberhil.fit("a.sor", **QUIET),
        lambda: fiberhil.diagnose("a.sor"),
        "fit a.sor -o twin.toml --force",
    )


@case("fit an amplifier", "boosted trees on its records", "sklearn.ensemble", ((20, 9), (150, 64)))
def _(size):
    (records, channels), rng, rows = size, np.random.default_rng(0), []
    unit = Amplifier(channels=ChannelPlan(count=channels), unit=3)
    for record in range(records):
        gain_db, input_dbm = rng.integers(22, 30), rng.uniform(-28, -12)
        state = unit.steady_state(Operation(gain_db=gain_db, input_dbm=input_dbm))
        each_dbm = input_dbm - 10 * np.log10(channels)
        output_dbm = each_dbm + state.channel_gain_db + rng.normal(0, 0.05, channels)
        rows += [
            (record, gain_db, thz, each_dbm, dbm)
            for thz, dbm in zip(state.frequency_thz, output_dbm, strict=True)
        ]
    frame = pd.DataFrame(
        rows, columns=["record", "target_gain_db", "frequency_thz", "input_dbm", "output_dbm"]
    )
    frame.to_csv("a.csv", index=False)
    return Case(
        f"{records} records of {channels} channels",
        lambda: fiberhil.fit("a.csv", **QUIET),
        lambda: HistGradientBoostingRegressor().fit(frame.iloc[:, 1:4], frame.output_dbm - frame.input_dbm),
        "fit a.csv -o twin.toml --force",
    )


@case("plot a trace", "one matplotlib line", "matplotlib.figure", POINTS)
def _(points):
    trace = saved(link(points), "a.sor").record

    def floor():
        figure = Figure(figsize=(10, 5), dpi=110)
        figure.subplots().plot(trace.distance_m, trace.level_db)
        figure.savefig("b.png")

    return Case(
        f"{points:,} points",
        lambda: fiberhil.write(trace, "a.png", overwrite=True),
        floor,
        "inspect a.sor --plot a.png --force",
    )


def echoes(count):
    """Exchange so many lines with a thread, over a socket."""
    ours, theirs = socket.socketpair()
    threading.Thread(target=lambda: [theirs.send(theirs.recv(99)) for _ in range(count)]).start()
    with ours, theirs:
        collections.deque((ours.send(b"MODE?\n") and ours.recv(99) for _ in range(count)), 0)


@case("bench run, virtual", "as many bare exchanges", "pyvisa, numba", (5, 300))
def _(polls):
    Path("c.toml").write_text(
        f'campaign = "sweep"\ngain_db = 24\ninput_dbm = -15\nwindow = {polls}\npoll_s = 0'
    )

    def ours(log=None):
        with fiberhil.open_bench(log=log, roles=["edfa", "attenuator", "power_meter"], **QUIET) as bench:
            bench.run("c.toml", "a.h5", overwrite=True).dataset.close()

    ours("log.jsonl")
    count = Path("log.jsonl").read_text().count('"sent"')
    return Case(f"{count:,} exchanges", ours, lambda: echoes(count), "bench run c.toml -o a.h5 --force")


@case("monitor, virtual", "diagnosing as many traces", "pyvisa, numba, torch", (2, 100))
def _(polls):
    Path("bench.toml").write_text(
        '[otdr]\ndriver = "viavi-mts4000"\naddress = "virtual"\n[virtual]\nspeed = 100000'
    )
    old, new = (fiberhil.simulate({"otdr": {}}, seed=seed).record for seed in range(2))
    return Case(
        f"{polls} polls",
        lambda: list(fiberhil.monitor("bench.toml", polls=polls, interval_s=0, **QUIET)),
        lambda: [fiberhil.diagnose(new, old) for _ in range(polls)],
        f"monitor bench.toml --polls {polls} --interval-s 0",
    )
