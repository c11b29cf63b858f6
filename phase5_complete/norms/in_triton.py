"""block_per_row.cu in Triton. A program holds one row, padded to a power of two, and `tl.sum`
stands for the shuffles and the shared memory. One read and one write of each element."""

import torch
import triton
import triton.language as tl

from phase5_complete.activations.in_triton import activate
from utils.operators.triton_launch import TritonKernel


@triton.jit
def _layer_norm_kernel(
    y: tl.tensor,
    x: tl.tensor,
    residual: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    width: int,
    eps: float,
    ACTIVATION: tl.constexpr,
    BITS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    start = tl.program_id(0).to(tl.int64) * width
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    row = tl.load(x + start + columns, mask=inside).to(tl.float32)
    first = tl.load(x + start).to(tl.float32)
    if residual is not None:
        row += tl.load(residual + start + columns, mask=inside).to(tl.float32)
        first += tl.load(residual + start).to(tl.float32)

    # Measured from its first element, a row far from zero keeps its digits in the sum.
    row = tl.where(inside, row - first, 0.0)
    row = tl.where(inside, row - tl.sum(row) / width, 0.0)  # the padding stays out of the variance
    row *= tl.rsqrt(tl.sum(row * row) / width + eps)
    row *= tl.load(weight + columns, mask=inside).to(tl.float32)
    row += tl.load(bias + columns, mask=inside).to(tl.float32)
    tl.store(y + start + columns, activate(row, 1.0, ACTIVATION, BITS), mask=inside)


def _configs(block: int) -> list[triton.Config]:
    """Warps enough for a thread to hold 16, 32 or 8 values."""
    warps = (min(max(block // (32 * each), 1), 32) for each in (16, 32, 8))
    return [triton.Config({"BLOCK": block}, count) for count in dict.fromkeys(warps)]


_KERNELS: dict[int, TritonKernel] = {}


def launch(rows: tuple[torch.Tensor | int | float | None, ...]) -> None:
    x, residual, weight, bias, y, count, width, eps, activation = rows
    assert isinstance(y, torch.Tensor) and isinstance(width, int)
    block = 1 << (width - 1).bit_length()
    if block not in _KERNELS:
        _KERNELS[block] = TritonKernel(_layer_norm_kernel, _configs(block), key=["ACTIVATION"])
    constants = {"ACTIVATION": activation, "BITS": 8 * y.itemsize}
    _KERNELS[block]((count,), y, x, residual, weight, bias, width, eps, **constants)
