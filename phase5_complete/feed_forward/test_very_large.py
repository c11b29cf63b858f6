"""Each kernel, sampled at the sizes that its task states."""

from functools import partial

import pytest
import torch

from phase5_complete.feed_forward import mlp, swiglu
from phase5_complete.feed_forward.swiglu_operator import (
    SPLIT_PRODUCT,
    TUNINGS,
    apply_gate,
    split_operands,
)
from utils import emulator
from utils.testing.full_size import check_full_size, check_threads_for

FP32, FP16 = torch.float32, torch.float16
# Too many rows for a grid's y, but not too many tiles of them.
MANY_ROWS, MANY_COLUMNS, LONG = 130_999, 499_992, 19_992
SHAPES = [(MANY_ROWS, LONG, 72), (MANY_ROWS, 24, LONG), (67, MANY_COLUMNS, 4400)]
# For the kernels whose tasks go that far.
PAST_UINT32 = [(MANY_ROWS, 59_992, 8), (67, MANY_COLUMNS, 13_200)]
MOST_ROWS = 2**25 - 5  # of a narrow matrix


def lazy(dtype, *sizes):
    return [emulator.lazy_tensor(size, dtype) for size in sizes]


def sample_swiglu(rung, dtype, m, h, k):
    inputs = lazy(dtype, (m, k), (k, h), (k, h), (h,), (h,))
    return check_full_size(swiglu, *inputs, rung=rung, is_persistent=rung == "wgmma")


def sample_gate(tuning, m, h):
    return check_full_size(apply_gate, *lazy(FP32, (m, h), (m, h), (h,), (h,)), tuning=tuning)


def check_naive():
    for shape in SHAPES:
        sample_swiglu("naive", FP32, *shape)
    check_threads_for(256 * 256, "outputs", sample_swiglu("naive", FP32, 256, 256, 8))


def check_gate():
    for tuning in TUNINGS:
        sample_gate(tuning, MANY_ROWS, LONG)
        sample_gate(tuning, 4403, MANY_COLUMNS)
        values_in_run = 1 if tuning == "scalar" else 4
        check_threads_for(256 * 256, "runs", sample_gate(tuning, 256, 256 * values_in_run))


def check_fused(rung):
    for shape in SHAPES + PAST_UINT32:
        sample_swiglu(rung, FP16, *shape)


def check_mlp(rung):
    for m, h in ((MOST_ROWS, 256), (4099, 2**20)):
        inputs = lazy(FP16, (m, 512), (h, 512), (h,), (512, h), (512,))
        check_full_size(mlp, *inputs, rung=rung)


def check_split():
    for m, n, k in ((MOST_ROWS, 8, 120), (MOST_ROWS, 8, 264), (67, MANY_COLUMNS, 4400)):
        check_full_size(lambda x, w: split_operands(x, w).x_parts, *lazy(FP32, (m, k), (k, n)))


def check_split_product():
    for m, h, k in SHAPES + PAST_UINT32:
        (out,), parts = lazy(FP32, (m, h)), lazy(FP16, (m, 2, k), (k, 2, 2 * h))
        operands = *parts, *lazy(torch.int32, (m,), (2 * h,)), *lazy(FP32, (h,), (h,))
        arguments = *operands, out, 1.0, (m, h, k)
        check_full_size(SPLIT_PRODUCT, *arguments, writes=[out], is_persistent=True)


CHECKS = {
    "swiglu_naive": check_naive,
    "swiglu_gate": check_gate,
    "swiglu_wmma": partial(check_fused, "wmma"),
    "swiglu_wgmma": partial(check_fused, "wgmma"),
    "mlp_wmma": partial(check_mlp, "fused_wmma"),
    "mlp_wgmma": partial(check_mlp, "fused_wgmma"),
    "split_operands": check_split,
    "swiglu_split": check_split_product,
}


@pytest.mark.emulator
@pytest.mark.parametrize(
    "exercise", [pytest.param(name, marks=pytest.mark.exercise(name)) for name in CHECKS]
)
def test_full_size(exercise):
    CHECKS[exercise]()
