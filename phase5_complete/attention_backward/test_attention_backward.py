"""Attention's gradients on each rung, and its dropout."""

from functools import partial

import pytest
import torch
from torch.nn.attention.bias import causal_lower_right

import phase1_baseline
from phase5_complete import attention, split_heads
from phase5_complete.attention_backward import operators, rungs  # noqa: F401 (for torch.ops)
from phase5_complete.attention_backward.heads import unpacked
from utils import emulator
from utils.attention import AttentionInputs
from utils.attention.testing.cases import lazy_projections
from utils.attention.testing.gradients import FULL_SIZES, SHAPES, GradientContract
from utils.attention.training import Results, in_plain_form
from utils.cards import AMPERE, acting_as, card_of
from utils.checking import check
from utils.checking.gradients import check_gradients
from utils.operators.tensors import HALVES, new_output
from utils.testing import contracts
from utils.testing.full_size import check_full_size

pytestmark = pytest.mark.many_builds

reference = phase1_baseline.attention
FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16


def levels_of(q, k, mask, is_causal, scale):
    keys = k.double().repeat_interleave(q.shape[1] // k.shape[1], dim=1)
    scores = q.double() @ keys.mT * scale
    seen = torch.ones_like(scores, dtype=torch.bool)
    seen = (seen.tril() if is_causal else seen) & (True if mask is None else mask)
    levels = scores.masked_fill(~seen, -torch.inf).logsumexp(-1) / scale
    return levels.nan_to_num(neginf=torch.inf).float().contiguous()


def run_backward(rung, inputs, d_out, mask, out, find_levels):
    qkv = inputs.q, inputs.k, inputs.v
    if rung == "wgmma":
        return unpacked(rungs.on_hopper(inputs)(d_out, *qkv, mask, None, out, find_levels()), *qkv)
    results = Results(None, *(new_output(x.shape, x) for x in qkv))
    rungs.recompute(inputs, d_out, results, None, 0.0, rung)
    return results[1:]


def backward_alone(rung, q, k, v, mask=None, is_causal=False, enable_gqa=False):
    """Behind PyTorch's forward pass: a grader runs an exercise without the others."""

    class Attention(torch.autograd.Function):
        @staticmethod
        def forward(ctx, q, k, v, mask, scale):
            bias = mask if mask is None or mask.dtype == torch.bool else mask.float()
            wide = q.float(), k.float(), v.float(), bias
            out = reference(*wide, 0.0, is_causal, scale=scale, enable_gqa=True).to(q.dtype)
            ctx.save_for_backward(q, k, v, mask, out)
            ctx.scale = scale
            return out

        @staticmethod
        def backward(ctx, d_out):
            q, k, v, mask, out = ctx.saved_tensors
            inputs = AttentionInputs.of(q, k, v, mask, is_causal, ctx.scale)
            levels = partial(levels_of, q, k, mask, is_causal, inputs.scale)
            return *run_backward(rung, inputs, d_out, mask, out, levels), None, None

    return in_plain_form(Attention.apply, HALVES, (q, k, v, mask), None, enable_gqa)


class DropoutAlone(torch.autograd.Function):
    """Under dropout, the backward kernel's `kOutput` is the forward pass."""

    @staticmethod
    def run_passes(q, k, v, d_out, results):
        inputs, seed = AttentionInputs.of(q, k, v, None, False, None), q.new_ones(1).long()
        rungs.recompute(inputs, d_out, results, seed, 0.3, "wmma")

    @staticmethod
    def forward(ctx, q, k, v):
        ctx.save_for_backward(q, k, v)
        out = new_output((*q.shape[:3], v.shape[3]), q)
        DropoutAlone.run_passes(q, k, v, None, Results(out, None, None, None))
        return out

    @staticmethod
    def backward(ctx, d_out):
        inputs = ctx.saved_tensors
        results = Results(None, *(new_output(x.shape, x) for x in inputs))
        DropoutAlone.run_passes(*inputs, d_out, results)
        return results[1:]


class Contract(GradientContract):
    reference, dtype = staticmethod(reference), FP16

    def attention(self, *inputs, **options):
        return attention(*inputs, **options, rung=self.rung)

    @pytest.fixture(autouse=True)
    def _graded_alone(self, request):
        if request.node.get_closest_marker("exercise"):
            self.attention = partial(backward_alone, self.rung)

    @pytest.mark.parametrize("shape", SHAPES)
    def test_behind_our_forward_pass(self, shape, device):
        self.check_shape(shape, device)

    def test_padding_behind_our_forward_pass(self, device):
        self.check_padding(device)

    def test_the_lower_right_form(self, device):
        q, k, v = self.draw(device, 1, 1, 1, 70, 201, 16, 16)
        mask = torch.ones(70, 201, dtype=torch.bool, device=device).tril(131)

        def ours(q, k, v, _):
            return self.attention(q, k, v, causal_lower_right(70, 201))

        check_gradients(ours, reference, q, k, v, mask)

    def check_at_full_size(self, sizes):
        def backward(q, k, v, d_out):
            inputs = AttentionInputs.of(q, k, v, None, False, None)
            levels = partial(new_output, q.shape[:3], q, FP32)
            return run_backward(self.rung, inputs, d_out, None, d_out, levels)[0]

        batch, heads, queries, keys = sizes
        tensors = lazy_projections(FP16, batch, heads, queries, keys, keys, queries)
        check_full_size(backward, *tensors, is_persistent=self.rung == "wgmma")

    @pytest.mark.gpu
    @pytest.mark.parametrize("head_dim", [64, 128])
    @pytest.mark.parametrize("is_causal", [False, True])
    def test_more_tiles_than_multiprocessors(self, head_dim, is_causal, device):
        self.check(
            *self.draw(device, 5, 16, 8, 1100, 1100, head_dim, head_dim), is_causal=is_causal
        )


class TestMma(Contract):
    rung = "wmma"
    graded = pytest.mark.exercise("attention_backward_mma")

    @pytest.fixture(autouse=True)
    def _never_falls_back(self, monkeypatch):
        monkeypatch.setattr(rungs, "is_written", lambda launcher: True)

    @graded
    @pytest.mark.parametrize("shape", SHAPES)
    def test_gradients(self, shape, device):
        self.check_shape(shape, device)

    @graded
    @pytest.mark.emulator
    @pytest.mark.parametrize("sizes", FULL_SIZES, ids=str)
    def test_full_size(self, sizes):
        self.check_at_full_size(sizes)

    @graded
    def test_masked_gradients(self, device):
        self.check_padding(device)
        self.check_masks(device)

    @graded
    def test_known_gradients(self, device):
        self.check_known_values(device)

    @graded
    def test_dropout(self, device):
        """With the identity for V, the result shows which weights were dropped."""
        q, k, v = self.draw(device, 1, 2, 2, 70, 56, 16, 56)
        identity = torch.eye(56, dtype=FP16, device=device).repeat(1, 2, 1, 1)
        kept = DropoutAlone.apply(torch.zeros_like(q), k, identity) > 0
        share = kept.float().mean().item()
        assert 0.65 < share < 0.75, f"A dropout of 0.3 keeps {share:.0%} of the weights."

        def exact(q, k, v):
            return (reference(q, k, identity.to(q.dtype)) * kept / 0.7) @ v

        check(DropoutAlone.apply, exact, q, k, v, reduction=200)
        check_gradients(DropoutAlone.apply, exact, q, k, v, reduction=200)

    @graded
    @pytest.mark.emulator
    def test_two_blocks_share_a_wide_head(self, device):
        with acting_as("a100"):  # a T4 lacks the shared memory
            self.check(*self.draw(device, 1, 1, 1, 20, 45, 256, 200))

    @graded
    @pytest.mark.emulator
    def test_products_run_on_tensor_cores(self, device):
        with emulator.counting() as launches:
            self.check(*self.draw(device, 1, 1, 1, 64, 64, 64, 64))
        products = emulator.total(launches)["tensor_core_flops"] / (2 * 64**3)
        assert products >= 9, f"Of the passes' nine products, the tensor cores do {products:.1f}."

    @pytest.mark.parametrize("card", ["t4", "a100"])
    def test_the_widest_heads(self, card, device):
        if card == "a100" and not card_of(device, AMPERE).runs(AMPERE):
            pytest.skip("the GPU is older than this card")
        with acting_as(card):
            self.check(*self.draw(device, 1, 1, 1, 70, 45, 256, 200))


@pytest.mark.sm90
class TestWgmma(Contract):
    rung = "wgmma"
    # A causal call's first queries have few keys. If one of those takes nearly all the weight, a
    # right kernel that finds delta from the rounded result can exceed the bound by chance.
    causal_query_scale = 0.25
    graded = pytest.mark.exercise("attention_backward_wgmma")

    @pytest.fixture(autouse=True)
    def _never_falls_back(self, monkeypatch):
        monkeypatch.setattr(rungs, "is_written", lambda launcher: True)

    @graded
    @pytest.mark.parametrize("shape", SHAPES)
    def test_gradients(self, shape, device):
        self.check_shape(shape, device)

    @graded
    @pytest.mark.emulator
    @pytest.mark.parametrize("sizes", FULL_SIZES, ids=str)
    def test_full_size(self, sizes):
        self.check_at_full_size(sizes)

    @graded
    def test_masked_gradients(self, device):
        self.check_padding(device)

    @graded
    @pytest.mark.parametrize("head_dim", [64, 128])
    def test_blocks_take_several_jobs(self, head_dim, device):
        self.check(*self.draw(device, 3, 2, 2, 70, 260, head_dim, head_dim))

    def test_known_gradients(self, device):
        self.check_known_values(device)

    def test_other_masks_take_the_rung_below(self, device):
        self.check_masks(device)

    @pytest.mark.gpu
    def test_deterministic_algorithms_repeat_their_bits(self, device):
        *inputs, d_out = torch.randn(4, 2, 8, 2000, 64, device=device)
        torch.use_deterministic_algorithms(True)
        try:
            runs = [torch.stack(self.gradients(*inputs, d_out)) for _ in range(5)]
        finally:
            torch.use_deterministic_algorithms(False)
        assert all(torch.equal(run, runs[0]) for run in runs)


@pytest.mark.parametrize("dtype", [FP32, BF16], ids=str)
def test_cuda_cores_take_every_dtype(dtype, device):
    inputs = torch.randn(3, 1, 2, 21, 16).to(device, dtype)
    check_gradients(partial(attention, rung="cuda_cores"), reference, *inputs, reduction=128)


def seeded(q, k, v, dropout_p=0.3):
    with torch.random.fork_rng([q.device] if q.is_cuda else []):
        torch.manual_seed(7)
        return attention(q, k, v, None, dropout_p, True)


@pytest.mark.parametrize("dtype", [FP32, FP16], ids=str)
def test_dropout_is_the_same_in_both_directions(dtype, device):
    """With the identity for V, the result is the weights, and shows which were dropped."""
    q, k, v = torch.randn(3, 2, 2, 96, 96).to(device, dtype)
    zeros, identity = torch.zeros_like(q), torch.eye(96, dtype=dtype, device=device).expand_as(v)
    kept = seeded(zeros, zeros, identity) > 0
    causal = torch.ones(96, 96, dtype=torch.bool, device=device).tril()
    assert kept[..., causal].float().mean().item() == pytest.approx(0.7, abs=0.02)
    assert (kept[0, 0] != kept[0, 1])[causal].float().mean() > 0.35

    def exact(q, k, v):
        return (reference(q, k, identity.to(q.dtype), is_causal=True) * kept / 0.7) @ v

    check(seeded, exact, q, k, v, reduction=500)
    check_gradients(seeded, exact, q, k, v, reduction=500)


def test_dropout_draws_anew_and_may_drop_everything(device):
    q = torch.randn(1, 1, 20, 8, device=device)
    assert not torch.equal(attention(q, q, q, None, 0.5), attention(q, q, q, None, 0.5))
    assert not attention(q, q, q, None, 1.0).any()
    with pytest.raises(ValueError, match="dropout_p must be from 0 to 1"):
        attention(q, q, q, None, 1.5)


def test_a_packed_projections_gradient_needs_no_copy(device):
    def attend(ops_attention, split, packed):
        return ops_attention(*split(packed, (4, 2, 2)), is_causal=True, enable_gqa=True)

    packed = torch.randn(2, 33, 8, 16).to(device, FP16)
    ours, theirs = (
        partial(attend, attention, split_heads),
        partial(attend, reference, phase1_baseline.split_heads),
    )
    check_gradients(ours, theirs, packed)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        out = ours(packed.requires_grad_())
        torch.autograd.grad(out, packed, torch.ones_like(out))
    assert "aten::cat" not in {event.name for event in profiler.events()}


def heads_inside(x):
    return x.transpose(1, 2).contiguous().transpose(1, 2)


LAYOUTS = {
    "contiguous": lambda q, k, v: (q, k, v),
    "heads inside": lambda *inputs: tuple(map(heads_inside, inputs)),
    "only k's heads inside": lambda q, k, v: (q, heads_inside(k), v),
    "only v's heads inside": lambda q, k, v: (q, k, heads_inside(v)),
    "packed": lambda *inputs: heads_inside(torch.cat(inputs, 1)).split([4, 2, 2], 1),
}


@pytest.mark.parametrize("rung", ["wmma", pytest.param("wgmma", marks=pytest.mark.sm90)])
def test_gradients_are_laid_out_as_their_inputs(rung, device):
    """The sizes are the same in each turn, so a plan that was kept for another layout shows."""
    ours = partial(attention, enable_gqa=True, rung=rung)
    inputs = [torch.randn(2, heads, 33, 16).to(device, FP16) for heads in (4, 2, 2)]
    d_out, wanted = torch.randn_like(inputs[0]), None
    for name, arrange in LAYOUTS.items():
        leaves = [x.detach().requires_grad_() for x in arrange(*inputs)]
        torch.compiler.reset()
        for call in (ours, torch.compile(ours, fullgraph=True, backend="aot_eager")):
            found = torch.autograd.grad(call(*leaves), leaves, d_out)
            assert [x.stride() for x in found] == [x.stride() for x in leaves], name
            torch.testing.assert_close(found, wanted := wanted or found)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rung", ["wmma", pytest.param("wgmma", marks=pytest.mark.sm90)])
def test_the_compiler_is_told_the_gradients_layout(rung, layout, device):
    inputs = [torch.randn(2, heads, 33, 16).to(device, FP16) for heads in (4, 2, 2)]
    qkv, forward = LAYOUTS[layout](*inputs), torch.ops.phase5_complete.attention_for_training
    out, levels = forward(*qkv, None, False, None, rung, True, False, 0.0, None)
    kept = out if rung == "wgmma" else None, levels
    arguments = inputs[0], *qkv, None, None, *kept, False, None, rung, False, 0.0
    contracts.check_registration(torch.ops.phase5_complete.attention_backward, *arguments)


def test_autograds_contracts(device):
    contracts.check_differentiable(attention, *torch.randn(3, 1, 2, 5, 8).to(device, FP16))
