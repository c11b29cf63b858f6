"""Sampled launches: a few blocks of a full-size grid, over tensors that take no memory."""

from __future__ import annotations

import contextlib
import math
import mmap
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from utils.emulator import native

if TYPE_CHECKING:
    import torch

# Unused address space before each tensor: as far as a negative 32-bit index reaches with 16-byte
# elements. Without it, an index that has overflowed would land in the tensor next door.
_GAP_BYTES = 16 << 31
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0  # mmap names it from Python 3.13 on

_limits: ContextVar[tuple[int, int] | None] = ContextVar("limits", default=None)
_lazy: weakref.WeakKeyDictionary[mmap.mmap, native.Span] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def sampling(blocks: int = 10, accesses: int = 2_000_000) -> Iterator[None]:
    """Each launch inside runs only `blocks` of its blocks: the grid's corners, and some between.

    That judges the card's limits and every address that those blocks compute. The results mean
    nothing. The last block is cut short after `accesses` loads and stores, and the others after an
    eighth as many. So is any, once the launch has touched an eighth as many pages.
    """
    if blocks < 1 or accesses < 1:
        raise ValueError(f"A sample needs a block and an access, not {blocks} and {accesses}.")
    token = _limits.set((blocks, accesses))
    try:
        yield
    finally:
        _limits.reset(token)


def is_sampling() -> bool:
    return _limits.get() is not None


def lazy_tensor(shape: Sequence[int], dtype: torch.dtype | None = None) -> torch.Tensor:
    """A dense CPU tensor of zeros that takes address space but no memory, however large.

    A sampled launch leaves it all zeros again. PyTorch's own operations on it do claim memory.
    """
    import torch  # here, so that a program with a main() starts quickly

    dtype, count = dtype or torch.get_default_dtype(), math.prod(shape)
    if count <= 0:
        return torch.zeros(tuple(shape), dtype=dtype)
    size = count * dtype.itemsize
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_NORESERVE
    memory = mmap.mmap(-1, _GAP_BYTES + size, flags=flags)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a kernel without huge pages refuses the advice
            memory.madvise(mmap.MADV_NOHUGEPAGE)
    tensor = torch.frombuffer(memory, dtype=dtype, count=count, offset=_GAP_BYTES)
    _lazy[memory] = native.Span(tensor.data_ptr(), size)
    return tensor.view(tuple(shape))


def sampling_settings() -> native.Sampling:
    """For one call of the runtime."""
    limits = _limits.get()
    if limits is None:
        return native.Sampling()
    alive = dict(_lazy)
    spans = (native.Span * len(alive))(*alive.values())
    # The runtime maps fresh pages over these spans, so none may be unmapped during the call.
    spans.owners = list(alive)  # type: ignore[attr-defined]
    return native.Sampling(*limits, spans, len(spans))
