"""GELU and Swish on each element of a tensor."""

import enum
import numbers
from collections.abc import Callable
from pathlib import Path

import torch

from utils.build.launcher import Launcher
from utils.operators import operator
from utils.operators.rungs import Rung, choose, triton_rung
from utils.operators.tensors import FLOATS, dense, new_output, require_tensors

HERE = Path(__file__).parent

_VECTORIZED = Launcher(HERE / "vectorized.cu")
_SCALAR = Launcher(HERE / "scalar.cu")

RUNGS: tuple[Rung[Callable[..., None]], ...] = (
    Rung("vectorized", _VECTORIZED, (_VECTORIZED,)),
    Rung("scalar", _SCALAR, (_SCALAR,)),
    triton_rung("phase5_complete.activations.triton_twin"),
)


class Activation(enum.IntEnum):
    """`ladder::Activation` in activate.cuh."""

    NONE = 0
    GELU_ERF = 1
    GELU_TANH = 2
    SWISH = 3

    @staticmethod
    def gelu(approximate: str) -> "Activation":
        if approximate not in ("none", "tanh"):
            raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}.")
        return Activation.GELU_ERF if approximate == "none" else Activation.GELU_TANH


def gelu(x: torch.Tensor, approximate: str = "none", *, rung: str | None = None) -> torch.Tensor:
    """x times the normal distribution's CDF at x: exact, or by its "tanh" approximation."""
    require_tensors(FLOATS, x=x)
    return _activation(x, Activation.gelu(approximate).value, 1.0, rung)


def swish(x: torch.Tensor, beta: float = 1.0, *, rung: str | None = None) -> torch.Tensor:
    """x * sigmoid(beta * x)."""
    require_tensors(FLOATS, x=x)
    if not isinstance(beta, numbers.Real):
        raise TypeError(f"beta must be a number, not {type(beta).__name__}.")
    return _activation(x, Activation.SWISH.value, float(beta), rung)


@operator("phase5_complete::activation")
def _activation(x: torch.Tensor, activation: int, beta: float, rung: str | None) -> torch.Tensor:
    chosen = choose(RUNGS, rung, x.device)
    y = new_output(x.shape, x)
    if x.numel() > 0:
        chosen.run(dense(x).view(-1), y.view(-1), x.numel(), activation, beta)
    return y
