"""LayerNorm over the last dimension, with a residual before it or a GELU after it."""

import numbers
from collections.abc import Callable
from pathlib import Path

import torch

from phase5_complete.activations.operators import Activation
from utils.build.launcher import Launcher
from utils.operators import operator
from utils.operators.rungs import Rung, choose, triton_rung
from utils.operators.tensors import FLOATS, dense, new_output, require_shape, require_tensors

HERE = Path(__file__).parent

WARP_WIDTHS = (512, 768, 1024)
MAX_BLOCK_WIDTH = 16384
MAX_BLOCKS = 2**31 - 1

_WARP_PER_ROW = Launcher(HERE / "warp_per_row.cu")
_BLOCK_PER_ROW = Launcher(HERE / "block_per_row.cu")
_THREE_PASSES = Launcher(HERE / "three_passes.cu")


def _warp_refuses(x: torch.Tensor) -> str | None:
    return None if x.shape[-1] in WARP_WIDTHS else f"takes the widths {WARP_WIDTHS}"


def _block_refuses(x: torch.Tensor) -> str | None:
    if x.shape[-1] > MAX_BLOCK_WIDTH:
        return f"takes widths up to {MAX_BLOCK_WIDTH}"
    return f"takes up to {MAX_BLOCKS} rows" if x.shape[:-1].numel() > MAX_BLOCKS else None


RUNGS: tuple[Rung[Callable[..., None]], ...] = (
    Rung("warp_per_row", _WARP_PER_ROW, (_WARP_PER_ROW,), _warp_refuses),
    Rung("block_per_row", _BLOCK_PER_ROW, (_BLOCK_PER_ROW,), _block_refuses),
    Rung("three_passes", _THREE_PASSES, (_THREE_PASSES,)),
    triton_rung("phase5_complete.norms.triton_twin", _block_refuses),
)


def layer_norm(
    x: torch.Tensor,
    weight: torch.Tensor | None,
    bias: torch.Tensor | None,
    eps: float = 1e-5,
    *,
    residual: torch.Tensor | None = None,
    rung: str | None = None,
) -> torch.Tensor:
    """Brings each row of x (or x + residual) to mean 0 and variance 1, then scales and shifts."""
    _require_arguments(x, weight, bias, eps, residual)
    return _layer_norm(x, weight, bias, float(eps), residual, Activation.NONE.value, rung)


def layer_norm_gelu(
    x: torch.Tensor,
    weight: torch.Tensor | None,
    bias: torch.Tensor | None,
    eps: float = 1e-5,
    *,
    approximate: str = "none",
    rung: str | None = None,
) -> torch.Tensor:
    """gelu(layer_norm(x)) in one kernel, so that the normalised rows never reach memory."""
    _require_arguments(x, weight, bias, eps, None)
    return _layer_norm(x, weight, bias, float(eps), None, Activation.gelu(approximate).value, rung)


@operator("phase5_complete::layer_norm")
def _layer_norm(
    x: torch.Tensor,
    weight: torch.Tensor | None,
    bias: torch.Tensor | None,
    eps: float,
    residual: torch.Tensor | None,
    activation: int,
    rung: str | None,
) -> torch.Tensor:
    chosen = choose(RUNGS, rung, x.device, x)
    y = new_output(x.shape, x)
    if x.numel() == 0:
        return y
    width = x.shape[-1]
    rows = (
        dense(x).view(-1, width),
        None if residual is None else dense(residual).view(-1, width),
        x.new_ones(width) if weight is None else dense(weight),
        x.new_zeros(width) if bias is None else dense(bias),
        y.view(-1, width),
        x.numel() // width,
        width,
        eps,
        activation,
    )
    chosen.run(rows)
    return y


def _require_arguments(
    x: torch.Tensor,
    weight: torch.Tensor | None,
    bias: torch.Tensor | None,
    eps: float,
    residual: torch.Tensor | None,
) -> None:
    require_tensors(FLOATS, x=x, weight=weight, bias=bias, residual=residual)
    if x.dim() == 0:
        raise ValueError("x must have at least one dimension to normalise over.")
    require_shape("weight", weight, x.shape[-1:])
    require_shape("bias", bias, x.shape[-1:])
    require_shape("residual", residual, x.shape)
    if not isinstance(eps, numbers.Real):
        raise TypeError(f"eps must be a number, not {type(eps).__name__}.")
    if not eps >= 0:
        raise ValueError(f"eps must be zero or more, not {eps}.")
