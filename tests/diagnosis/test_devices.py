"""What keeps a GPU busy, as far as a processor can show it."""

import contextlib
import functools

import numpy as np
import pytest
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import fiberhil
from fiberhil.core import cores
from fiberhil.datasets.contents import WINDOWS
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.learning import training
from fiberhil.diagnosis.models import all_models, feeds, make_model, neural, optimizing
from fiberhil.diagnosis.models.base import Run
from fiberhil.diagnosis.models.networks.transformers import statistics
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.tracenet import training as trace_training
from fiberhil.diagnosis.models.tracenet import unet

META = torch.device("meta")
# One model of each class of settings; the others differ in their cell or their sizes.
NETWORKS = {
    entry.settings: name for name, entry in all_models().items() if issubclass(entry.settings, neural.Network)
}


def tensors_in(*values):
    return [value for value in pytree.tree_leaves(values) if isinstance(value, torch.Tensor)]


class Waits(TorchDispatchMode):
    """Notes each operation after which the host needs a value from the device, or that takes a tensor of the host's.

    The second can be told only where the device is "meta".
    """

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        tensors = tensors_in(arguments, keywords, result)
        reads_back = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if operation is torch.ops.aten.index.Tensor:  # only a mask gives it a shape that depends on values
            reads_back = any(tensor.dtype == torch.bool for tensor in tensors)
        if reads_back or len({tensor.device for tensor in tensors if tensor.ndim}) > 1:
            self.found.append(str(operation))
        return result


def test_the_watch_sees_a_read_and_a_copy():
    with Waits() as waits:
        torch.ones(2).sum().item()
        torch.ones(2).to(META)
    assert len(waits.found) == 2


@pytest.mark.parametrize("name", NETWORKS.values())
def test_no_network_reads_from_the_device_or_copies_from_the_host(name):
    signature = Signature(kind=WINDOWS, steps=8, features=("level",), classes=("normal", "cut"))
    shallow = {"encoder_layers": 1, "decoder_layers": 1} if name in ("itst", "diagnosisformer") else {}
    net = make_model(name, signature, **shallow).net  # it is on "meta" until it is trained
    x = torch.empty(2, 8, 1, device=META)
    with Waits() as waits:
        net(x).sum().backward()
    assert waits.found == []


def test_a_step_of_trace_net_copies_only_its_batch_from_the_host(monkeypatch):
    monkeypatch.setattr(trace_training, "pick_device", lambda name: META)
    trainer = trace_training._Trainer(unet.UNet(), trace_training.Schedule(1, 2, 0.01), None, Run())
    shapes = [(2, 64, 16), (2, 64, 7), (2, 64, 7), (2, 2)]
    batch = trace_training.TraceBatch(*(np.zeros(shape, np.float32) for shape in shapes))
    with Waits() as waits:
        trainer._summed_loss(batch).backward()
        trainer._step(0.5)
    assert waits.found == ["aten._to_copy.default"] * len(batch)


@pytest.mark.parametrize(
    ("name", "recipe", "samples"),
    [("lstm", {"recipe": "otdr-windows"}, 64), ("trace-net", {"recipe": "otdr-traces", "points": 256}, 32)],
)
def test_more_steps_read_no_more_values_back(name, recipe, samples):
    def reads(batch_size):
        with Waits() as waits:
            fiberhil.train(name, recipe, samples=samples, epochs=1, batch_size=batch_size, progress=False)
        return len(waits.found)

    assert reads(batch_size=samples // 4) == reads(batch_size=samples) > 0


def test_a_dataset_that_fits_is_read_and_copied_to_the_device_once(data, monkeypatch):
    copied_bytes = []

    def to_device(array, device):
        copied_bytes.append(array.nbytes)
        return torch.from_numpy(array)

    monkeypatch.setattr(feeds, "to_device", to_device)
    with Dataset(data / "windows.h5") as dataset:
        splits = training.TrainingData.of([dataset])
        totals = []
        for epochs in (1, 3):
            copied_bytes.clear()
            training.train("lstm", splits, Run(0, "cpu"), epochs=epochs)
            totals.append(sum(copied_bytes))
    order_bytes = 2 * 8 * len(splits.train)
    assert totals[1] - totals[0] == 2 * order_bytes


def test_the_decoders_statistics_are_a_least_squares_fit():
    x = np.random.default_rng(0).normal(size=(1, 40, 3)).astype(np.float32)
    coefficients = np.polynomial.polynomial.polyfit(np.linspace(-1, 1, 40), x[0], 2)
    expected = np.vstack([x[0].mean(axis=0), x[0].var(axis=0), coefficients])
    np.testing.assert_allclose(statistics(torch.from_numpy(x))[0], expected, atol=1e-5)


class ProcessorGraph(TorchDispatchMode):
    """Stands in for a CUDA graph: it repeats the recorded operations on the recorded tensors, and runs no Python.

    Recording cannot help running them, so that counts as the first replay.
    """

    def __init__(self, replays):
        super().__init__()
        self.replays = replays
        self.operations = []
        self.has_run_ahead = True

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        if not operation.is_view and operation.namespace == "aten":
            self.operations.append((functools.partial(operation, *arguments, **keywords or {}), result))
        return result

    def replay(self):
        if self.has_run_ahead:
            self.has_run_ahead = False
            return
        self.replays.append(self)
        with torch.no_grad():
            for run, recorded in self.operations:
                for old, new in zip(tensors_in(recorded), tensors_in(run()), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)


@pytest.fixture
def replays(monkeypatch):
    class Stream:
        def wait_stream(self, other):
            pass

    replays = []
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: ProcessorGraph(replays))
    monkeypatch.setattr(torch.cuda, "graph", lambda graph: graph)
    for name in ("Stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, Stream)
    for name in ("stream", "device"):
        monkeypatch.setattr(torch.cuda, name, contextlib.nullcontext)
    return replays


@pytest.mark.parametrize(
    ("name", "file", "settings"),
    [
        ("itst", "windows.h5", {"batch_size": 6, "width": 8, "encoder_layers": 1, "bfloat16": False}),
        ("trace-net", "traces.h5", {"batch_size": 4}),
    ],
)
def test_a_replayed_step_trains_as_the_step_itself_does(data, replays, name, file, settings):
    with Dataset(data / file) as dataset:
        signature = Signature.of([dataset]).updated(steps=0 if name == "trace-net" else None)
        whole = training.TrainingData.of([dataset], signature)
        splits = training.TrainingData(whole.train.at_most(26), whole.validation.at_most(8))
        plain = training.train(name, splits, Run(0, "cpu"), epochs=2, **settings)
        assert not replays
        replayed = training.train(name, splits, Run(0, "cpu", cuda_graph=True), epochs=2, **settings)
    assert len(replays) >= 2
    tolerance = 0 if name == "trace-net" else 1e-5  # AdamW's rate is in single precision only for a graph
    for epoch, same in zip(plain.history, replayed.history, strict=True):
        assert same["loss"] == pytest.approx(epoch["loss"], rel=tolerance)
        assert same["validation_loss"] == pytest.approx(epoch["validation_loss"], rel=tolerance)


def test_batches_are_cut_across_pieces():
    pieces = [
        optimizing.Labelled(torch.arange(a, b), torch.arange(a, b)) for a, b in [(0, 1), (1, 1), (1, 8)]
    ]
    assert [batch.y.tolist() for batch in optimizing.batches(pieces, 3)] == [[0, 1, 2], [3, 4, 5], [6, 7]]


def test_work_on_traces_and_small_networks_takes_two_threads_of_many(tmp_path, monkeypatch):
    """The threads are noted and not started, since this machine may have too few cores for them."""
    threads = [16]
    monkeypatch.setattr(cores, "usable_cores", lambda: 16)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)

    def threads_in(work):
        seen = set()
        with torch.nn.modules.module.register_module_forward_hook(lambda *_: seen.add(threads[-1])):
            work()
        assert threads[-1] == 16
        return seen

    def train(name, recipe):
        return lambda: fiberhil.train(name, recipe, samples=8, epochs=1, workers=1, progress=False)

    traces = {"recipe": "otdr-traces", "points": 256}
    dataset = fiberhil.generate(traces, tmp_path / "traces.h5", count=5, progress=False)
    assert threads_in(train("trace-net", traces)) == {2}
    assert threads_in(train("lstm", "otdr-windows")) == {2}
    assert threads_in(train("cmc-bilstm", "otdr-windows")) == {8}
    assert threads_in(lambda: fiberhil.evaluate("trace-net", dataset)) == {2}
    assert threads_in(lambda: fiberhil.diagnose(fiberhil.simulate(fault="bend"))) == {2}
