"""Keeps a model's CUDA graphs: one for each recent shape, and none that is out of date."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import nn

from final.transformer.capture import CapturedCall
from final.transformer.snapshot import Snapshot, needs_python

MAX_GRAPHS = 16


class GraphCache:
    """At most `capacity` graphs of one model. The one that has gone unused longest leaves first.

    A graph holds the addresses of the weights, not their values, so `load_state_dict` and an
    optimizer's step need nothing done. A weight that has moved makes every graph stale.
    """

    def __init__(self, capacity: int = MAX_GRAPHS) -> None:
        self.capacity = capacity
        self._calls: OrderedDict[Hashable, CapturedCall] = OrderedDict()
        self._snapshot: Snapshot | None = None  # of the model, as all the graphs recorded it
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
            self._snapshot = None

    def replay(
        self,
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
            # only be waiting for the GPU. A stale graph does no harm, as the snapshot keeps all
            # that it reads alive.
            output = call.replay(inputs)
            if not self._is_current():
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
        if self.capacity < 1 or _being_captured(inputs[0]) or needs_python(model):
            return
        key = _key(inputs)
        with self._lock:
            if not self._is_current():
                self.clear()
                self._snapshot = Snapshot(model)
            # A capture costs several plain calls, so a shape seen just once displaces no other.
            if len(self) >= self.capacity and key != self._turned_away:
                self._turned_away = key
                return
            while len(self) >= self.capacity:
                self._calls.popitem(last=False)
            # Buffers made in inference mode could not be written outside it.
            with torch.inference_mode(False), torch.no_grad():
                self._calls[key] = CapturedCall(function, inputs)

    def _is_current(self) -> bool:
        return self._snapshot is not None and self._snapshot.still_holds()


def _key(inputs: Sequence[torch.Tensor]) -> Hashable:
    """Calls with one key may share a graph. Two streams may not: they could run it at once."""
    index = inputs[0].get_device()
    stream = torch._C._cuda_getCurrentRawStream(index) if index >= 0 else None
    modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cuda")
    return stream, modes, *[(tensor.shape, tensor.dtype, tensor.device) for tensor in inputs]


def _being_captured(tensor: torch.Tensor) -> bool:
    """Whether the caller is recording a graph of their own, which takes the kernels directly."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()
