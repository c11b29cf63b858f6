"""Keeps a model's CUDA graphs: one for each recent shape, and none that is out of date."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import nn

from final.transformer.capture import CapturedCall

MAX_GRAPHS = 16


class GraphCache:
    """At most `capacity` graphs of one model. The one that has gone unused longest leaves first.

    A graph holds the addresses of the weights, not their values, so `load_state_dict` and an
    optimizer's step need nothing done. A weight that has moved makes every graph stale.
    """

    def __init__(self, capacity: int = MAX_GRAPHS) -> None:
        self.capacity = capacity
        self._calls: OrderedDict[Hashable, CapturedCall] = OrderedDict()
        self._fingerprint: list[object] = []
        self._weights: list[torch.Tensor] = []
        self._turned_away: Hashable = None
        self._lock = threading.RLock()  # a graph has one set of buffers for all its callers

    def __len__(self) -> int:
        return len(self._calls)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or pickled model starts without graphs: these read the original's weights."""
        return GraphCache, (self.capacity,)

    def clear(self) -> None:
        with self._lock:
            self._calls.clear()
            self._fingerprint, self._weights = [], []

    def replay(
        self,
        model: nn.Module,
        inputs: Sequence[torch.Tensor],
        finish: Callable[[torch.Tensor], torch.Tensor],
    ) -> torch.Tensor | None:
        """`finish` of the graph's output for these inputs, or None if there is no graph for them.

        `finish` must return a new tensor, since the graph will write to its own again.
        """
        key = _key(inputs)
        with self._lock:
            call = self._calls.get(key)
            if call is None or _being_captured(inputs[0]):
                return None
            # Launch first and check afterwards: the check then costs nothing, since the host would
            # only be waiting for the GPU. A stale graph does no harm, as `_weights` keeps all that
            # it reads alive.
            output = call.replay(inputs)
            if _fingerprint(model) != self._fingerprint:
                self.clear()
                return None
            self._calls.move_to_end(key)
            return finish(output)

    def capture(
        self,
        model: nn.Module,
        inputs: Sequence[torch.Tensor],
        function: Callable[..., torch.Tensor],
    ) -> None:
        """Records `function(*inputs)`, which reads `model`'s weights, for later replays."""
        if self.capacity < 1 or _being_captured(inputs[0]) or _needs_python(model):
            return
        key = _key(inputs)
        with self._lock:
            if (fingerprint := _fingerprint(model)) != self._fingerprint:
                self.clear()
            # A capture costs several plain calls, so a shape seen just once displaces no other.
            if len(self) >= self.capacity and key != self._turned_away:
                self._turned_away = key
                return
            while len(self) >= self.capacity:
                self._calls.popitem(last=False)
            # Buffers made in inference mode could not be written outside it.
            with torch.inference_mode(False), torch.no_grad():
                self._calls[key] = CapturedCall(function, inputs)
            self._fingerprint = fingerprint
            self._weights = [weight.detach() for weight in model.parameters()]


def _key(inputs: Sequence[torch.Tensor]) -> Hashable:
    """Calls with one key may share a graph. Two streams may not: they could run it at once."""
    index = inputs[0].get_device()
    stream = torch._C._cuda_getCurrentRawStream(index) if index >= 0 else None
    modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cuda")
    return stream, modes, *[(tensor.shape, tensor.dtype, tensor.device) for tensor in inputs]


def _being_captured(tensor: torch.Tensor) -> bool:
    """Whether the caller is recording a graph of their own, which takes the kernels directly."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def _needs_python(model: nn.Module) -> bool:
    """Whether a replay would lose something: a layer's hook, or a dropout that is switched on."""
    _, *layers = model.modules()
    return any(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or (isinstance(layer, nn.Dropout) and layer.training and layer.p > 0)
        for layer in layers
    )


def _fingerprint(model: nn.Module) -> list[object]:
    """All that a graph has baked in. It is taken in every call, so it reads nn.Module's own
    dictionaries, which is several times quicker than `model.parameters()`."""
    found: list[object] = []
    modules: list[Any] = [model]
    for module in modules:
        state = module.__dict__
        modules += filter(_is_present, state["_modules"].values())
        found += id(module), len(state["_forward_hooks"]), len(state["_forward_pre_hooks"])
        found += map(state.get, _SETTINGS)
        for weight in state["_parameters"].values():
            if weight is not None:
                found += weight.data_ptr(), weight.stride(), weight.requires_grad
    return found


def _is_present(module: nn.Module | None) -> bool:
    return module is not None


_SETTINGS = ("training", "requested_backend", "eps", "p", "num_heads")
