"""One fused product's launch: the arguments of product.cuh's `Product`."""

import enum
from dataclasses import dataclass
from typing import cast

from torch import Tensor

from final.generation import kernels
from final.generation.quantization import QuantizedLinear
from final.generation.schedule import Schedule, Tuning, schedule_for
from final.language.model import Linear, Norm
from phase5_complete.gemm.operators import ACTIVATIONS
from utils.build.launcher import Argument, Launcher
from utils.build.variants import c_type
from utils.cards import card_of


class Role(enum.IntEnum):
    """What is fused before and after it: see role.cuh."""

    HEADS, ATTENDED, GATED, PLAIN, ADDED = range(5)


def stored_weights(linear: Linear) -> tuple[Tensor, int, tuple[int, int]]:
    """The tensor that a kernel reads, its bits (0 if it is not quantised), and the shape."""
    if isinstance(linear, QuantizedLinear):
        return linear.packed, linear.bits, (len(linear.packed), linear.columns)
    rows, columns = linear.weight.shape
    return linear.weight.detach(), 0, (rows, columns)


@dataclass(frozen=True)
class Product:
    role: Role
    linear: Linear
    x: Tensor | None  # [batch, K], or None for the splits
    y: Tensor  # [batch, at least the outputs]
    norm: Norm | None = None
    activation: str | None = None
    splits: tuple[Argument, ...] = (None, None, 0, 0, 0)  # splits.cuh's Splits
    heads: tuple[Argument, ...] = (None, None, None, None, 0, 0, 0, 0)  # epilogue.cuh's Heads

    @property
    def head_dim(self) -> int:
        """0 for a role that knows no heads."""
        return cast(int, self.heads[-1] or self.splits[-1])

    @property
    def norm_rows(self) -> int:
        return 0 if self.norm is None else 1 if self.norm.bias is None else 2

    def launcher(self) -> Launcher:
        if bits := stored_weights(self.linear)[1]:
            return kernels.QUANTIZED.specialized(c_type(self.y.dtype), bits)
        return kernels.FUSED.specialized(c_type(self.y.dtype))

    def overlapped_launcher(self, schedule: Schedule) -> Launcher:
        """Built with overlapped.cu's `Constants` of this product."""
        _, bits, shape = stored_weights(self.linear)
        kind = c_type(self.y.dtype), bits, int(self.role), ACTIVATIONS.index(self.activation)
        has_bias, is_whole_batch = self.linear.bias is not None, len(self.y) == schedule.sequences
        flags = self.norm_rows, int(has_bias), int(is_whole_batch)
        return kernels.OVERLAPPED.specialized(*kind, *flags, *shape, self.head_dim, *schedule)

    def schedule(self, tuning: Tuning) -> Schedule:
        _, bits, shape = stored_weights(self.linear)
        y, card = self.y, card_of(self.y.device)
        return schedule_for(shape, bits, self.norm_rows, len(y), y.dtype, card, tuning)

    def arguments(self, schedule: Schedule) -> tuple[Argument, ...]:
        weights, _, shape = stored_weights(self.linear)
        norm = (self.norm.weight, self.norm.bias, self.norm.eps) if self.norm else (None, None, 0.0)
        prologue = self.x, *norm, self.norm_rows, self.splits
        return int(self.role), weights, prologue, self.epilogue(), len(self.y), *shape, schedule

    def epilogue(self) -> tuple[Argument, ...]:
        rows, _ = stored_weights(self.linear)[2]
        distance = self.head_dim // 2 if self.role == Role.HEADS else (rows + 1) // 2
        output = self.linear.bias, self.y, self.y.stride(0), distance
        return ACTIVATIONS.index(self.activation), *output, self.heads
