"""`linear`, on every rung."""

import sys
from functools import partial

import pytest
import torch
from hypothesis import strategies as st

import phase1_baseline
from phase5_complete.gemm import RUNGS, linear, operators, rung_for, tiles
from utils import emulator
from utils.cards import AMPERE, CARDS, HOPPER, acting_as, card_of
from utils.checking import check
from utils.testing import contracts
from utils.testing.full_size import check_full_size
from utils.testing.properties import LAYOUTS, for_all, on_views, tensor_cores_for
from utils.testing.technique import assert_on_tensor_cores, assert_stores_once

FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
HOPPER_RUNGS = ("wgmma", "split_k")


def each_rung(graded=False):
    """The rungs outside general/, in their usual dtypes; if `graded`, as their exercises' tests."""
    cases = []
    for rung in (each for each in reversed(RUNGS) if each.run.source.parent.name == "gemm"):
        marks = [pytest.mark.sm90] if rung.name in HOPPER_RUNGS else []
        if graded:
            marks.append(pytest.mark.exercise(f"gemm_{rung.name}"))
        dtype = FP32 if rung.name == "cuda_cores" else FP16
        cases.append(pytest.param(rung.name, dtype, marks=marks, id=rung.name))
    return pytest.mark.parametrize(("rung", "dtype"), cases)


def draw(m, n, k, dtype, device):
    """x, weight, bias and residual, scaled so that the sums lie where the activations bend."""
    drawn = (
        torch.randn(m, k),
        torch.randn(n, k) / max(k, 1) ** 0.5,
        torch.randn(n),
        torch.randn(m, n),
    )
    return [tensor.to(device, dtype) for tensor in drawn]


def check_linear(rung, x, weight, bias=None, **options):
    ours = partial(linear, rung=rung)
    check(ours, phase1_baseline.linear, x, weight, bias, reduction=x.shape[-1], **options)


def assert_reuses_loads(counts, most_bytes):
    loaded = counts["global_load_bytes"]
    assert 0 < loaded <= most_bytes, (
        f"{loaded:,} bytes are loaded from global memory, and {most_bytes:,.0f} are allowed. Let "
        "the block share larger tiles of both operands in shared memory."
    )


@each_rung(graded=True)
def test_whole_tiles(rung, dtype, device):
    check_linear(rung, *draw(128, 256, 128, dtype, device)[:2])


@each_rung(graded=True)
@pytest.mark.parametrize("shape", [(1, 8, 8), (133, 72, 200), (37, 139, 59)], ids=str)
def test_ragged_edges(shape, rung, dtype, device):
    check_linear(rung, *draw(*shape, dtype, device)[:3])


@each_rung(graded=True)
@pytest.mark.parametrize("shape", [(1031, 8, 16), (3, 8200, 16), (3, 24, 8200)], ids=str)
def test_one_long_side(shape, rung, dtype, device):
    check_linear(rung, *draw(*shape, dtype, device)[:3])


@each_rung(graded=True)
@pytest.mark.parametrize("activation", operators.ACTIVATIONS)
def test_epilogue(activation, rung, dtype, device):
    x, weight, bias, residual = draw(70, 88, 40, dtype, device)
    check_linear(rung, x, weight, bias, activation=activation, residual=residual)


@pytest.mark.emulator
@pytest.mark.exercise("gemm_cuda_cores")
def test_cuda_cores_reuse_their_loads_and_store_once(device):
    m = n = k = 128
    x, weight, bias, _ = draw(m, n, k, FP32, device)
    with emulator.counting() as launches:
        check_linear("cuda_cores", x, weight, bias, activation="swish")
    counts = emulator.total(launches)
    one_thread_an_output = 2 * m * n * k * x.element_size()
    assert_reuses_loads(counts, one_thread_an_output / 12)
    assert_stores_once(counts["global_store_bytes"], m * n * x.element_size())


@pytest.mark.emulator
@pytest.mark.exercise("gemm_wmma")
def test_wmma_multiplies_on_tensor_cores_from_shared_tiles(device):
    m = n = k = 128
    x, weight, bias, _ = draw(m, n, k, FP16, device)
    with emulator.counting() as launches:
        check_linear("wmma", x, weight, bias, activation="swish")
    counts = emulator.total(launches)
    one_warp_a_fragment = 2 * m * n * k // 16 * x.element_size()
    assert_on_tensor_cores(counts, 2 * m * n * k)
    assert_reuses_loads(counts, 0.75 * one_warp_a_fragment)
    assert_stores_once(counts["global_store_bytes"], m * n * x.element_size())


@pytest.mark.emulator
@each_rung(graded=True)
@pytest.mark.parametrize(
    "shape",
    [(130_999, 19_992, 72), (130_999, 24, 19_992), (67, 499_992, 13_200), (130_999, 59_992, 8)],
    ids=str,
)
def test_full_size(shape, rung, dtype):
    m, n, k = shape
    sizes = (m, k), (n, k), (n,), (m, n)
    *inputs, residual = (emulator.lazy_tensor(size, dtype) for size in sizes)
    check_full_size(linear, *inputs, residual=residual, rung=rung, is_persistent=rung == "wgmma")


def check_tile(launcher, tile, shape, dtype, device):
    x, weight, bias, residual = draw(*shape, dtype, device)

    def with_tile(x, weight, bias, activation=None, residual=None):
        out = torch.full(shape[:2], torch.nan, dtype=dtype, device=device)
        epilogue = (bias, residual, operators.ACTIVATIONS.index(activation))
        launcher(x, weight, out, epilogue, shape, tile)
        return out

    for options in ({"activation": "gelu_tanh"}, {"residual": residual}):
        check(with_tile, phase1_baseline.linear, x, weight, bias, **options)


@pytest.mark.sm90
@pytest.mark.exercise("gemm_wgmma")
@pytest.mark.parametrize("dtype", [FP16, BF16], ids=str)
@pytest.mark.parametrize("tile", tiles.PERSISTENT_TILES, ids=str)
def test_blocks_take_several_tiles_of_every_shape(tile, dtype, device):
    m, n = (2200, 2568) if device.type == "cuda" else (280, 584)
    check_tile(operators.WGMMA, tile, (m, n, 392), dtype, device)


@pytest.mark.sm90
@pytest.mark.exercise("gemm_split_k")
@pytest.mark.parametrize("dtype", [FP16, BF16], ids=str)
@pytest.mark.parametrize("tile", tiles.SPLIT_TILES, ids=str)
def test_every_split_with_short_and_long_k(tile, dtype, device):
    for k in (72, 2312):
        check_tile(operators.SPLIT_K, tile, (155, 200, k), dtype, device)


@pytest.mark.parametrize(("rung", "dtype"), [("cuda_cores", FP32), ("wmma", FP16)])
def test_enough_output_for_the_large_tile(rung, dtype, device):
    tiles_down = card_of(device).multiprocessors // 2 + 1
    check_linear(rung, *draw(128 * tiles_down - 100, 136, 40, dtype, device)[:3])


@pytest.mark.parametrize("dtype", [FP16, BF16], ids=str)
def test_cuda_cores_take_halves(dtype, device):
    x, weight, bias, residual = draw(33, 24, 72, dtype, device)
    check_linear("cuda_cores", x, weight, bias, activation="gelu", residual=residual)


@pytest.mark.parametrize(("card", "dtype"), [("t4", FP16), ("t4", BF16), ("a100", BF16)], ids=str)
def test_older_cards(card, dtype, device):
    if device.type == "cuda" and card_of(device).capability < CARDS[card].capability:
        pytest.skip(f"this GPU cannot act as the {card}")
    with acting_as(card):
        check_linear(None, *draw(70, 40, 72, dtype, device)[:3], activation="gelu_tanh")


@pytest.mark.parametrize("card", CARDS)
def test_choice_of_rung(card, monkeypatch):
    for module in ("utils.operators.rungs", "utils.build.launcher", operators.__name__):
        monkeypatch.setattr(sys.modules[module], "card_of", lambda *_: CARDS[card])

    def chosen(m, dtype):
        with torch._subclasses.FakeTensorMode():
            x, weight = (torch.empty(rows, 2048, dtype=dtype, device="cuda") for rows in (m, 512))
        return rung_for(x, weight).name

    capability = CARDS[card].capability
    small, large = ("split_k", "balanced") if capability == HOPPER else ("wmma", "wmma")
    assert (chosen(128, FP16), chosen(16384, FP16)) == (small, large)
    assert chosen(16384, BF16) == (large if capability >= AMPERE else "cuda_cores")
    assert chosen(16384, FP32) == ("split_bf16" if capability == HOPPER else "cuda_cores")
    assert (chosen(3, FP16), chosen(3, FP32)) == ("few_rows", "cuda_cores")


@each_rung()
def test_any_sizes_strides_and_dtype(rung, dtype, device):
    shapes = st.tuples(*[st.integers(0, 150)] * 3)
    dtypes = st.sampled_from([FP32, FP16, BF16] if dtype == FP32 else [FP16, BF16])

    @for_all(10, shapes, LAYOUTS, dtypes, st.sampled_from(operators.ACTIVATIONS))
    def holds(shape, layouts, dtype, activation):
        *inputs, residual = draw(*shape, dtype, device)
        ours = on_views(partial(linear, rung=rung), layouts)
        options = {"activation": activation, "residual": residual, "reduction": shape[2]}
        with tensor_cores_for(dtype, device):
            check(ours, phase1_baseline.linear, *inputs, **options)


@each_rung()
@pytest.mark.parametrize("shape", [(0, 8, 8), (3, 0, 8), (3, 8, 0)], ids=str)
def test_empty(shape, rung, dtype, device):
    check_linear(rung, *draw(*shape, dtype, device)[:3])


@pytest.mark.parametrize("leading", [(), (2, 3), (2, 1, 3, 2)], ids=str)
def test_leading_dimensions(leading, device):
    x, weight, bias, residual = draw(torch.Size(leading).numel(), 12, 16, FP16, device)
    check_linear(None, x.view(*leading, 16), weight, bias, residual=residual.view(*leading, 12))


@each_rung()
def test_views_give_what_copies_do(rung, dtype, device):
    x, weight, bias, residual = draw(24, 24, 24, dtype, device)
    offset_x, offset_bias = (torch.cat([t.view(-1)[:1], t.view(-1)])[1:] for t in (x, bias))
    views = offset_x.view(24, 24), weight.T, offset_bias, residual[:1].expand(24, 24)
    copies = [view.clone(memory_format=torch.contiguous_format) for view in views]
    results = [linear(*inputs[:3], residual=inputs[3], rung=rung) for inputs in (views, copies)]
    assert torch.equal(*results)


def test_fp32_is_not_rounded_to_tf32(device):
    x = torch.full((16, 16), 1 + 2**-12, device=device)
    assert torch.equal(linear(x, torch.eye(16, device=device)), x)


@each_rung()
@pytest.mark.parametrize("activation", operators.ACTIVATIONS[1:])
def test_activations_far_out(activation, rung, dtype, device):
    x = torch.tensor([[-6e4, -1e3, -100, 0, 0, 100, 1e3, 6e4]], dtype=dtype, device=device)
    identity = torch.eye(8, dtype=dtype, device=device)
    result = linear(x, identity, activation=activation, rung=rung)
    torch.testing.assert_close(result, x.relu(), rtol=1e-6, atol=1e-30)


@pytest.mark.gpu
@pytest.mark.slow
@each_rung()
def test_more_than_2_to_the_31_outputs(rung, dtype, device):
    m, n = 2**23 + 3, 256
    contracts.skip_without_memory(device, 3 * m * n * dtype.itemsize)
    x, weight = (torch.randn(rows, 8, dtype=dtype, device=device) for rows in (m, n))
    residual = torch.randn(m, n, dtype=dtype, device=device)
    whole = linear(x, weight, residual=residual, rung=rung)
    for rows in (slice(0, 200), slice(-200, None)):
        wanted = x[rows].double() @ weight.double().T + residual[rows]
        torch.testing.assert_close(whole[rows], wanted.to(dtype))


@pytest.mark.hopper
@pytest.mark.parametrize("rung", HOPPER_RUNGS)
def test_overlapped_launches_wait_for_their_input(rung, device):
    """Each product is the weight of the next, which starts before it has ended."""
    identity = torch.eye(512, dtype=FP16, device=device)
    permutation = identity[torch.randperm(512)]
    wanted = torch.linalg.matrix_power(permutation.double(), 20)
    linear(identity, identity, rung=rung)
    torch.cuda._sleep(50_000_000)  # so that all the launches are queued
    result = identity
    for _ in range(20):
        transposed = linear(identity, result, rung=rung)
        result = linear(permutation, transposed, rung=rung)
    assert torch.equal(result.double(), wanted)


def test_operator_contracts(device):
    x, weight, bias, residual = draw(5, 12, 16, FP16, device)
    torch.library.opcheck(torch.ops.phase5_complete.linear, (x, weight, bias, residual, 2, None))
    contracts.check_traces_whole(linear, x, weight, bias)
    contracts.check_differentiable(linear, x, weight, bias)


@pytest.mark.gpu
@each_rung()
@pytest.mark.parametrize(
    "contract",
    [contracts.check_side_stream, contracts.check_graph_replay, contracts.check_second_gpu],
)
def test_stream_contracts(contract, rung, dtype, device):
    contract(partial(linear, rung=rung), *draw(70, 72, 64, dtype, device)[:3])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": torch.zeros(2, 8, dtype=torch.float64)}, TypeError, "x must be float32"),
        ({"x": torch.tensor(1.0)}, ValueError, "x must be"),
        ({"weight": None}, TypeError, "weight must be a tensor"),
        ({"weight": torch.zeros(4, 8, dtype=FP16)}, TypeError, "weight is float16"),
        ({"weight": torch.zeros(8, 4)}, ValueError, r"weight must be \[out, 8\]"),
        ({"weight": torch.zeros(4, 8, device="meta")}, ValueError, "weight is on meta"),
        ({"bias": torch.zeros(8)}, ValueError, "bias"),
        ({"residual": torch.zeros(4)}, ValueError, "residual"),
        ({"activation": "relu"}, ValueError, "activation must be one of"),
        ({"rung": "cublas"}, ValueError, "rung must be one of"),
        ({"rung": "wmma"}, ValueError, "'wmma' takes float16"),
        ({"rung": "wgmma"}, ValueError, "'wgmma' takes float16"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        linear(**{"x": torch.zeros(2, 8), "weight": torch.zeros(4, 8)} | change)
