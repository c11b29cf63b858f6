"""Repeats an operator's one launch on new tensors, without the operator's Python."""

import contextlib
import struct
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from utils.build.arguments import Argument, flatten, pack
from utils.build.errors import LaunchError
from utils.build.launcher import Launcher
from utils.cards import card_of
from utils.operators.tensors import dense, new_output

# Where a packed argument keeps the address of a tensor.
_ADDRESS, _ADDRESS_OFFSET = struct.Struct("Q"), 8


class Relaunch:
    """`operator(x, *constants)`, for any x of the example's shape, dtype and device.

    Checking arguments and choosing a rung take longer than a small kernel runs. So the operator is
    called once, and its launch is kept as packed bytes, in which later calls change two addresses:
    those of x and of the result. Unlike a CUDA graph, it can therefore fill a new tensor each time.

    It is for operators that only launch. One that makes several launches, or gives its kernel a
    tensor of its own making such as a padded copy, is simply called again.
    """

    def __init__(
        self,
        operator: Callable[..., torch.Tensor],
        example: torch.Tensor,
        *constants: torch.Tensor | None,
    ) -> None:
        # Detached, so that they keep today's addresses even if a parameter is given new data.
        self._constants = [None if tensor is None else tensor.detach() for tensor in constants]
        self._tensors = [tensor for tensor in self._constants if tensor is not None]
        self._operator = operator
        example = dense(example)
        with _overhearing() as launches:
            result = operator(example, *self._constants)
        self._shape, self._dtype = result.shape, result.dtype

        self.is_direct = len(launches) == 1 and result.is_contiguous()
        if not self.is_direct:
            return
        launcher, values = launches[0]
        addresses = [v.data_ptr() if isinstance(v, torch.Tensor) else None for v in values]
        wanted = [tensor.data_ptr() for tensor in (example, result, *self._tensors)]
        self.is_direct = sorted(filter(None, addresses)) == sorted(set(wanted)) == sorted(wanted)
        if not self.is_direct:
            return
        self._packed = [bytearray(pack(value)) for value in values]
        self._x, self._out = (self._packed[addresses.index(address)] for address in wanted[:2])
        self._symbol, self._library = f"ladder_{launcher.name}", launcher.load(example.device)
        self._card = card_of(example.device, launcher.capability)

    def __call__(self, x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
        """The result in a new tensor, or in `out`, which must be an earlier result."""
        if not self.is_direct:
            result = self._operator(x, *self._constants)
            return result if out is None else out.copy_(result)
        x = dense(x)
        if out is None:
            out = new_output(self._shape, x, self._dtype)
        _ADDRESS.pack_into(self._x, _ADDRESS_OFFSET, x.data_ptr())
        _ADDRESS.pack_into(self._out, _ADDRESS_OFFSET, out.data_ptr())
        arguments, tensors = b"".join(self._packed), (x, out, *self._tensors)
        message = self._library.call(
            self._symbol, arguments, len(self._packed), tensors, self._card
        )
        if message is not None:
            raise LaunchError(f"{self._symbol}: {message}")
        return out


_one_listener = threading.Lock()


@contextlib.contextmanager
def _overhearing() -> Iterator[list[tuple[Launcher, list[Any]]]]:
    """Lists the launches that this thread makes meanwhile, each with its arguments."""
    launches: list[tuple[Launcher, list[Any]]] = []
    thread = threading.get_ident()

    def note_and_launch(launcher: Launcher, *arguments: Argument) -> None:
        if threading.get_ident() == thread:
            launches.append((launcher, list(flatten(arguments))))
        launch(launcher, *arguments)

    with _one_listener:
        launch = Launcher.__call__
        with mock.patch.object(Launcher, "__call__", note_and_launch):
            yield launches
