"""A user's torch module as a `Predictor`."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fiberhil.core.units import Array
from fiberhil.datasets.contents import Batch
from fiberhil.diagnosis.learning.functions import BatchFunction
from fiberhil.diagnosis.learning.predictors import Predictor
from fiberhil.diagnosis.learning.user_answers import Columns, are_probabilities, as_numbers, split_answer
from fiberhil.diagnosis.models.signature import Signature


def is_torch_module(model: object) -> bool:
    torch = sys.modules.get("torch")  # if nothing has imported torch, this is no module of torch's
    return torch is not None and isinstance(model, torch.nn.Module)


def predictor_of(module: Any, name: str, signature: Signature, columns: Columns) -> Predictor:
    """The module is given `x`, or the whole batch if the argument of its `forward` is named `batch`."""
    import torch

    first_parameter = next(module.parameters(), torch.zeros(()))
    takes_whole_batch = _first_argument(module.forward) == "batch"

    def as_tensor(values: Array) -> torch.Tensor:
        return torch.as_tensor(values, dtype=first_parameter.dtype, device=first_parameter.device)

    def predict(batch: Batch) -> Any:
        tensors = {key: as_tensor(values) for key, values in batch.items()}
        with _in_evaluation_mode(module), torch.no_grad():
            output, unfamiliarity = split_answer(module(tensors if takes_whole_batch else tensors["x"]))
        has_a_row_a_sample = torch.is_tensor(output) and output.ndim == 2
        if has_a_row_a_sample and not are_probabilities(as_numbers(output)):
            output = output.double().softmax(dim=-1)  # they are logits, or log-probabilities
        return output if unfamiliarity is None else (output, unfamiliarity)

    predictor = BatchFunction(predict, name, signature, columns, source=module)
    predictor.parameters = sum(parameter.numel() for parameter in module.parameters())
    return predictor


def _first_argument(function: Callable[..., Any]) -> str | None:
    try:
        return next(iter(inspect.signature(function).parameters), None)
    except (TypeError, ValueError):  # a compiled module has no signature
        return None


@contextmanager
def _in_evaluation_mode(module: Any) -> Iterator[None]:
    """Switch off dropout and the updates of batch normalization, and then leave each layer as it was."""
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for layer, was_training in modes:
            layer.training = was_training
