"""What `inspect` prints and plots for each kind of file."""

from pathlib import Path

from fiberhil.cli.output import print_json, print_line, print_table, say
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import Telemetry
from fiberhil.datasets import generation, hdf5, records
from fiberhil.datasets.store import SPLITS, Dataset
from fiberhil.datasets.summary import summarize
from fiberhil.formats.telemetry_csv import read_telemetry_csv


def show(path: Path, as_json: bool, plot: Path | None, force: bool) -> None:
    if not path.exists() and generation.partial_folder(path).exists():
        raise InputError(f"{path}: incomplete; run the same `generate` command again to finish it")
    if path.suffix.lower() not in hdf5.SUFFIXES:
        _telemetry(path, read_telemetry_csv(path), as_json, plot, force)
    elif hdf5.content_of(path) == "telemetry":
        _telemetry(path, records.read_telemetry(path), as_json, plot, force)
    else:
        with Dataset(path) as dataset:
            _dataset(dataset, as_json, plot, force)
    if plot:
        say(f"Wrote {plot}")


def _dataset(dataset: Dataset, as_json: bool, plot: Path | None, force: bool) -> None:
    about, summary = dataset.description, summarize(dataset)
    title = f"{dataset.path}: {len(dataset):,} {about.origin} {about.kind}"
    if as_json:
        counts = dict(zip(SPLITS, summary.counts.T, strict=True))
        groups = {
            "groups": dict(zip(SPLITS, summary.groups, strict=True)),
            "shared_groups": summary.shared_groups,
        }
        head = {"file": str(dataset.path), "content": "dataset", "complete": True, "shape": dataset.shape}
        print_json(head | vars(about) | {"counts": counts} | groups | {"ranges": summary.ranges})
    else:
        print_line(f"{title}, each {' x '.join(map(str, dataset.shape[1:]))}; complete, checksums match")
        seed = "" if about.seed is None else f", seed {about.seed}"
        print_line(f"Made by {about.recipe.get('recipe', 'an unknown recipe')}{seed}")
        print_line(f"Features: {', '.join(about.feature_names)}")
        print_line()
        rows = [[label, name, *summary.counts[label]] for label, name in enumerate(about.class_names)]
        rows += [["", "all", *summary.counts.sum(axis=0)], ["", "groups", *summary.groups]]
        print_table(["label", "class", *SPLITS], rows, "><>>>")
        print_line(f"Groups in more than one split: {summary.shared_groups}")
        if summary.ranges:
            print_line()
            spans = [[name, f"{low:.4g}", f"{high:.4g}"] for name, (low, high) in summary.ranges.items()]
            print_table(["known of each sample", "lowest", "highest"], spans, "<>>")
    if plot:
        from fiberhil.reports.dataset import draw_dataset
        from fiberhil.reports.figures import saved_figure

        with saved_figure(plot, title, (13, 9.5), force) as figure:
            draw_dataset(figure, dataset, summary)


def _telemetry(path: Path, telemetry: Telemetry, as_json: bool, plot: Path | None, force: bool) -> None:
    polls, duration_h = len(telemetry.time_s), float(telemetry.time_s[-1] - telemetry.time_s[0]) / 3600
    title = (
        f"{path}: amplifier telemetry, {polls:,} polls over {duration_h:,.6g} h, origin {telemetry.origin}"
    )
    if as_json:
        head = {"file": str(path), "content": "telemetry", "origin": telemetry.origin}
        print_json(head | {"polls": polls, "duration_h": duration_h, "feature_names": telemetry.names})
    else:
        print_line(title)
        rows = [
            [name, *(f"{value:.6g}" for value in (series[0], series[-1], series.min(), series.max()))]
            for name, series in zip(telemetry.names, telemetry.values.T, strict=True)
        ]
        print_table(["feature", "first", "last", "lowest", "highest"], rows, "<>>>>")
    if plot:
        from fiberhil.reports.amplifier import draw_telemetry
        from fiberhil.reports.figures import saved_figure

        with saved_figure(plot, title, (14, 11), force) as figure:
            draw_telemetry(figure, telemetry)
