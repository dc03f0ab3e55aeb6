"""Recipes with faults and designs of their own, and a suite's file, as release 0.2 stored them."""

import gzip
from pathlib import Path

import fiberhil as library

STORED = Path(__file__).parents[1] / "stored/recipes-1"


def test_recipes_with_faults_of_their_own(tmp_path):
    windows = library.generate(STORED / "own-fiber-fault.toml", tmp_path / "a.h5", count=12, progress=False)
    assert windows.description.class_names == ("normal", "bend", "water")
    assert windows.read("meta/fault_length_m")[windows.labels() == 2].min() >= 50
    telemetry = library.generate(
        STORED / "own-amplifier-fault.toml", tmp_path / "b.h5", count=2, progress=False
    )
    assert telemetry.description.class_names == ("normal", "both-pumps")
    assert set(telemetry.read("meta/design")) == {b"preamplifier"}


def test_some_rows_of_a_suite(tmp_path):
    path = tmp_path / "rows.h5"
    path.write_bytes(gzip.decompress((STORED / "suite-rows.h5.gz").read_bytes()))
    assert "Suite: otdr-windows-v1" in str(library.inspect(path))
    with library.Dataset(path) as dataset:
        assert (dataset.labels() == dataset.description.class_names.index("unknown")).sum() == 8
        assert len(set(dataset.group_ids())) == len(set(dataset.read("group")))
        assert dataset.record(0).pulse_width_ns == 10
