"""The general rungs of `linear`, and the choice of a schedule."""

import math
from functools import partial

import pytest
import torch

import phase1_baseline
from phase5_complete.gemm import linear, operators
from phase5_complete.gemm.general import schedule
from phase5_complete.gemm.general.launches import balanced_launch
from phase5_complete.gemm.general.schedule import Product, Schedule, Tile
from phase5_complete.gemm.sweep import draws
from phase5_complete.gemm.test_gemm import BF16, FP16, FP32, check_linear, draw
from utils import emulator
from utils.cards import AMPERE, CARDS, HOPPER, acting_as, card_of
from utils.checking import check
from utils.testing import contracts
from utils.testing.full_size import check_full_size
from utils.testing.technique import assert_on_tensor_cores, graded_rungs

pytestmark = pytest.mark.many_builds

H100 = CARDS["h100"]


@pytest.mark.exercise("gemm_few_rows")
@pytest.mark.parametrize(
    "shape", [(1, 8, 8), (16, 72, 200), (9, 40, 5000), (7, 139, 523), (3, 1063, 16)], ids=str
)
def test_few_rows(shape, device):
    x, weight, bias, residual = draw(*shape, FP16, device)
    check_linear("few_rows", x, weight, bias, activation="swish", residual=residual)


@pytest.mark.emulator
@pytest.mark.exercise("gemm_few_rows")
def test_few_rows_read_each_weight_once(device):
    x, weight = draw(1, 64, 2048, FP16, device)[:2]
    with emulator.counting() as launches:
        check_linear("few_rows", x, weight)
    counts = emulator.total(launches)
    times = counts["global_load_bytes"] / weight.nbytes
    assert times <= 1.25, (
        f"With one row of x, the loads come to {times:.2f} times the weights. Load each weight "
        "once, and nothing for a row that x lacks."
    )
    assert_on_tensor_cores(counts, 2 * weight.numel())


@pytest.mark.emulator
@pytest.mark.exercise("gemm_few_rows")
def test_few_rows_at_full_size():
    x, weight = (emulator.lazy_tensor([rows, 14_400], FP16) for rows in (13, 499_992))
    check_full_size(linear, x, weight, rung="few_rows")


def test_few_rows_in_bfloat16(device):
    if not card_of(device, AMPERE).runs(AMPERE):
        pytest.skip("tensor cores take bfloat16 from sm_80 on")
    with acting_as("a100"):
        check_linear("few_rows", *draw(5, 24, 600, BF16, device)[:3])


def test_few_rows_take_more_warps_where_a_long_block_would_end_a_wave_alone():
    one_wave, just_over = (schedule.few_rows_block(n, 16_000, H100)[1] for n in (7392, 7400))
    assert (one_wave, just_over) == (4, 8)


def test_more_than_a_few_rows_are_refused():
    with pytest.raises(ValueError, match="'few_rows' takes up to 16 rows"):
        linear(torch.zeros(17, 8, dtype=FP16), torch.zeros(8, 8, dtype=FP16), rung="few_rows")


def check_schedule(forced, shape, device, activation=None):
    x, weight, bias, residual = draw(*shape, FP16, device)
    kind = operators.ACTIVATIONS.index(activation)
    launcher, numbers, scratch = balanced_launch(
        operators.BALANCED, Product(*shape), FP16, card_of(device, HOPPER), kind, schedule=forced
    )

    def ours(x, weight, bias, activation, residual):
        return launcher.operator("linear", device)(
            x, weight, bias, residual, kind, numbers, scratch
        )

    for added in (residual, None):
        check(ours, phase1_baseline.linear, x, weight, bias, activation=activation, residual=added)


@pytest.mark.sm90
@pytest.mark.exercise("gemm_balanced")
@pytest.mark.parametrize(
    ("forced", "shape"),
    [
        (Schedule(Tile(64, 64), 4, 3, 5), (50, 136, 520)),
        (Schedule(Tile(64, 64), 4, 3, 5), (50, 144, 520)),
        (Schedule(Tile(256, 160, 1, 2), 2, 3, 2), (300, 696, 200)),
        (Schedule(Tile(64, 64), 4, 3, 32), (1031, 8, 4104)),
        (Schedule(Tile(64, 64), 4, 3, 2), (3, 1064, 136)),
    ],
    ids=["all tiles", "N ends with a whole entry", "the last three", "many parts", "wide"],
)
def test_a_split_last_wave(forced, shape, device):
    check_schedule(forced, shape, device, "gelu_tanh")


def one_of_each_kind(tile):
    """Each is a build. The GPU gets them all."""
    kinds = {
        Tile(64, 64, 2, 2),
        Tile(128, 128, 1, 2, 2),
        Tile(128, 224, 2, 1),
        Tile(192, 160, 1, 2),
    }
    return pytest.param(tile, marks=[] if tile in kinds else [pytest.mark.gpu], id=str(tuple(tile)))


@pytest.mark.sm90
@pytest.mark.parametrize("tile", list(map(one_of_each_kind, schedule.TILES)))
def test_blocks_take_several_tiles_of_every_shape(tile, device):
    m, n = 2 * tile.rows * tile.down - 7, 3 * tile.columns * tile.across - 24
    check_schedule(Schedule(tile, 1), (m, n, 136), device)
    if tile.teams == 1:
        check_schedule(Schedule(tile, 4, 2, 3), (m, n, 600), device)


@pytest.mark.sm90
@pytest.mark.parametrize("tile", list(map(one_of_each_kind, schedule.TILES)))
def test_parts_slabs_and_blocks_past_the_edge(tile, device):
    rows, columns = tile.rows * tile.down, tile.columns * tile.across
    for m, n in (1, 8), (rows + 5, columns + 8), (rows // 2, columns // 2), (rows // 2 + 1, 40):
        check_schedule(Schedule(tile, 1), (m, n, 600), device)
        if tile.teams == 1:
            check_schedule(Schedule(tile, 2, 1, 2), (m, n, 200), device)


@pytest.mark.sm90
@pytest.mark.emulator
def test_rows_past_the_edge_are_not_copied(device):
    x, weight, _, _ = draw(3, 72, 640, FP16, device)
    launcher, numbers, scratch = balanced_launch(
        operators.BALANCED, Product(3, 72, 640), FP16, H100, schedule=Schedule(Tile(64, 64), 2)
    )
    with emulator.counting() as launches:
        launcher.operator("linear", device)(x, weight, None, None, 0, numbers, scratch)
    assert emulator.total(launches)["bulk_bytes_in_flight"] <= 8 * (3 + 64) * 128


@pytest.mark.sm90
@pytest.mark.exercise("gemm_split_bf16")
@pytest.mark.parametrize(
    "shape", [(1, 8, 8), (300, 136, 200), (5, 24, 4100), (1031, 8, 8), (3, 1064, 8)], ids=str
)
def test_three_parts_keep_fp32s_accuracy(shape, device):
    x, weight, bias, residual = draw(*shape, FP32, device)
    check_linear("split_bf16", x, weight, bias, activation="gelu", residual=residual)
    error = linear(x.abs(), weight.abs(), rung="split_bf16") / (
        x.double().abs() @ weight.double().abs().T
    )
    worst = (error - 1).abs().max().item()
    assert worst < 2**-20, (
        f"A sum of positive terms is off by {worst:.1e} of itself, and may be by {2**-20:.1e}. "
        "Take all six products, and start each step's sums from zero."
    )


@pytest.mark.sm90
@pytest.mark.exercise("gemm_split_bf16")
def test_three_parts_of_extreme_values(device):
    """Times the identity, every float comes back as it was. An infinity stays one."""
    largest = torch.finfo(FP32).max
    values = [1 + 2**-23, -(2 - 2**-23), largest, -largest, 1e-30, 0.0, 1 / 3, 257.00003]
    x, identity = torch.tensor([values], device=device), torch.eye(8, device=device)
    given, returned = x[0].tolist(), linear(x, identity, rung="split_bf16")[0].tolist()
    assert returned == given, f"Times the identity, {given} comes back as {returned}."
    x[0, 2], x[0, 3] = -math.inf, 0.0
    result = linear(x, torch.full((8, 8), 2.0, device=device), rung="split_bf16")
    sums = result[0].tolist()
    assert sums == [-math.inf] * 8, (
        f"Sums with one term of -inf come out as {sums}. See the comment above split()."
    )


@pytest.mark.emulator
@pytest.mark.sm90
@graded_rungs(balanced="gemm_balanced", split_bf16="gemm_split_bf16")
@pytest.mark.parametrize("shape", [(130_999, 19_992, 72), (131, 264, 2**23 + 8)], ids=str)
def test_full_size(shape, rung):
    """The second shape is split along K."""
    *sides, k = shape
    dtype = FP16 if rung == "balanced" else FP32
    check_full_size(linear, *(emulator.lazy_tensor([rows, k], dtype) for rows in sides), rung=rung)


@pytest.mark.gpu
@pytest.mark.sm90
@pytest.mark.parametrize(
    ("rung", "dtype", "shape"),
    [
        ("few_rows", FP16, (3, 72, 64)),
        ("balanced", FP16, (70, 136, 9000)),
        ("split_bf16", FP32, (70, 72, 64)),
    ],
)
@pytest.mark.parametrize("contract", [contracts.check_side_stream, contracts.check_graph_replay])
def test_stream_contracts(contract, rung, dtype, shape, device):
    contract(partial(linear, rung=rung), *draw(*shape, dtype, device)[:3])


def test_every_schedule_fits_the_card():
    for shape in draws(seed=0, count=50):
        for each in schedule.schedules(Product(*shape), H100):
            rows, columns, _, blocks, stages, _ = each.tile.template_arguments(H100)
            assert stages >= 4
            assert stages * (rows + columns) * 2 * schedule.STEP < H100.shared_memory
            assert each.clusters * blocks <= H100.multiprocessors
            assert each.parts <= math.ceil(shape.k / schedule.STEP)


def test_the_model_follows_the_shape():
    def best(*shape):
        return schedule.best_schedule(Product(*shape), H100)[1]

    assert best(64, 256, 16000).parts >= 8
    large = best(8192, 8192, 8192).tile
    assert large.rows * large.columns >= 128 * 256
    # Rows that start inside a sector cost L2 more, which a cluster's multicast makes up for.
    ragged = best(3000, 5000, 1000).tile
    assert ragged.rows * ragged.down * ragged.columns * ragged.across >= 2 * 128 * 224
