"""vectorized.cu in Triton. A program handles one block of elements; the compiler picks the threads,
and finds the 16-byte loads by itself. One read and one write of each element."""

import torch
import triton
import triton.language as tl

from utils.operators.triton_launch import TritonKernel

# The numbers are `Activation` in operators.py.
GELU_ERF, GELU_TANH, SWISH = tl.constexpr(1), tl.constexpr(2), tl.constexpr(3)


@triton.jit
def activate(x: tl.tensor, beta: float, ACTIVATION: tl.constexpr, BITS: tl.constexpr) -> tl.tensor:
    """activate.cuh, for a block of FP32 values that will be stored in `BITS` bits."""
    if ACTIVATION == SWISH:
        x = x * tl.sigmoid(beta * x)
    elif ACTIVATION == GELU_TANH:
        x = x * tl.sigmoid(x * (1.59576912 + 0.07135482 * x * x))  # (1 + tanh u) / 2 = sigmoid 2u
    elif ACTIVATION == GELU_ERF:
        if BITS == 16:  # the short polynomial of gelu_erf_16_bit
            a = tl.abs(x)
            log2_tail = (0.0053425115 - 0.00027122223 * a) * a - 0.046646487
            tail = tl.exp2(((log2_tail * a - 0.46603146) * a - 1.1486664) * a - 1.0)
            x = x * tl.where(x > 0, 1.0 - tail, tail)
        else:
            x = 0.5 * x * (1.0 + tl.erf(x * 0.70710678))
    return x


@triton.jit
def _activation_kernel(
    y: tl.tensor,
    x: tl.tensor,
    count: tl.int64,  # Triton takes a plain `int` for 32 bits
    beta: float,
    ACTIVATION: tl.constexpr,
    BITS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    values = tl.load(x + offsets, mask=inside).to(tl.float32)
    tl.store(y + offsets, activate(values, beta, ACTIVATION, BITS), mask=inside)


_KERNEL = TritonKernel(
    _activation_kernel,
    [triton.Config({"BLOCK": size}, warps) for size, warps in ((1024, 4), (2048, 4), (4096, 8))],
    key=["ACTIVATION"],
)


def launch(x: torch.Tensor, y: torch.Tensor, count: int, activation: int, beta: float) -> None:
    def grid(config: dict[str, int]) -> tuple[int]:
        return (-(-count // config["BLOCK"]),)  # triton.cdiv takes microseconds

    _KERNEL(grid, y, x, count, beta, ACTIVATION=activation, BITS=8 * x.itemsize)
