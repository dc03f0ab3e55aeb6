import hashlib
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fiberhil.core.errors import InputError
from fiberhil.datasets import shards, store
from fiberhil.datasets.generation import generate
from fiberhil.datasets.recipes import OtdrWindows
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.summary import summarize

COUNT = 100


class SmallBatches(OtdrWindows):
    @property
    def batch_size(self):
        return 16


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    generate(SmallBatches(count=COUNT), folder / "shards")
    generate(OtdrWindows(count=COUNT), folder / "one.h5")
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made / "shards", tmp_path / "shards")


@given(
    st.integers(-COUNT, COUNT - 1)
    | st.slices(COUNT)
    | st.lists(st.integers(-COUNT, COUNT - 1))
    | st.lists(st.booleans(), min_size=COUNT, max_size=COUNT)
)
def test_any_rows_are_those_of_the_single_file(made, rows):
    with Dataset(made / "shards") as dataset, h5py.File(made / "one.h5") as file:
        for name in ("x", "meta/branch"):
            np.testing.assert_array_equal(dataset.read(name, rows), file[name][:][rows])


@pytest.mark.parametrize("rows", [[[1, 3]], [True], [0, COUNT], COUNT, 1.5])
def test_other_rows_are_refused(made, rows):
    with pytest.raises(InputError, match="rows must"):
        Dataset(made / "shards").read("x", rows)


def test_the_folder_can_be_read_and_checked_without_fiberhil(made):
    listed = json.loads((made / "shards/manifest.json").read_text())["shards"]
    paths = [made / "shards" / shard["name"] for shard in listed]
    assert sorted((made / "shards").iterdir()) == [made / "shards/manifest.json", *paths]
    assert [shard["sha256"] for shard in listed] == [
        hashlib.sha256(path.read_bytes()).hexdigest() for path in paths
    ]
    assert [len(h5py.File(path)["x"]) for path in paths] == [16] * 6 + [4]


def test_a_long_run_gets_larger_shards_and_not_more(made, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MAX_SHARDS", 3)
    monkeypatch.setattr(store, "_OPEN_SHARDS", 1)
    generate(SmallBatches(count=COUNT), tmp_path / "few")
    assert [shard.rows["x"] for shard in shards.read_manifest(tmp_path / "few")] == [48, 48, 4]
    np.testing.assert_array_equal(Dataset(tmp_path / "few").read("x"), Dataset(made / "one.h5").read("x"))


def test_every_command_takes_the_folder_as_one_dataset(made, folder, fiberhil):
    assert fiberhil("convert shards -o merged.h5").status == 0
    whole, merged, sharded = fiberhil("inspect --json", made / "one.h5", ".").json
    assert whole | {"file": ""} == merged | {"file": ""} == sharded | {"file": ""}
    np.testing.assert_array_equal(h5py.File("merged.h5")["x"], h5py.File(made / "one.h5")["x"])
    assert fiberhil("train boosting shards -o model --set rounds=2").status == 0
    scores = [
        fiberhil("evaluate model --json", data).json[0]["cross_entropy"] for data in ("shards", "merged.h5")
    ]
    assert scores[0] == scores[1]


def test_force_replaces_a_sharded_dataset_and_nothing_else(folder, fiberhil):
    command = "generate otdr-windows --count 8 -o shards"
    assert "add --force" in fiberhil(command).err
    (notes := folder / "notes.txt").write_text("mine")
    assert "holds other things" in fiberhil(command, "--force").err
    notes.unlink()
    assert "is a source" in fiberhil("convert shards -o shards/shard-00000.h5 --force").err
    own = folder.stat().st_ino
    assert fiberhil(command, "--force").status == 0
    assert (folder.stat().st_ino, len(list(folder.iterdir()))) == (own, 2)
    assert (len(Dataset(folder)), list(Path().iterdir())) == (8, [Path("shards")])


def test_a_copy_without_its_manifest_does_not_pass_as_a_batch(folder, fiberhil):
    (folder / "manifest.json").unlink()
    assert "copied in part" in fiberhil("inspect shards").err


def listed(folder, **changes):
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["shards"][1] |= changes
    (folder / "manifest.json").write_text(json.dumps(manifest))


def linked(shard):
    shard.symlink_to(shard.rename(shard.parent.parent / "private.h5"))


def swapped(shard):
    shutil.copy(shard.with_name("shard-00002.h5"), shard)
    listed(shard.parent, sha256=hashlib.sha256(shard.read_bytes()).hexdigest())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "shard-00001.h5: no such file"),
        (lambda shard: shard.write_bytes(shard.read_bytes()[:-1]), "copied in part"),
        (lambda shard: shard.write_bytes(shard.read_bytes()[:-1] + b"!"), "does not match its checksum"),
        (linked, "links are not followed"),
        (swapped, "out of its place"),
        (lambda shard: listed(shard.parent, name="../private.h5"), "name: String should match"),
        (lambda shard: listed(shard.parent, name="shard-00000.h5"), "out of order"),
        (lambda shard: listed(shard.parent, rows={"x": 10**12}), "its size"),
        (lambda shard: listed(shard.parent, rows={"x": 16}), "differ in length"),
        (lambda shard: shard.with_name("manifest.json").write_text("[" * 10**5), "nested too deeply"),
    ],
)
def test_a_folder_that_cannot_be_trusted_is_refused(folder, spoil, message):
    spoil(folder / "shard-00001.h5")
    with pytest.raises(InputError, match=message):
        summarize(Dataset(folder))
