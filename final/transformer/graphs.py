"""Keeps a model's CUDA graphs: one for each recent shape, and none that is out of date."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import nn

from final.transformer.snapshot import Snapshot, needs_python

MAX_GRAPHS = 16

# Takes ids and a mask, replays a graph on them, and returns a tensor that the caller may keep.
Replay = Callable[[torch.Tensor, torch.Tensor | None], torch.Tensor]


class GraphCache:
    """At most `capacity` graphs of one model. The one that has gone unused longest leaves first.

    A graph holds the addresses of the weights, not their values, so `load_state_dict` and an
    optimizer's step need nothing done. A weight that has moved makes every graph stale.
    """

    def __init__(self, capacity: int = MAX_GRAPHS) -> None:
        self.capacity = capacity
        self._replays: OrderedDict[Hashable, Replay] = OrderedDict()
        self._snapshot: Snapshot | None = None  # of the model, as all the graphs recorded it
        self._turned_away: Hashable = None
        self._lock = threading.RLock()  # a graph has one set of buffers for all its callers

    def __len__(self) -> int:
        return len(self._replays)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or pickled model starts without graphs: these read the original's weights."""
        return GraphCache, (self.capacity,)

    def clear(self) -> None:
        with self._lock:
            self._replays.clear()
            self._snapshot = None

    def replay(self, ids: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor | None:
        """The result for these inputs, or None if there is no graph for them."""
        key = _key(ids, mask)
        on_default_stream = key[0] == 0  # which cannot be captured, and asking takes time
        with self._lock:
            replay = self._replays.get(key)
            if replay is None or (not on_default_stream and _being_captured(ids)):
                return None
            # Launch first and check afterwards, when the host would only be waiting for the GPU.
            # A stale graph does no harm, as the snapshot keeps all that it reads allocated.
            result = replay(ids, mask)
            if not self._is_current():
                self.clear()
                return None
            self._replays.move_to_end(key)
            return result

    def capture(
        self,
        model: nn.Module,
        ids: torch.Tensor,
        mask: torch.Tensor | None,
        record: Callable[[], Replay],
    ) -> None:
        """Keeps what `record()` makes of `model`, if a graph may and should serve these inputs."""
        if self.capacity < 1 or _being_captured(ids) or needs_python(model):
            return
        key = _key(ids, mask)
        with self._lock:
            if not self._is_current():
                self.clear()
                self._snapshot = Snapshot(model)
            # A capture costs several plain calls, so a shape seen just once displaces no other.
            if len(self) >= self.capacity and key != self._turned_away:
                self._turned_away = key
                return
            while len(self) >= self.capacity:
                self._replays.popitem(last=False)
            # Buffers made in inference mode could not be written outside it.
            with torch.cuda.device_of(ids), torch.inference_mode(False), torch.no_grad():
                self._replays[key] = record()

    def _is_current(self) -> bool:
        return self._snapshot is not None and self._snapshot.still_holds()


def _key(ids: torch.Tensor, mask: torch.Tensor | None) -> tuple[Hashable, ...]:
    """Calls with one key may share a graph. Two streams may not: they could run it at once."""
    gpu = ids.get_device()
    return (
        torch._C._cuda_getCurrentRawStream(gpu) if gpu >= 0 else None,
        ids.shape,
        ids.dtype,
        gpu,
        None if mask is None else (mask.shape, mask.dtype, mask.device),
        torch._C._is_any_autocast_enabled() and _autocast_dtype(),
    )


def _autocast_dtype() -> torch.dtype | bool:
    return torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda")


def _being_captured(tensor: torch.Tensor) -> bool:
    """Whether the caller is recording a graph of their own, which takes the kernels directly."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()
