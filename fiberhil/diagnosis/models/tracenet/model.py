"""`trace-net` as a registered model."""

from typing import Annotated, Any, ClassVar

import numpy as np
import torch

from fiberhil.core.config import Config, within
from fiberhil.core.cores import FEW_THREADS, threads_at_most
from fiberhil.core.trace import Trace
from fiberhil.datasets.contents import TRACES
from fiberhil.diagnosis.models import register
from fiberhil.diagnosis.models.base import Detector, Model, Run, Weights
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.streamed import StreamedSamples
from fiberhil.diagnosis.models.tracenet import inputs, outputs, unet
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.models.tracenet.detections import Detection, detection

_FINE_TUNING_SHARE = 0.2  # fine-tuning uses this share of the learning rate, so that what was learned is kept
_RARE_EDGE_LOGIT = -5.0  # the first bias of `EDGE`, since few cells hold an edge


@register("trace-net", "finds the events of a whole trace, and where its light ends", (TRACES,))
class TraceNetSettings(Config):
    search: ClassVar[dict[str, Any]] = {"learning_rate": (1e-3, 2e-2), "batch_size": [16, 32, 64]}
    any_length: ClassVar[bool] = True

    epochs: Annotated[int, within(1, 100_000)] = 8
    batch_size: Annotated[int, within(1, 65_536)] = 20  # traces in a step
    learning_rate: Annotated[float, within(1e-7, 1)] = 0.006

    def build(self, name: str, signature: Signature) -> Model:
        return TraceNet(name, signature, self)


class TraceNet(Detector):
    settings: TraceNetSettings

    def __init__(self, name: str, signature: Signature, settings: TraceNetSettings) -> None:
        super().__init__(name, signature, settings)
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers are left alone
            self.net = _new_network()
        self._is_trained = False

    @property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.net.parameters())

    def weights(self) -> Weights:
        return {name: tensor.numpy().copy() for name, tensor in self.net.state_dict().items()}

    def load(self, weights: Weights) -> None:
        self.net.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        self._is_trained = True

    def check(self) -> None:
        if not all(np.isfinite(array).all() for array in self.weights().values()):
            raise ValueError("a weight is no number")

    def fit(self, train: Samples | StreamedSamples, validation: Samples, run: Run) -> None:
        from fiberhil.diagnosis.models.tracenet import training  # an optimizer takes a second to load

        rate = self.settings.learning_rate
        if self._is_trained:
            rate *= _FINE_TUNING_SHARE
        else:
            torch.manual_seed(run.seed)
            self.net = _new_network()
        schedule = training.Schedule(self.settings.epochs, self.settings.batch_size, rate)
        with threads_at_most(FEW_THREADS):
            self.history = training.train(self.net, schedule, train, validation, run)
        self._is_trained = True

    def validation_loss(self, validation: Samples) -> float:
        return self.history[-1]["validation_loss"]

    def detect(self, trace: Trace) -> Detection:
        cells = Cells.of(trace)
        x = np.zeros((1, unet.padded_length(len(cells)), inputs.CHANNELS), np.float32)
        x[0, : len(cells)] = inputs.channels(cells)
        with torch.inference_mode(), threads_at_most(FEW_THREADS):
            cell_logits, trace_logits = self.net(torch.from_numpy(x))
        return detection(cells, cell_logits[0, : len(cells)].numpy(), trace_logits[0].numpy())


def _new_network() -> unet.UNet:
    net = unet.UNet().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    net.each_cell.bias.data[outputs.EDGE] = _RARE_EDGE_LOGIT
    return net
