"""The first two kernels: a + b with a thread for each element, and with a grid-stride loop."""

from collections.abc import Callable
from pathlib import Path

import torch

from utils.build.launcher import Launcher
from utils.cards import card_of
from utils.operators import operator
from utils.operators.rungs import Rung, choose
from utils.operators.tensors import dense, new_output, require_shape, require_tensors

HERE = Path(__file__).parent
BLOCKS_PER_MULTIPROCESSOR = 8

VECTOR_ADD = Launcher(HERE / "vector_add.cu")
GRID_STRIDE = Launcher(HERE / "grid_stride.cu")


def _thread_per_element(a: torch.Tensor, b: torch.Tensor, total: torch.Tensor) -> None:
    VECTOR_ADD(a, b, total, a.numel())


def _grid_stride(a: torch.Tensor, b: torch.Tensor, total: torch.Tensor) -> None:
    blocks = BLOCKS_PER_MULTIPROCESSOR * card_of(a.device).multiprocessors
    GRID_STRIDE(a, b, total, a.numel(), blocks)


RUNGS: tuple[Rung[Callable[[torch.Tensor, torch.Tensor, torch.Tensor], None]], ...] = (
    Rung("grid_stride", _grid_stride, (GRID_STRIDE,)),
    Rung("thread_per_element", _thread_per_element, (VECTOR_ADD,)),
)


def vector_add(a: torch.Tensor, b: torch.Tensor, *, rung: str | None = None) -> torch.Tensor:
    """a + b, for FP32 tensors of one shape."""
    require_tensors([torch.float32], a=a, b=b)
    if b is None:
        raise TypeError("b must be a tensor, not None.")
    require_shape("b", b, a.shape)
    return _vector_add(a, b, rung)


@operator("phase2_naive::vector_add")
def _vector_add(a: torch.Tensor, b: torch.Tensor, rung: str | None) -> torch.Tensor:
    chosen = choose(RUNGS, rung, a.device)
    total = new_output(a.shape, a)
    if total.numel() > 0:
        chosen.run(dense(a).view(-1), dense(b).view(-1), total.view(-1))
    return total
