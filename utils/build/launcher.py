"""Calls a launcher in a `.cu` file: on the GPU for CUDA tensors, on the emulator for CPU ones."""

from __future__ import annotations

import ctypes
import os
import re
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Protocol

import torch

from utils import emulator
from utils.build import nvcc
from utils.build.arguments import Argument, flatten, pack
from utils.build.errors import LaunchError, NotWrittenYet
from utils.build.watch import SourceWatch
from utils.cards import HOPPER, TURING, Card, card_of

_PLACEHOLDER = re.compile(rb"^\s*NOT_WRITTEN_YET\b")


class Library(Protocol):
    def call(
        self, symbol: str, arguments: bytes, count: int, tensors: Sequence[torch.Tensor], card: Card
    ) -> str | None: ...


class GpuLibrary:
    def __init__(self, source: Path, card: Card) -> None:
        self._binary = ctypes.CDLL(str(nvcc.build(source, card)))

    def call(
        self, symbol: str, arguments: bytes, count: int, tensors: Sequence[torch.Tensor], card: Card
    ) -> str | None:
        entry = getattr(self._binary, symbol, None)
        if entry is None:
            return f"the file has no LADDER_BIND({symbol.removeprefix('ladder_')})"
        entry.restype = ctypes.c_char_p
        device = tensors[0].get_device()
        stream = ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(device))
        message = entry(arguments, count, stream, device)
        return message.decode() if message else None


class Launcher:
    """One function that a `.cu` file exports with `LADDER_BIND`, built on its first call.

    Call it with the C++ function's arguments, less the stream: tensors for pointers and views,
    None for a null pointer, numbers, and tuples for structs. Saving the file, or a header that it
    includes, takes effect on the next call.
    """

    declared: ClassVar[weakref.WeakSet[Launcher]] = weakref.WeakSet()

    def __init__(self, source: Path, name: str | None = None, *, capability: int = TURING) -> None:
        self.source = source
        self.name = name or source.stem
        self.capability = capability
        self._loaded: dict[tuple[str | None, Card], tuple[Library, SourceWatch]] = {}
        Launcher.declared.add(self)

    def __call__(self, *arguments: Argument) -> None:
        values = list(flatten(arguments))
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        tensors.sort(key=lambda tensor: not tensor.is_cuda)
        device = tensors[0].device
        # A GPU can reach pinned host memory as well as its own.
        if any(tensor.device != device and not tensor.is_pinned() for tensor in tensors):
            raise LaunchError(f"{self.name}: the tensors are on different devices.")
        card = card_of(device, self.capability)
        message = self._load(device, card).call(
            f"ladder_{self.name}",
            b"".join(map(pack, values)),
            len(values),
            tensors,
            card,
        )
        if message is not None:
            raise LaunchError(f"{self.name} ({self.source.name}): {message}")

    def load(self, device: torch.device) -> Library:
        """The library for `device`, built now if it is missing or older than its sources."""
        return self._load(device, card_of(device, self.capability))

    def _load(self, device: torch.device, card: Card) -> Library:
        on_gpu = device.type == "cuda"
        key = (None if on_gpu else os.environ.get("CXX", ""), card)
        if (loaded := self._loaded.get(key)) and not loaded[1].changed():
            return loaded[0]
        if reason := self.why_not_on(device):
            raise LaunchError(f"{self.name} {reason}.")
        if placeholder := self.placeholder():
            raise placeholder
        watch = SourceWatch(nvcc.inputs_of(self.source))
        library = GpuLibrary(self.source, card) if on_gpu else emulator.load(self.source, card)
        self._loaded[key] = library, watch
        return library

    def why_not_on(self, device: torch.device) -> str | None:
        if device.type not in ("cuda", "cpu"):
            return f"takes CUDA or CPU tensors, not {device.type}"
        if self.capability == TURING:  # Volta runs these too, given a compiler that knows it
            return None
        if self.capability == HOPPER and device.type == "cpu":
            return "needs a Hopper GPU: the emulator has no wgmma or TMA"
        card = card_of(device, self.capability)
        if not card.runs(self.capability):
            return f"needs sm_{self.capability}, and the {card.name} is sm_{card.capability}"
        return None

    def placeholder(self) -> NotWrittenYet | None:
        """The first exercise in this launcher's sources that is still to be written."""
        for file in nvcc.inputs_of(self.source):
            for number, line in enumerate(file.read_bytes().splitlines(), start=1):
                if _PLACEHOLDER.match(line):
                    return NotWrittenYet(file, number)
        return None
