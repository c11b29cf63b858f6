"""Triton's interpreter, made to check and to count as the emulator does for CUDA."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime.interpreter import TensorHandle
from triton.runtime.interpreter import interpreter_builder as builder
from triton.runtime.jit import mangle_type

from utils import emulator
from utils.build.overrides import overriding_attributes
from utils.operators.triton_interpreter import Launch, interpreting

A100 = GPUTarget("cuda", 80, 32)
MOST_SAMPLED_ACCESSES = 100  # of one program, each a whole block's


@dataclass
class Counts:
    launches: list[Launch] = field(default_factory=list)
    loaded_bytes: int = 0
    stored_bytes: int = 0
    dot_flops: int = 0
    # Of sampled launches: the grids' bytes, if each program stored as much as the sample's busiest.
    most_stored: float = 0

    @property
    def programs(self) -> int:
        return sum(math.prod(launch.grid) for launch in self.launches)


class _CutShort(Exception):
    """Ends a sampled program."""


_counts: ContextVar[Counts | None] = ContextVar("counts", default=None)


@contextlib.contextmanager
def counting() -> Iterator[Counts]:
    token = _counts.set(counts := Counts())
    try:
        yield counts
    finally:
        _counts.reset(token)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Left to itself the interpreter follows any address, and reads zeros under a mask.

    Under `emulator.sampling()` only the programs at a grid's corners run.
    """
    counts = _counts.get() or Counts()
    accesses_left = math.inf

    def serve(launch: Launch) -> None:
        counts.launches.append(launch)
        if not emulator.is_sampling():
            launch.run(launch.grid)
        elif all(launch.grid):
            corners = itertools.product(*({0, side - 1} for side in launch.grid))
            counts.most_stored += math.prod(launch.grid) * max(
                stored_by(launch, c) for c in corners
            )

    def stored_by(launch: Launch, program: tuple[int, ...]) -> float:
        nonlocal accesses_left
        before, accesses_left = counts.stored_bytes, MOST_SAMPLED_ACCESSES
        try:
            _run_alone(launch, program)
        except _CutShort:
            return math.inf
        return counts.stored_bytes - before

    def checked_bytes(verb: str, pointers: Any, mask: Any) -> int:
        nonlocal accesses_left
        if (accesses_left := accesses_left - 1) < 0:
            raise _CutShort
        addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
        _require_inside(verb, addresses, counts.launches[-1].arguments)
        return addresses.size * pointers.get_element_ty().primitive_bitwidth // 8

    def load(pointers: Any, mask: Any, other: Any, *hints: Any) -> Any:
        counts.loaded_bytes += checked_bytes("load", pointers, mask)
        if other is None and (element := pointers.get_element_ty()) in (tl.float16, tl.float32):
            undefined = np.full(pointers.data.shape, np.nan, f"float{element.primitive_bitwidth}")
            other = TensorHandle(undefined, element)
        return type(builder).create_masked_load(builder, pointers, mask, other, *hints)

    def store(pointers: Any, values: Any, mask: Any, *hints: Any) -> Any:
        counts.stored_bytes += checked_bytes("store", pointers, mask)
        return type(builder).create_masked_store(builder, pointers, values, mask, *hints)

    def dot(a: Any, b: Any, *others: Any) -> Any:
        counts.dot_flops += 2 * a.data.size * b.data.shape[-1]
        return type(builder).create_dot(builder, a, b, *others)

    with (
        interpreting(serve),
        overriding_attributes(
            builder, create_masked_load=load, create_masked_store=store, create_dot=dot
        ),
    ):
        yield


def _run_alone(launch: Launch, program: tuple[int, ...]) -> None:
    """Runs a grid of one program, which is told that it is this one of the whole grid."""

    def start(*_: int) -> None:
        builder.grid_dim, builder.grid_idx = (*launch.grid, 1, 1)[:3], (*program, 0, 0)[:3]

    with overriding_attributes(builder, set_grid_idx=start):
        launch.run((1,))


def _require_inside(verb: str, addresses: np.ndarray, arguments: dict[str, Any]) -> None:
    """One access stays in one tensor: the one nearest to its lowest address."""
    if addresses.size == 0:
        return
    low, high = int(addresses.min()), int(addresses.max())
    spans = {name: _span(x) for name, x in arguments.items() if isinstance(x, torch.Tensor)}
    name = min(spans, key=lambda name: max(spans[name][0] - low, low - spans[name][1], 0))
    first, last = spans[name]
    if low < first or high > last:
        size = arguments[name].itemsize
        element = ((low if low < first else high) - first) // size
        raise IndexError(
            f"program {builder.grid_idx} would {verb} element {element:,} of `{name}`, which has "
            f"{(last - first) // size + 1:,}. Is a mask missing, or wrong?"
        )


def _span(x: torch.Tensor) -> tuple[int, int]:
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return x.data_ptr(), x.data_ptr() + last * x.itemsize


def compile_for_a_gpu(launch: Launch) -> None:
    """The interpreter takes any Python. The compiler knows what is Triton, and needs no GPU."""
    kernel, arguments = launch.kernel, launch.arguments
    values = {each.name: arguments.get(each.name, each.default) for each in kernel.params}
    constants = {
        each.name: values[each.name]
        for each in kernel.params
        if each.is_constexpr or values[each.name] is None
    }
    types = {n: "constexpr" if n in constants else mangle_type(v) for n, v in values.items()}
    options = {name: arguments[name] for name in ("num_warps", "num_stages") if name in arguments}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about settings, which are not the student's to mend
        triton.compile(triton.compiler.ASTSource(kernel, types, constants), A100, options)
