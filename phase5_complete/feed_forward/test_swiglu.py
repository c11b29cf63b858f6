"""`swiglu`, on every rung."""

import sys
from functools import partial

import pytest
import torch
from hypothesis import strategies as st

import phase1_baseline
from phase5_complete.feed_forward import swiglu, swiglu_operator
from phase5_complete.feed_forward.swiglu_operator import RUNGS, TUNINGS, apply_gate, split_operands
from utils import emulator
from utils.cards import CARDS, HOPPER
from utils.checking import check, run_guarded
from utils.checking.precision import tf32
from utils.operators.rungs import choose
from utils.testing import contracts
from utils.testing.properties import LAYOUTS, for_all, on_views, tensor_cores_for
from utils.testing.technique import assert_on_tensor_cores, assert_stores_once

FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
SPLIT_HEADROOM = 14  # kSplitHeadroom
LONG_SIDES = [(1031, 8, 16), (3, 8200, 16), (5, 40, 8200)]

# For each rung: its exercise, its usual dtype, and whether it needs Hopper.
EXERCISES = {
    "naive": ("swiglu_naive", FP32, False),
    "cublas_gate": ("swiglu_gate", FP32, False),
    "wmma": ("swiglu_wmma", FP16, False),
    "wgmma": ("swiglu_wgmma", FP16, True),
    "split_fp16": (None, FP32, True),  # two exercises, each graded by itself below
}


def each_rung(*names, graded=False):
    cases = []
    for rung in names or EXERCISES:
        exercise, dtype, needs_hopper = EXERCISES[rung]
        marks = [pytest.mark.sm90] if needs_hopper else []
        if graded and exercise:
            marks.append(pytest.mark.exercise(exercise))
        cases.append(pytest.param(rung, dtype, marks=marks, id=rung))
    return pytest.mark.parametrize(("rung", "dtype"), cases)


def draw(m, h, k, dtype, device):
    """x, w, v, b and c, scaled so that the gates lie where Swish bends."""
    w, v = torch.randn(2, k, h) / max(k, 1) ** 0.5
    drawn = torch.randn(m, k), w, v, torch.randn(h), torch.randn(h)
    return [tensor.to(device, dtype) for tensor in drawn]


def check_swiglu(rung, *inputs):
    # A product of two sums carries the error of both, each times the other's size.
    check(partial(swiglu, rung=rung), phase1_baseline.swiglu, *inputs, reduction=4 * len(inputs[1]))


@each_rung(graded=True)
@pytest.mark.parametrize("shape", [(128, 128, 64), (1, 8, 8), (133, 75, 59)], ids=str)
def test_sizes(shape, rung, dtype, device):
    check_swiglu(rung, *draw(*shape, dtype, device))


@each_rung("naive", "cublas_gate", "wmma", graded=True)
@pytest.mark.parametrize("shape", LONG_SIDES, ids=str)
def test_one_long_side(shape, rung, dtype, device):
    check_swiglu(rung, *draw(*shape, dtype, device))


@each_rung(graded=True)
def test_beta_and_absent_biases(rung, dtype, device):
    x, w, v, b, c = draw(20, 40, 24, dtype, device)
    check_swiglu(rung, x, w, v, None, c, 1.702)
    check_swiglu(rung, x, w, v, b, None, -0.5)


@each_rung(graded=True)
def test_gates_far_out(rung, dtype, device):
    x, w, v, b, c = draw(20, 40, 24, dtype, device)
    check_swiglu(rung, x, w, v, 300 * b.sign(), c)


@pytest.mark.exercise("swiglu_naive")
@pytest.mark.parametrize("dtype", [FP16, BF16], ids=str)
def test_naive_sums_halves_in_fp32(dtype, device):
    check_swiglu("naive", *draw(4, 16, 1024, dtype, device))


def plain_gate(gate, up, b, c):
    return phase1_baseline.swish(gate + b) * (up + c)


@pytest.mark.exercise("swiglu_gate")
@pytest.mark.parametrize("dtype", [FP32, FP16, BF16], ids=str)
@pytest.mark.parametrize("tuning", TUNINGS)
def test_every_tuning_of_the_gate(tuning, dtype, device):
    inputs = [torch.randn(size).to(device, dtype) for size in ((37, 72), (37, 72), 72, 72)]
    check(partial(apply_gate, tuning=tuning), plain_gate, *inputs, reduction=4)


@pytest.mark.emulator
@pytest.mark.exercise("swiglu_gate")
def test_gate_moves_vectors():
    inputs = [torch.randn(size) for size in ((32, 128), (32, 128), 128, 128)]
    with emulator.counting() as launches:
        check(partial(apply_gate, tuning="vectors"), plain_gate, *inputs, reduction=4)
    counts, warp_bytes = emulator.total(launches), 32 * 16
    assert_stores_once(counts["global_store_bytes"], inputs[0].nbytes)
    assert counts["global_store_bytes"] == warp_bytes * counts["global_store_requests"], (
        "With the tuning `vectors`, each lane must store 16 bytes at a time."
    )
    assert counts["global_load_bytes"] >= warp_bytes / 4 * counts["global_load_requests"], (
        "With the tuning `vectors`, each lane must load 16 bytes at a time."
    )


@pytest.mark.emulator
@pytest.mark.exercise("swiglu_wmma")
def test_wmma_stores_neither_product(device):
    m, h, k = 128, 128, 64
    with emulator.counting() as launches:
        check_swiglu("wmma", *draw(m, h, k, FP16, device))
    counts = emulator.total(launches)
    assert_on_tensor_cores(counts, 4 * m * h * k)
    assert_stores_once(counts["global_store_bytes"], m * h * FP16.itemsize)


@pytest.mark.sm90
@pytest.mark.exercise("swiglu_wgmma")
@pytest.mark.parametrize("dtype", [FP16, BF16], ids=str)
def test_wgmma_blocks_take_several_tiles(dtype, device):
    m, h = (2200, 1288) if device.type == "cuda" else (530, 328)
    check_swiglu("wgmma", *draw(m, h, 392, dtype, device))
    for shape in LONG_SIDES if dtype == FP16 else ():
        check_swiglu("wgmma", *draw(*shape, dtype, device))


def spread_over_fp32(m, n, k, device):
    """x and weights whose rows and columns lie up to 2^60 apart, with products that FP32 holds."""
    rows, depths, columns = (torch.randint(-30, 31, (size,)).float().exp2() for size in (m, k, n))
    x = rows[:, None] * torch.randn(m, k) * depths
    weights = torch.randn(k, n) / depths[:, None] * columns
    return x.to(device), weights.to(device)


def check_split(x, weights):
    """The three products of the parts, summed exactly, miss by no more than FP32's rounding."""
    split = run_guarded(split_operands, x, weights)
    (x_high, x_low), (high, low) = (parts.double().unbind(1) for parts in split[:2])
    exponents = split.row_exponents[:, None] + split.column_exponents - 2 * SPLIT_HEADROOM
    product = (x_high @ high + x_high @ low + x_low @ high) * exponents.double().exp2()
    error = (product - x.double() @ weights.double()).abs()
    bound = 2**-21 * (x.double().abs() @ weights.double().abs())
    if wrong := (~(error <= bound)).nonzero().tolist():
        row, column = wrong[0]
        pytest.fail(
            f"{len(wrong)} of {error.numel()} products of the parts miss. At [{row}, {column}] the "
            f"error is {error[row, column]:.2e}, and may be {bound[row, column]:.2e}."
        )


@pytest.mark.exercise("split_operands")
@pytest.mark.parametrize("shape", [(5, 8, 8), (1031, 8, 8), (3, 8200, 16), (3, 16, 1032)], ids=str)
def test_split_keeps_22_bits(shape, device):
    check_split(*draw(*shape, FP32, device)[:2])


@pytest.mark.exercise("split_operands")
def test_split_covers_the_range_of_fp32(device):
    check_split(*spread_over_fp32(9, 40, 24, device))


@pytest.mark.exercise("split_operands")
def test_split_of_zeros_extremes_and_an_outlier(device):
    x, weights = draw(6, 16, 16, FP32, device)[:2]
    x[0], x[:, 1], weights[2], weights[:, 3] = 0, 0, 0, 0
    x[4] *= 1e-41
    x[5] *= 1e37
    weights[6, 7] = 1e30
    check_split(x, weights)


@pytest.mark.sm90
@pytest.mark.exercise("swiglu_split")
@pytest.mark.parametrize("size", ["small", "wide", "large"])
def test_split_product_is_as_exact_as_fp32(size, device):
    """The parts are given, and large enough for a long sum in the tensor cores to drift."""
    large = (2200, 584, 2048) if device.type == "cuda" else (280, 136, 2048)
    m, h, k = shape = {"small": (133, 72, 200), "wide": (1031, 1032, 8), "large": large}[size]
    x, weights = torch.randn(m, 2, k).to(device), torch.randn(k, 2, 2 * h).to(device)
    x[:, 1], weights[:, 1] = x[:, 1] * 2**-12, weights[:, 1] * 2**-12
    x, weights = x.half(), weights.half()
    unscaled = [
        torch.full((n,), SPLIT_HEADROOM, dtype=torch.int32, device=device) for n in (m, 2 * h)
    ]
    out = torch.full((m, h), torch.nan, device=device)
    swiglu_operator.SPLIT_PRODUCT(x, weights, *unscaled, None, None, out, 1.0, shape)
    w, v = weights.double().sum(1).chunk(2, dim=1)
    exact = phase1_baseline.swiglu(x.double().sum(1), w, v, None, None)
    error = ((out - exact).norm() / exact.norm()).item()
    assert error <= 5e-7, (
        f"With K = {k}, the error is {error:.1e} of the result, and may be 5e-07. Take all three "
        "products, and start each step's sums from zero."
    )


@pytest.mark.sm90
def test_split_rung_covers_the_range_of_fp32(device):
    x, v = spread_over_fp32(70, 72, 200, device)
    gate_bias = torch.full((72,), 64.0, device=device)  # Swish passes it unchanged.
    result = swiglu(x, torch.zeros_like(v), v, gate_bias, None, rung="split_fp16") / 64
    error = (result - x.double() @ v.double()).abs()
    assert (error <= 2**-21 * (x.double().abs() @ v.double().abs())).all()


@pytest.mark.hopper
@pytest.mark.slow
def test_fp32_workload_is_within_a_hundredth_everywhere(device):
    sizes = (256, 64, 2048), (2048, 4096), (2048, 4096), (4096,), (4096,)
    inputs = [torch.randn(size, device=device) for size in sizes]
    exact = phase1_baseline.swiglu(*(tensor.double() for tensor in inputs))
    torch.testing.assert_close(swiglu(*inputs).double(), exact, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(
    "rung", ["naive", "cublas_gate", pytest.param("split_fp16", marks=pytest.mark.sm90)]
)
def test_fp32_is_not_rounded_to_tf32(rung, device):
    x, identity = torch.full((16, 16), 1 + 2**-12, device=device), torch.eye(16, device=device)
    gate_bias = torch.full((16,), 64.0, device=device)
    with tf32(True):
        assert torch.equal(swiglu(x, 0 * identity, identity, gate_bias, None, rung=rung), 64 * x)


@pytest.mark.gpu
@pytest.mark.slow
@each_rung()
def test_more_than_2_to_the_31_outputs(rung, dtype, device):
    m, h = 2**23 + 3, 256
    contracts.skip_without_memory(device, 4 * m * h * dtype.itemsize)
    x, weights = torch.randn(m, 8, dtype=dtype, device=device), draw(1, h, 8, dtype, device)[1:]
    last_rows = swiglu(x, *weights, rung=rung)[-200:].clone()
    check(lambda *_: last_rows, phase1_baseline.swiglu, x[-200:], *weights, reduction=32)


@pytest.mark.parametrize("card", CARDS)
def test_choice_of_rung(card, monkeypatch):
    for module in (
        "utils.operators.rungs",
        "utils.build.launcher",
        "phase5_complete.gemm.operators",
    ):
        monkeypatch.setattr(sys.modules[module], "card_of", lambda *_: CARDS[card])
    chosen = [
        choose(RUNGS, None, torch.device("cuda"), torch.empty(1, dtype=dtype)).name
        for dtype in (FP16, BF16, FP32)
    ]
    on_hopper = CARDS[card].capability == HOPPER
    assert chosen == (["wgmma", "wgmma", "split_fp16"] if on_hopper else ["cublas_gate"] * 3)


@each_rung()
def test_any_sizes_strides_and_dtype(rung, dtype, device):
    dtypes = {"split_fp16": [FP32]}.get(rung, [FP32, FP16, BF16] if dtype == FP32 else [FP16, BF16])

    # Among very few outputs, PyTorch's error, which sets the bound, can be small by luck.
    @for_all(8, st.tuples(*[st.integers(9, 150)] * 3), LAYOUTS, st.sampled_from(dtypes))
    def holds(shape, layouts, dtype):
        ours = on_views(partial(swiglu, rung=rung), layouts)
        with tensor_cores_for(dtype, device):
            check(
                ours, phase1_baseline.swiglu, *draw(*shape, dtype, device), reduction=4 * shape[2]
            )


@each_rung()
@pytest.mark.parametrize("shape", [(0, 8, 8), (3, 0, 8), (3, 8, 0)], ids=str)
def test_empty(shape, rung, dtype, device):
    check_swiglu(rung, *draw(*shape, dtype, device))


@each_rung()
def test_views_give_what_copies_do(rung, dtype, device):
    x, w, v, b, c = draw(24, 24, 24, dtype, device)
    offset_x = torch.cat([x.view(-1)[:1], x.view(-1)])[1:].view(2, 12, 24)
    views = offset_x, w.T, v[:1].expand(24, 24), b.repeat(2)[::2], c
    copies = [view.clone(memory_format=torch.contiguous_format) for view in views]
    assert torch.equal(swiglu(*views, rung=rung), swiglu(*copies, rung=rung))


def test_operator_contracts(device):
    inputs = draw(5, 12, 16, FP32, device)
    torch.library.opcheck(torch.ops.phase5_complete.swiglu, (*inputs, 1.0, None))
    contracts.check_traces_whole(swiglu, *inputs)
    contracts.check_differentiable(swiglu, *inputs)


@pytest.mark.gpu
@each_rung()
@pytest.mark.parametrize(
    "contract",
    [contracts.check_side_stream, contracts.check_graph_replay, contracts.check_second_gpu],
)
def test_stream_contracts(contract, rung, dtype, device):
    contract(partial(swiglu, rung=rung), *draw(70, 72, 64, dtype, device))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": torch.zeros(2, 8, dtype=torch.int32)}, TypeError, "x must be float32"),
        ({"w": torch.zeros(4, 8)}, ValueError, r"w must be \[8, hidden\]"),
        ({"v": None}, TypeError, "v must be a tensor"),
        ({"v": torch.zeros(8, 5)}, ValueError, "v "),
        ({"b": torch.zeros(8)}, ValueError, "b "),
        ({"c": torch.zeros(4, dtype=FP16)}, TypeError, "c is float16"),
        ({"beta": torch.ones(4)}, TypeError, "beta must be a number"),
        ({"rung": "wmma"}, ValueError, "'wmma' takes float16"),
    ],
)
def test_bad_arguments(change, error, message):
    good = dict(zip("xwvbc", draw(2, 4, 8, FP32, "cpu"), strict=True))
    with pytest.raises(error, match=message):
        swiglu(**good | change)
