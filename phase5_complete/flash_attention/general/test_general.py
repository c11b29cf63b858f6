"""The general rungs: every mask, every way to cut a call up, and the choice among those."""

import dataclasses
import math
from functools import partial

import pytest
import torch
from hypothesis import strategies as st
from torch.nn.attention.bias import causal_lower_right

import phase1_baseline
from phase5_complete.flash_attention import RUNGS, attention
from phase5_complete.flash_attention.general import tiling
from phase5_complete.flash_attention.sweep import MASKS, Case, Draw, draws
from utils import emulator
from utils.attention import AttentionInputs
from utils.attention.testing.cases import lazy_projections
from utils.cards import AMPERE, CARDS, HOPPER, card_of
from utils.checking import check
from utils.testing import contracts
from utils.testing.full_size import check_full_size
from utils.testing.properties import for_all

pytestmark = pytest.mark.many_builds

reference = phase1_baseline.attention
KERNELS = {rung.name: rung.run for rung in RUNGS}
FP16, BF16, FP32 = torch.float16, torch.bfloat16, torch.float32


def each_rung(graded=False):
    def case(name, *marks):
        exercise = [pytest.mark.exercise(f"attention_{name}")] if graded else []
        return pytest.param(name, marks=[*marks, *exercise])

    rungs = [case("mma_general"), case("wgmma_general", pytest.mark.sm90)]
    return pytest.mark.parametrize("rung", rungs)


@pytest.fixture
def attend(rung, device):
    if reason := KERNELS[rung].launcher.why_not_on(device):
        pytest.skip(f"rung {rung!r} {reason}")
    return partial(attention, rung=rung)


def inputs_for(device, batch, heads, kv_heads, queries, keys, head_dim=64, dtype=FP16):
    q = torch.randn(batch, heads, queries, head_dim)
    k, v = torch.randn(2, batch, kv_heads, keys, head_dim)
    return [x.to(device, dtype) for x in (q, k, v)]


def check_every_height(rung, q, k, v, mask=None, is_causal=False, **changes):
    """With each tiling that the card has, its largest team, and `changes` to its schedule."""
    kernel = KERNELS[rung]
    inputs = AttentionInputs.of(q, k, v, mask, is_causal, None)
    capability = kernel.launcher.capability
    schedules = tiling.schedules(inputs, card_of(q.device, capability), capability)
    for schedule in {each.tiling: each for each in schedules if each.splits == 1}.values():
        if "team" in changes and schedule.team == 1:
            continue
        forced = dataclasses.replace(kernel, schedule=schedule._replace(**changes))

        def ours(q, k, v, mask, is_causal, enable_gqa, forced=forced):
            return forced(AttentionInputs.of(q, k, v, mask, is_causal, None))

        check(ours, reference, q, k, v, mask, is_causal=is_causal, enable_gqa=True)


@each_rung(graded=True)
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(("queries", "keys"), [(1, 301), (37, 530), (203, 203)])
def test_every_kind_of_mask(attend, rung, mask, queries, keys, device):
    case = Case(Draw(2, 4, 2, queries, keys, 48, mask), FP16, device)
    inputs = case.q, case.k, case.v, case.mask
    check(lambda *_, **__: case.ours(rung)(), reference, *inputs, enable_gqa=True)


@each_rung(graded=True)
@pytest.mark.parametrize(("packing", "splits"), [(0, 1), (1, 2), (3, 5)])
def test_packed_heads_and_split_keys(attend, rung, packing, splits, device):
    """Groups of three fill no pack, and with five splits some jobs see no key."""
    q, k, v = inputs_for(device, 2, 6, 2, 45, 700)
    check_every_height(rung, q, k, v, packing=packing, splits=splits)
    check_every_height(rung, q, k, v, is_causal=True, packing=packing, splits=splits)
    if splits == 1:
        check(attend, reference, *inputs_for(device, 1, 1, 1, 1063, 21))
        check_every_height(rung, *inputs_for(device, 1, 1, 1, 3, 8209))


@each_rung(graded=True)
@pytest.mark.parametrize(("head_dim", "value_dim"), [(256, 256), (136, 72)])
def test_wide_heads(attend, rung, head_dim, value_dim, device):
    q, k, v = inputs_for(device, 1, 2, 1, 70, 190, head_dim)
    check(attend, reference, q, k, v[..., :value_dim], is_causal=True, enable_gqa=True)
    check_every_height(rung, q, k, v[..., :value_dim], is_causal=True)


@pytest.mark.parametrize("rung", ["mma_general"])
@pytest.mark.parametrize("mask", ["none", "window", "bias"])
@pytest.mark.parametrize(("team", "splits", "keys"), [(1, 3, 200), (3, 2, 333), (5, 1, 33)])
def test_teams_of_any_size(attend, rung, mask, team, splits, keys, device):
    """The last has warps whose first block lies past the keys, and past the mask's end."""
    case = Case(Draw(2, 6, 2, 3, keys, 40, mask), FP16, device)
    check_every_height(rung, case.q, case.k, case.v, case.mask, team=team, splits=splits)


@pytest.mark.parametrize("rung", ["mma_general"])
@pytest.mark.parametrize("splits", [1, 2])
def test_a_share_that_sees_nothing_does_not_outweigh_low_scores(attend, rung, splits, device):
    q, k, v = inputs_for(device, 1, 1, 1, 2, 300)
    bias = torch.full((2, 300), -math.inf, dtype=FP16, device=device)
    bias[0, 40:50] = -1000.0
    check_every_height(rung, q, k, v, bias, splits=splits)


@pytest.mark.gpu
@pytest.mark.parametrize("rung", ["mma_general"])
def test_teams_of_two_sizes_in_one_graph(attend, device):
    long, short = (inputs_for(device, 1, 2, 2, 1, keys, 128) for keys in (250, 20))
    contracts.check_graph_replay(lambda *x: attend(*x[:3]) + attend(*x[3:]), *long, *short)


@each_rung(graded=True)
def test_hidden_keys_may_hold_anything(attend, device):
    """Whole blocks are hidden before, between and after the visible ones; one row sees nothing."""
    q, k, v = inputs_for(device, 2, 1, 1, 20, 1000)
    mask = torch.zeros(2, 1, 20, 1000, dtype=torch.bool, device=device)
    mask[0, :, 1:, 260:390] = mask[0, :, 5:, 700:703] = True
    spoiled = k.masked_fill(~mask.any(2)[..., None], math.nan)
    check(lambda q, k, v, mask: attend(q, spoiled, v, mask), reference, q, k, v, mask)


@pytest.mark.emulator
@each_rung(graded=True)
def test_hidden_blocks_are_skipped(attend, rung, device):
    q, k, v = inputs_for(device, 1, 1, 1, 64, 2048)

    def products(visible):
        with emulator.counting() as launches:
            check_every_height(rung, q, k, v, (torch.arange(2048) < visible)[None])
        return emulator.total(launches)["tensor_core_flops"]

    assert 0 < products(256) <= products(2048) / 2


@pytest.mark.emulator
@each_rung(graded=True)
@pytest.mark.parametrize(
    ("batch", "heads", "queries", "keys"),
    [
        (1, 65_537, 1601, 67),
        (1, 65_537, 67, 1601),
        (1, 65_537, 3, 1601),
        (1, 999_983, 67, 67),
        (701, 1, 70_001, 70_001),
    ],
)
def test_full_size(attend, rung, batch, heads, queries, keys):
    q, k, v = lazy_projections(FP16, batch, heads, queries, keys, keys)
    check_full_size(attend, q, k, v, is_persistent=rung == "wgmma_general")


@each_rung()
@pytest.mark.parametrize("dtype", [torch.bool, FP16, FP32], ids=str)
def test_masks_of_any_shape_and_strides(attend, rung, dtype, device):
    sizes = st.tuples(st.integers(1, 2), st.sampled_from([1, 3]), st.integers(1, 70))

    @for_all(8, sizes, st.integers(1, 300), st.tuples(*[st.booleans()] * 4), st.integers(0, 3))
    def holds(sizes, keys, broadcast, offset):
        batch, group, queries = sizes
        q, k, v = inputs_for(device, batch, 2 * group, 2, queries, keys)
        *shape, width = (
            1 if same else n for same, n in zip(broadcast, (*q.shape[:3], keys), strict=True)
        )
        wider = torch.randn(*shape, width + offset)
        wider = wider > -0.5 if dtype == torch.bool else wider.masked_fill(wider < -1, -math.inf)
        mask = wider.to(device, dtype)[..., offset:]
        check(attend, reference, q, k, v, mask, enable_gqa=True)
        check_every_height(rung, q, k, v, mask, splits=1, surveys=True)


@each_rung()
@pytest.mark.parametrize("surveys", [False, True])
def test_a_bias_of_zeros_and_minus_infinity(attend, rung, surveys, device):
    q, k, v = inputs_for(device, 1, 2, 2, 150, 601)
    bias = torch.zeros(150, 601, dtype=FP16, device=device)
    bias[:, 130:400], bias[140, 500] = -math.inf, 3.0
    check_every_height(rung, q, k, v, bias, surveys=surveys, splits=2)


@each_rung()
@pytest.mark.parametrize(("queries", "keys"), [(3, 260), (100, 131), (90, 20)])
def test_the_lower_right_form(attend, queries, keys, device):
    q, k, v = inputs_for(device, 1, 2, 2, queries, keys)
    mask = torch.ones(queries, keys, dtype=torch.bool, device=device).tril(keys - queries)
    with pytest.warns(UserWarning) if queries > keys else torch.no_grad():
        bias = causal_lower_right(queries, keys)
    check(lambda q, k, v, _: attend(q, k, v, bias), reference, q, k, v, mask)


@pytest.mark.gpu
@each_rung()
@pytest.mark.parametrize("head_dim", range(64, 257, 32))
@pytest.mark.parametrize("mask", ["matrix", "bias"])
class TestMoreJobsThanMultiprocessors:
    @pytest.fixture
    def case(self, attend, head_dim, mask, device):
        return Case(Draw(5, 16, 4, 531, 777, head_dim, mask), BF16, device)

    def test_every_height(self, rung, case):
        check_every_height(rung, case.q, case.k, case.v, case.mask)

    @pytest.mark.slow
    def test_20_repeats_are_bit_identical(self, rung, case):
        first = case.ours(rung)()
        assert all(torch.equal(case.ours(rung)(), first) for _ in range(20))


@pytest.mark.gpu
@each_rung()
@pytest.mark.parametrize(
    "contract",
    [contracts.check_side_stream, contracts.check_graph_replay, contracts.check_second_gpu],
)
def test_streams_graphs_and_devices(attend, contract, device):
    """With a survey before the kernel, and a merge after it."""

    def masked(q, k, v):
        return attend(q, k, v, k[:, :1, None, :, 0] > 0)

    contract(masked, *inputs_for(device, 1, 2, 2, 3, 3000))


def shapes_only(draw):
    q = torch.empty(draw.batch, draw.heads, draw.queries, draw.head_dim, dtype=BF16, device="meta")
    k = q.new_empty(draw.batch, draw.kv_heads, draw.keys, draw.head_dim)
    mask = q.new_empty(1, 1, 1, draw.keys) if draw.mask == "bias" else None
    return AttentionInputs.of(q, k, k, mask, False, None)


@pytest.mark.parametrize("card", [card for card in CARDS.values() if card.runs(AMPERE)], ids=str)
def test_every_draw_has_a_schedule_that_fits_the_card(card):
    capability = HOPPER if card.runs(HOPPER) else AMPERE
    for draw in draws(seed=0, count=100):
        schedule = tiling.schedule_for(shapes_only(draw), card, capability)
        assert schedule.team * schedule.tiling.shared_bytes() <= card.shared_memory
        assert schedule.tiling.head_dim >= draw.head_dim
        assert schedule.splits <= math.ceil(draw.keys / schedule.tiling.keys)


def test_few_queries_are_packed_and_their_keys_split():
    def schedule(*draw):
        return tiling.schedule_for(shapes_only(Draw(*draw, 128, "none")), CARDS["h100"], HOPPER)

    alone, crowded = schedule(1, 32, 8, 8, 8192), schedule(16, 32, 8, 4096, 4096)
    assert (alone.packing, crowded.splits) == (2, 1)
    assert 64 <= 8 * alone.splits <= 132


def test_a_short_call_is_split_among_warps_and_needs_no_second_kernel():
    inputs = shapes_only(Draw(4, 32, 8, 1, 250, 128, "none"))
    schedule = tiling.schedule_for(inputs, CARDS["h100"], AMPERE)
    assert (schedule.team, schedule.splits) == (8, 1)


@pytest.mark.parametrize(
    ("batch", "queries", "keys", "is_few"),
    [(64, 4, 8000, True), (4, 8, 500, True), (4, 8, 8000, False), (64, 8, 200, False)],
)
def test_a_group_takes_several_short_tiles_only_in_a_short_call(batch, queries, keys, is_few):
    inputs = shapes_only(Draw(batch, 32, 8, queries, keys, 128, "none"))
    assert tiling.has_few_rows(inputs, CARDS["h100"]) == is_few
