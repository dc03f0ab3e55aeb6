"""The device on which a network trains, and all the code that only CUDA runs."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array

# Samples may take this share of a GPU's memory. It is of the whole, and not of what is free, so that a resumed
# training is fed as it was before.
_GPU_SHARE_FOR_SAMPLES = 0.25
_BYTES_FOR_SAMPLES = 2**30  # on any other device
# Libraries allocate their workspaces in the first steps, which a graph cannot record. Torch's manual takes three.
_STEPS_BEFORE_CAPTURE = 3


def pick_device(name: str) -> torch.device:
    """Return the device that "auto", "cpu", "cuda", "cuda:N" or "mps" names, or refuse one that is not here."""
    present = []
    if torch.cuda.is_available():
        present.append("cuda")
    if torch.backends.mps.is_available():
        present.append("mps")
    present.append("cpu")
    if name == "auto":
        return torch.device(present[0])
    numbered = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if name.lower() not in present + numbered:
        raise InputError(f"there is no device {name!r} here; choose from auto, {', '.join(present)}")
    return torch.device(name.lower())


@functools.cache
def has_bfloat16(device: torch.device) -> bool:
    """Return whether the device has instructions for it. Without them it is far slower than single precision."""
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def in_bfloat16(device: torch.device, wanted: bool = True) -> torch.autocast:
    """Return the context for a forward pass, which is in bfloat16 if that is wanted and the device has it."""
    if wanted and has_bfloat16(device):
        # A CUDA graph cannot record the cache.
        return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
    return torch.autocast("cpu", enabled=False)


def bytes_for_samples(device: torch.device) -> float:
    """Return how much of a dataset may stay on the device throughout a training."""
    if device.type == "cuda":
        return _GPU_SHARE_FOR_SAMPLES * torch.cuda.get_device_properties(device).total_memory
    return _BYTES_FOR_SAMPLES


def to_device(array: Array, device: torch.device) -> Tensor:
    """Return an array as a tensor on the device. A copy to CUDA is queued, so the host does not wait for it."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        # Torch keeps pinned memory until it has been copied.
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class CapturedStep:
    """A step that is recorded once as a CUDA graph, and then replayed without starting each kernel from Python.

    The step must give its results by changing tensors in place, and must read no value back from the device.
    Arguments of other shapes than the first ones, as a last short batch has, go to the step itself.
    """

    def __init__(self, step: Callable[..., None], device: torch.device) -> None:
        self._step = step
        self._device = device
        self._calls = 0
        self._arguments: list[Tensor] = []  # the graph reads from these
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *arguments: Tensor) -> None:
        if not self._calls:
            self._arguments = [torch.empty_like(argument) for argument in arguments]
        if any(own.shape != given.shape for own, given in zip(self._arguments, arguments, strict=True)):
            self._step(*arguments)
            return
        for own, given in zip(self._arguments, arguments, strict=True):
            own.copy_(given)
        self._calls += 1
        with torch.cuda.device(self._device):
            if self._calls <= _STEPS_BEFORE_CAPTURE:
                self._step_on_another_stream()
                return
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph):  # this records the step, and does not run it
                    self._step(*self._arguments)
            self._graph.replay()

    def _step_on_another_stream(self) -> None:
        """Torch asks for this before a capture."""
        other = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        other.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(other):
            self._step(*self._arguments)
        torch.cuda.current_stream().wait_stream(other)
