"""The first two kernels: a + b with a thread for each element, and with a grid-stride loop."""

from collections.abc import Callable
from typing import Any

import torch

from phase2_naive.extension import EXTENSION
from utils.cards import card_of
from utils.operators import Plan, autocast, planned_operator
from utils.operators.rungs import Rung, choose
from utils.operators.tensors import dense, new_output, require_shape, require_tensors

BLOCKS_PER_MULTIPROCESSOR = 8

VECTOR_ADD = EXTENSION.launcher("vector_add.cu")
GRID_STRIDE = EXTENSION.launcher("grid_stride.cu")


def _thread_per_element(a: torch.Tensor, b: torch.Tensor, total: torch.Tensor) -> None:
    VECTOR_ADD.operator("add", a.device)(a, b, total)


def _grid_stride(a: torch.Tensor, b: torch.Tensor, total: torch.Tensor) -> None:
    blocks = BLOCKS_PER_MULTIPROCESSOR * card_of(a.device).multiprocessors
    GRID_STRIDE.operator("add_in_blocks", a.device)(a, b, total, blocks)


RUNGS: tuple[Rung[Callable[[torch.Tensor, torch.Tensor, torch.Tensor], None]], ...] = (
    Rung("grid_stride", _grid_stride, (GRID_STRIDE,)),
    Rung("thread_per_element", _thread_per_element, (VECTOR_ADD,)),
)


def vector_add(a: torch.Tensor, b: torch.Tensor, *, rung: str | None = None) -> torch.Tensor:
    """a + b, for FP32 tensors of one shape."""
    return _vector_add(a, b, rung)


def _check(a: torch.Tensor, b: torch.Tensor, rung: str | None) -> None:
    require_tensors([torch.float32], a=a, b=b)
    if b is None:
        raise TypeError("b must be a tensor, not None.")
    require_shape("b", b, a.shape)


def _autocast(
    run: Callable[..., torch.Tensor], dtype: torch.dtype, *arguments: Any
) -> torch.Tensor:
    """PyTorch's sum has the wider dtype of the two."""
    total = autocast.in_float32(run, dtype, *arguments)
    return total.to(torch.promote_types(arguments[0].dtype, arguments[1].dtype))


@planned_operator("phase2_naive::vector_add", check=_check, autocast=_autocast)
def _vector_add(a: torch.Tensor, b: torch.Tensor, rung: str | None) -> Plan[torch.Tensor]:
    run = choose(RUNGS, rung, a.device).run

    def plan(a: torch.Tensor, b: torch.Tensor, rung: str | None) -> torch.Tensor:
        total = new_output(a.shape, a)
        if total.numel() > 0:
            run(dense(a).view(-1), dense(b).view(-1), total.view(-1))
        return total

    return plan
