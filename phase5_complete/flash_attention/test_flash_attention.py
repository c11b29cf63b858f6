from functools import partial

import pytest
import torch
from hypothesis import strategies as st

import phase1_baseline
from phase5_complete.flash_attention import RUNGS, attention, rung_for, scaled_dot_product_attention
from utils import emulator
from utils.attention import AttentionInputs
from utils.attention.testing.cases import LOW_ROWS_CASE, WIDTH_CASES, Case, lazy_projections
from utils.attention.testing.common import AttentionContract
from utils.attention.testing.sdpa import SdpaContract
from utils.cards import AMPERE, CARDS, acting_as, card_of
from utils.checking import check
from utils.operators.tensors import FLOATS, HALVES
from utils.testing import contracts
from utils.testing.full_size import check_full_size
from utils.testing.properties import LAYOUTS, for_all, on_views, tensor_cores_for, with_bfloat16

reference = phase1_baseline.attention
WGMMA = pytest.param("wgmma", marks=pytest.mark.sm90)
FAST_RUNGS = [WGMMA, "mma"]
ALL_RUNGS = [*FAST_RUNGS, "wmma", "cuda_cores"]


def skip_unless_it_runs(rung, device):
    launcher = next(each for each in RUNGS if each.name == rung).launchers[0]
    if reason := launcher.why_not_on(device):
        pytest.skip(f"rung {rung!r} {reason}")


@pytest.fixture(params=ALL_RUNGS)
def attend(request, device):
    skip_unless_it_runs(request.param, device)
    return partial(attention, rung=request.param)


def graded(*rungs):
    def marks_of(rung):
        return [
            pytest.mark.exercise(f"attention_{rung}"),
            *(WGMMA.marks if rung == "wgmma" else ()),
        ]

    cases = [pytest.param(rung, marks=marks_of(rung)) for rung in rungs]
    return pytest.mark.parametrize("rung", cases)


def usual_dtype(rung):
    return torch.float32 if rung == "cuda_cores" else torch.float16


def randn(device, *shape, dtype=torch.float16):
    return torch.randn(shape).to(device, dtype)


class Contract(AttentionContract):
    attention = staticmethod(attention)
    reference = staticmethod(reference)
    dtype = torch.float16

    @pytest.fixture(autouse=True)
    def _needs_its_card(self, device):
        skip_unless_it_runs(self.rung, device)


class FastContract(Contract):
    takes_masks = False

    def _takes(self, case):
        fits = (case.head_dim or 0) <= 128 and (case.scale is None or case.scale > 0)
        return fits and (case.mask is None or case.name in ("padding_mask", "first_tiles_hidden"))


class TestCudaCores(Contract):
    rung, dtype = "cuda_cores", torch.float32

    @pytest.mark.exercise("attention_cuda_cores")
    def test_core_case(self, core_case, device):
        self.check_case(core_case, device)


class TestWmma(Contract):
    rung = "wmma"

    @pytest.mark.exercise("attention_wmma")
    def test_core_case(self, core_case, device):
        self.check_case(core_case, device)


class TestMma(FastContract):
    rung = "mma"

    @pytest.mark.exercise("attention_mma")
    def test_core_case(self, core_case, device):
        self.check_case(core_case, device)


@pytest.mark.gpu
class TestMmaWide(FastContract):
    rung, head_dim = "mma", 128


@pytest.mark.sm90
class TestWgmma(FastContract):
    rung = "wgmma"

    @pytest.mark.exercise("attention_wgmma")
    def test_core_case(self, core_case, device):
        self.check_case(core_case, device)


@pytest.mark.sm90
class TestWgmmaWide(FastContract):
    rung, head_dim = "wgmma", 128


@graded("cuda_cores", "wmma", "mma", "wgmma")
def test_other_shapes(rung, device):
    skip_unless_it_runs(rung, device)
    attend, dtype = partial(attention, rung=rung), usual_dtype(rung)
    widest = Case("widest", queries=19, head_dim=128 if rung in ("mma", "wgmma") else 256)
    longest = Case("longest", queries=5, keys=8209, head_dim=8, value_dim=24)
    for case in (*WIDTH_CASES, widest, longest):
        case.check(attend, reference, device, dtype)
    q, (k, v) = randn(device, 1, 4, 9, 64, dtype=dtype), randn(device, 2, 1, 2, 21, 64, dtype=dtype)
    check(attend, reference, q, k, v, enable_gqa=True, reduction=21 + 64)
    with with_bfloat16(device):  # in FP16 that mask is -inf
        if rung == "wmma" and card_of(device).runs(AMPERE):
            LOW_ROWS_CASE.check(attend, reference, device, torch.bfloat16)


@graded("wmma", "mma", "wgmma")
def test_any_key_can_outweigh_the_rest(rung, device):
    """Each key wins in all 16 rows of a fragment, so a maximum that misses one place overflows."""
    skip_unless_it_runs(rung, device)
    k, v = randn(device, 2, 1, 1, 70, 64)
    check(partial(attention, rung=rung), reference, 64 * k.repeat_interleave(16, dim=2), k, v)


@pytest.mark.emulator
@graded("cuda_cores", "wmma", "mma", "wgmma")
@pytest.mark.parametrize(
    ("batch", "heads", "queries", "keys"),
    [(1, 65_537, 1601, 67), (1, 65_537, 67, 1601), (701, 1, 70_001, 70_001)],
)
def test_full_size(rung, batch, heads, queries, keys):
    q, k, v = lazy_projections(usual_dtype(rung), batch, heads, queries, keys, keys)
    check_full_size(attention, q, k, v, rung=rung, is_persistent=rung == "wgmma")


@pytest.mark.emulator
@graded("wmma", "mma", "wgmma")
def test_products_run_on_tensor_cores_and_scores_stay_on_chip(rung, device):
    skip_unless_it_runs(rung, device)
    q, k, v = randn(device, 3, 1, 1, 128, 64)
    with emulator.counting() as launches:
        check(partial(attention, rung=rung), reference, q, k, v)
    counts = emulator.total(launches)
    assert counts["global_store_bytes"] + counts["bulk_store_bytes"] == q.nbytes
    if rung == "wgmma":
        assert counts["tensor_core_flops"] >= 4 * 128 * 128 * 64
        assert counts["bulk_load_bytes"] >= k.nbytes + v.nbytes, "TMA should load K and V."
    else:
        largest_instruction = 16 * 16 * 16
        assert counts["tensor_core_ops"] >= 2 * 128 * 128 * 64 // largest_instruction


@graded("wgmma")
@pytest.mark.parametrize(
    ("head_dim", "waves", "queries", "keys", "is_causal"),
    [
        (64, 2, 100, 290, False),
        (64, 2, 250, 290, True),
        (128, 2, 140, 290, True),
        (128, 1, 140, 2050, False),
    ],
    ids=["two_consumers", "four_consumers", "wide", "pairs_of_blocks"],
)
def test_blocks_take_several_tiles(rung, head_dim, waves, queries, keys, is_causal, device):
    """Enough tiles and keys that every ring comes round, in each of the launcher's plans."""
    heads = waves * card_of(device).multiprocessors - 1
    case = Case("", heads=heads, queries=queries, keys=keys, is_causal=is_causal)
    case.check(partial(attention, rung=rung), reference, device, torch.float16, head_dim)


def check_bfloat16(attend, q, k, v):
    if attend.keywords["rung"] == "wmma" and not card_of(q.device, AMPERE).runs(AMPERE):
        pytest.skip("tensor cores take bfloat16 from sm_80 on")
    with with_bfloat16(q.device):
        check(attend, reference, q, k, v, is_causal=True)


@pytest.mark.parametrize("head_dim", [64, 128])
def test_bfloat16(attend, head_dim, device):
    check_bfloat16(attend, *randn(device, 3, 1, 1, 70, head_dim, dtype=torch.bfloat16))


@pytest.mark.parametrize("sign", [1, -1])
def test_scores_that_only_bfloat16_can_reach(attend, sign, device):
    q, k, v = randn(device, 3, 1, 1, 70, 64, dtype=torch.bfloat16)
    q, k = torch.zeros_like(q), torch.zeros_like(k)
    q[..., 0], k[..., 0] = sign * 2.0**55, 2.0**55 * (1 + torch.randperm(70) / 128)
    check_bfloat16(attend, q, k, v)


def test_grouped_query_heads(attend, device):
    q, (k, v) = randn(device, 2, 4, 9, 64), randn(device, 2, 2, 2, 21, 64)
    check(attend, reference, q, k, v, enable_gqa=True)


def test_key_padding_with_holes_and_an_empty_sequence(attend, device):
    q, (k, v) = randn(device, 3, 1, 20, 64), randn(device, 2, 3, 1, 150, 64)
    mask = torch.rand(3, 1, 1, 150) < 0.5
    mask[1] = False
    mask[2, ..., :130] = False
    check(attend, reference, q, k, v, mask.to(device))
    check(attend, reference, q, k, v, mask.to(device), is_causal=True)


@pytest.mark.parametrize("step", [0.02, 0.2, -0.2])
def test_scores_that_keep_rising_or_falling(attend, step, device):
    """Slowly enough that a lazy maximum lags behind, and fast enough that it moves every block."""
    q, (k, v) = randn(device, 1, 1, 9, 64), randn(device, 2, 1, 1, 400, 64)
    q[..., 0], k[..., 0] = 8.0, step * torch.arange(400)
    check(attend, reference, q, k, v, reduction=400)


def test_a_packed_projection_is_read_in_place(attend, device):
    packed = randn(device, 2, 33, 3, 2, 64)  # [B, N, qkv, H, D]
    q, k, v = packed.permute(2, 0, 3, 1, 4)
    check(attend, reference, q, k, v)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        out = attend(q, k, v)
    assert not {"aten::copy_", "aten::clone"} & {event.name for event in profiler.events()}
    assert out.transpose(1, 2).is_contiguous()


def test_any_shape_strides_and_dtype(attend, device):
    cases = st.builds(
        Case,
        name=st.just("drawn"),
        heads=st.integers(1, 2),
        queries=st.integers(1, 80),
        keys=st.integers(1, 140),
        head_dim=st.integers(1, 128),
        value_dim=st.integers(1, 128),
        is_causal=st.booleans(),
    )
    dtypes = FLOATS if attend.keywords["rung"] == "cuda_cores" else HALVES

    @for_all(10, cases, LAYOUTS, st.sampled_from(dtypes))
    def holds(case, layouts, dtype):
        with tensor_cores_for(dtype, device):
            case.check(on_views(attend, layouts), reference, device, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize("rung", FAST_RUNGS)
@pytest.mark.parametrize("head_dim", [64, 128])
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("heads", "length"), [(150, 100), (70, 300), (40, 700), (28, 2200)])
def test_more_tiles_than_multiprocessors(rung, head_dim, is_causal, heads, length, device):
    skip_unless_it_runs(rung, device)
    case = Case("", heads=heads, queries=length, keys=length, is_causal=is_causal)
    case.check(partial(attention, rung=rung), reference, device, torch.float16, head_dim)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("head_dim", [64, 128])
@pytest.mark.parametrize("is_causal", [False, True])
def test_200_repeats_are_bit_identical(attend, head_dim, is_causal, device):
    q, k, v = torch.randn(3, 2, 12, 2100, head_dim, device=device, dtype=torch.float16)
    first = attend(q, k, v, is_causal=is_causal)
    differences = sum((attend(q, k, v, is_causal=is_causal) != first).sum() for _ in range(200))
    assert differences == 0


@pytest.mark.gpu
@pytest.mark.parametrize(
    "contract",
    [contracts.check_side_stream, contracts.check_graph_replay, contracts.check_second_gpu],
)
def test_streams_graphs_and_devices(attend, contract, device):
    contract(attend, *randn(device, 3, 2, 2, 150, 64))


def test_is_a_torch_operator(device):
    q, k, v = randn(device, 1, 5, 3, 2, 16).permute(2, 0, 3, 1, 4)
    for inputs in ((q, k, v), (q[:, 0], k[:, 0], v[:, 0, :, :7])):
        torch.library.opcheck(
            torch.ops.phase5_complete.attention, (*inputs, None, True, None, None)
        )
    contracts.check_traces_whole(attention, q, k, v)
    contracts.check_differentiable(attention, q, k, v)


class TestAsSdpa(SdpaContract):
    attention = staticmethod(attention)
    registered = torch.ops.phase5_complete.attention
    dtype = torch.float16

    def test_under_pytorchs_names(self, device):
        query, key, value = randn(device, 3, 1, 2, 5, 8)
        arguments = dict(query=query, key=key, value=value, attn_mask=None, dropout_p=0.0)
        options = dict(is_causal=True, scale=0.3, enable_gqa=False)
        result = scaled_dot_product_attention(**arguments, **options)
        assert torch.equal(result, attention(query, key, value, **options))


@pytest.mark.parametrize("rung", FAST_RUNGS)
@pytest.mark.parametrize("shape", [(1, 1, 1, 9), (2, 1, 1, 9), (1, 3, 1, 9), (2, 3, 1, 1), (9,)])
@pytest.mark.parametrize("layout", ["dense", "expanded", "strided"])
def test_every_form_of_a_key_mask(rung, shape, layout, device):
    skip_unless_it_runs(rung, device)
    q, k, v = (randn(device, 2, 3, rows, 16) for rows in (4, 9, 9))
    wide = (torch.rand(*shape, 2) < 0.7).to(device)
    mask = wide[..., 0] if layout == "strided" else wide[..., 0].contiguous()
    mask = mask.expand(2, 3, 4, 9) if layout == "expanded" else mask
    check(partial(attention, rung=rung), reference, q, k, v, mask, reduction=25)


def chosen_rung(dtype, head_dim=64, mask=None, queries=32, name=None):
    q, k = (torch.zeros(1, 1, rows, head_dim, dtype=dtype) for rows in (queries, 2))
    return rung_for(AttentionInputs.of(q, k, k, mask, False, None), name).name


@pytest.mark.parametrize("card", CARDS)
def test_the_default_rung_on_each_card(card):
    best = {"t4": "wmma", "h100": "wgmma"}.get(card, "mma")
    general, for_few = ("wmma", "wmma") if card == "t4" else (f"{best}_general", "mma_general")
    with acting_as(card):
        assert chosen_rung(torch.float16) == best
        assert chosen_rung(torch.float16, mask=torch.ones(1, 2, dtype=torch.bool)) == best
        assert chosen_rung(torch.bfloat16) == ("cuda_cores" if card == "t4" else best)
        assert chosen_rung(torch.float16, head_dim=256) == general
        assert chosen_rung(torch.float16, mask=torch.ones(32, 2, dtype=torch.bool)) == general
        assert chosen_rung(torch.float16, queries=1) == for_few
        assert chosen_rung(torch.float32) == "cuda_cores"


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("empty", range(4), ids=["batch", "heads", "queries", "keys"])
def test_the_default_rung_takes_an_empty_input(card, empty):
    batch, heads, queries, keys = (n * (d != empty) for d, n in enumerate((2, 2, 30, 600)))
    q, k = (torch.ones(batch, heads, rows, 64).half() for rows in (queries, keys))
    with acting_as(card):
        assert torch.equal(attention(q, k, k), torch.zeros_like(q))


@pytest.mark.parametrize("name", ["mma", "wgmma"])
def test_a_named_rung_hands_over_what_it_cannot_take(name):
    assert chosen_rung(torch.float16, queries=1, name=name) == name
    assert chosen_rung(torch.float16, mask=torch.zeros(2).half(), name=name) == f"{name}_general"


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("card", ["t4", "a100", "rtx3090"])
def test_builds_for_older_cards(card, device):
    if CARDS[card].capability > card_of(device).capability:
        pytest.skip("the GPU is older than this card")
    with acting_as(card):
        for dtype in (torch.float16, torch.bfloat16, torch.float32):
            for head_dim in (64, 128, 256):
                q, k, v = randn(device, 3, 2, 2, 203, head_dim, dtype=dtype)
                check(attention, reference, q, k, v, is_causal=True, reduction=203 + head_dim)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"q": torch.zeros(1, 2, 3, 8).double()}, TypeError, "q must be float32 or"),
        ({"k": torch.zeros(1, 2, 3, 8)}, TypeError, "k is float32, but q is float16"),
        ({"k": torch.zeros(1, 2, 3, 4).half()}, ValueError, "k has head size 4"),
        ({"v": torch.zeros(1, 2, 3, 300).half()}, ValueError, "v has head size 300.*256"),
        ({"q": torch.zeros(1, 4, 3, 8).half()}, ValueError, "enable_gqa"),
        ({"attn_mask": torch.ones(5, dtype=torch.bool)}, ValueError, "attn_mask is"),
        ({"rung": "fastest"}, ValueError, "rung must be one of 'wgmma'"),
        ({"rung": "mma", "scale": -1.0}, ValueError, "positive scale"),
        ({"rung": "mma", "scale": 1e-50}, ValueError, "positive scale"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    arguments = dict.fromkeys("qkv", torch.zeros(1, 2, 3, 8).half()) | change
    with pytest.raises(error, match=message):
        attention(**arguments)
