"""`swiglu` and its rungs."""

import contextlib
import numbers
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch

from phase5_complete.gemm.layout import aligned, as_matrix, padded, padded_if_given, trimmed
from phase5_complete.gemm.operators import needs_tensor_core_dtype, require_features
from utils.build.launcher import Launcher
from utils.cards import HOPPER
from utils.checking.precision import tf32
from utils.operators import operator
from utils.operators.rungs import Rung, choose
from utils.operators.tensors import FLOATS, new_output, require_shape, require_tensors

HERE = Path(__file__).parent
# In the order of swiglu_gate.cu's Tuning. Each includes those before it.
TUNINGS = ("scalar", "vectors", "fast exp", "read-only", "L2 prefetch")
BEST_TUNING = "read-only"

NAIVE = Launcher(HERE / "swiglu_naive.cu")
GATE = Launcher(HERE / "swiglu_gate.cu")
WMMA = Launcher(HERE / "swiglu_wmma.cu")
WGMMA = Launcher(HERE / "swiglu_wgmma.cu", capability=HOPPER)
SPLIT_OPERANDS = Launcher(HERE / "split_operands.cu")
SPLIT_PRODUCT = Launcher(HERE / "swiglu_split.cu", capability=HOPPER)


class Operands(NamedTuple):
    """Dense, with K and H multiples of 8."""

    x: torch.Tensor  # [M, K]
    w: torch.Tensor  # [K, H]
    v: torch.Tensor  # [K, H]
    b: torch.Tensor | None  # [H]
    c: torch.Tensor | None  # [H]

    @property
    def sizes(self) -> tuple[int, int, int]:
        """M, H and K."""
        return self.x.shape[0], self.w.shape[1], self.w.shape[0]


class SplitOperands(NamedTuple):
    """What split_operands.cu makes of x [M, K] and weights [K, N]."""

    x_parts: torch.Tensor  # [M, 2, K]
    weight_parts: torch.Tensor  # [K, 2, N]
    row_exponents: torch.Tensor  # [M]
    column_exponents: torch.Tensor  # [N]


Swiglu = Callable[[Operands, float], torch.Tensor]


def apply_gate(
    gate: torch.Tensor,
    up: torch.Tensor,
    b: torch.Tensor | None,
    c: torch.Tensor | None,
    beta: float = 1.0,
    tuning: str = BEST_TUNING,
) -> torch.Tensor:
    """swish(gate + b) * (up + c), for dense [M, H] with H a multiple of 8."""
    out = new_output(gate.shape, gate)
    GATE(gate, up, b, c, out, beta, *gate.shape, TUNINGS.index(tuning))
    return out


def split_operands(x: torch.Tensor, weights: torch.Tensor) -> SplitOperands:
    """The FP16 parts of dense FP32 matrices whose rows are multiples of 8 long."""
    m, (k, n) = len(x), weights.shape
    split = SplitOperands(
        new_output((m, 2, k), x, torch.float16),
        new_output((k, 2, n), x, torch.float16),
        new_output((m,), x, torch.int32),
        new_output((n,), x, torch.int32),
    )
    SPLIT_OPERANDS(x, weights, split, new_output((k,), x, torch.int32), m, n, k)
    return split


def _fused(launcher: Launcher) -> Swiglu:
    def run(operands: Operands, beta: float) -> torch.Tensor:
        out = new_output(operands.sizes[:2], operands.x)
        launcher(operands, out, beta, operands.sizes)
        return out

    return run


def _cublas_then_gate(operands: Operands, beta: float) -> torch.Tensor:
    x, w, v, b, c = operands
    exact = tf32(False) if x.dtype == torch.float32 else contextlib.nullcontext()
    with exact, torch.autocast(x.device.type, enabled=False):
        return apply_gate(x @ w, x @ v, b, c, beta)


def _split_then_multiply(operands: Operands, beta: float) -> torch.Tensor:
    x, w, v, b, c = operands
    split = split_operands(x, torch.cat([w, v], dim=1))
    out = new_output(operands.sizes[:2], x)
    SPLIT_PRODUCT(split, b, c, out, beta, operands.sizes)
    return out


def _needs_float32(x: torch.Tensor) -> str | None:
    return None if x.dtype == torch.float32 else "takes float32"


RUNGS: tuple[Rung[Swiglu], ...] = (
    Rung("wgmma", _fused(WGMMA), (WGMMA,), needs_tensor_core_dtype),
    Rung("split_fp16", _split_then_multiply, (SPLIT_OPERANDS, SPLIT_PRODUCT), _needs_float32),
    Rung("cublas_gate", _cublas_then_gate, (GATE,)),
    Rung("wmma", _fused(WMMA), (WMMA,), needs_tensor_core_dtype),
    Rung("naive", _fused(NAIVE), (NAIVE,)),
)


def swiglu(
    x: torch.Tensor,
    w: torch.Tensor,
    v: torch.Tensor,
    b: torch.Tensor | None,
    c: torch.Tensor | None,
    beta: float = 1.0,
    *,
    rung: str | None = None,
) -> torch.Tensor:
    """swish(x w + b) * (x v + c), for x [..., in] and weights [in, hidden].

    The "split_fp16" rung, the default for FP32 on Hopper, turns an infinite input into NaN.
    """
    require_tensors(FLOATS, x=x, w=w, v=v, b=b, c=c)
    features = require_features(x)
    for name, weight in (("w", w), ("v", v)):
        if weight is None:
            raise TypeError(f"{name} must be a tensor, not None.")
        if weight.dim() != 2 or weight.shape[0] != features:
            raise ValueError(f"{name} must be [{features}, hidden], not {list(weight.shape)}.")
    require_shape("v", v, w.shape)
    require_shape("b", b, w.shape[1:])
    require_shape("c", c, w.shape[1:])
    if not isinstance(beta, numbers.Real):
        raise TypeError(f"beta must be a number, not {type(beta).__name__}.")
    return _swiglu(x, w, v, b, c, float(beta), rung)


def _fake(x: torch.Tensor, w: torch.Tensor, *others: object) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], w.shape[1]))


@operator("phase5_complete::swiglu", _fake)
def _swiglu(
    x: torch.Tensor,
    w: torch.Tensor,
    v: torch.Tensor,
    b: torch.Tensor | None,
    c: torch.Tensor | None,
    beta: float,
    rung: str | None,
) -> torch.Tensor:
    chosen = choose(RUNGS, rung, x.device, x)
    rows, shape = as_matrix(x), (*x.shape[:-1], w.shape[1])
    if len(rows) == 0:
        return new_output(shape, x)
    k, h = map(aligned, w.shape)
    operands = Operands(
        padded(rows, len(rows), k),
        padded(w, k, h),
        padded(v, k, h),
        padded_if_given(b, h),
        padded_if_given(c, h),
    )
    return trimmed(chosen.run(operands, beta), *shape)
