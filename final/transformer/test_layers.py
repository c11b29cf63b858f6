"""The wiring of the layers. Phase 1's operators stand in for the kernels, so none is needed."""

import pytest
import torch

import phase1_baseline
from final.transformer import (
    OptimizedLayerNorm,
    OptimizedMLP,
    OptimizedMultiHeadAttention,
    OptimizedTransformerBlock,
)

BATCH, LENGTH, HIDDEN, HEADS, FF = 2, 7, 24, 3, 40


def pair_of(optimized_type, baseline_type, *sizes):
    baseline = baseline_type(*sizes).eval().requires_grad_(False)
    for weight in baseline.parameters():
        weight.normal_(std=0.3)
    optimized = optimized_type(*sizes, backend="emulator").eval().requires_grad_(False)
    optimized.load_state_dict(baseline.state_dict())
    return optimized, baseline


def names(calls):
    return [call.name for call in calls]


def storage(tensor):
    return tensor.untyped_storage().data_ptr()


@pytest.mark.exercise("transformer_layers")
@pytest.mark.parametrize("mask_dtype", [None, torch.bool, torch.int64, torch.float32])
def test_attention_takes_three_kernels(reference_calls, mask_dtype):
    ours, baseline = pair_of(
        OptimizedMultiHeadAttention, phase1_baseline.MultiHeadAttention, HIDDEN, HEADS
    )
    x = torch.randn(BATCH, LENGTH, HIDDEN)
    mask = mask_dtype and (torch.rand(BATCH, 1, LENGTH, LENGTH) < 0.6).to(mask_dtype)
    torch.testing.assert_close(ours(x, mask), baseline(x, mask))
    assert names(reference_calls) == ["linear", "attention", "linear"]


@pytest.mark.exercise("transformer_layers")
def test_q_k_and_v_are_views_of_the_projection(reference_calls):
    ours, baseline = pair_of(
        OptimizedMultiHeadAttention, phase1_baseline.MultiHeadAttention, HIDDEN, HEADS
    )
    x = torch.randn(BATCH, LENGTH, HIDDEN)
    torch.testing.assert_close(ours(x), baseline(x))
    projection, attention, _ = reference_calls
    assert {storage(tensor) for tensor in attention.inputs[:3]} == {storage(projection.result)}


@pytest.mark.exercise("transformer_layers")
@pytest.mark.parametrize("with_residual", [True, False])
def test_layer_norm_takes_one_kernel(reference_calls, with_residual):
    ours, baseline = pair_of(OptimizedLayerNorm, phase1_baseline.LayerNorm, HIDDEN, 0.1)
    x = torch.randn(BATCH, LENGTH, HIDDEN)
    residual = torch.randn_like(x) if with_residual else None
    torch.testing.assert_close(ours(x, residual), baseline(x, residual))
    assert names(reference_calls) == ["layer_norm"]
    assert any(given is x for given in reference_calls[0].inputs), "let the kernel do the adding"


@pytest.mark.exercise("transformer_layers")
def test_mlp_leaves_the_gelu_to_an_epilogue(reference_calls):
    ours, baseline = pair_of(OptimizedMLP, phase1_baseline.MLP, HIDDEN, FF)
    x = torch.randn(BATCH, LENGTH, HIDDEN)
    result = ours(x)
    torch.testing.assert_close(result, baseline(x))
    assert names(reference_calls) in (["mlp"], ["linear", "linear"])
    assert result is reference_calls[-1].result


@pytest.mark.exercise("transformer_layers")
@pytest.mark.parametrize("training", [False, True])
def test_block_matches_the_baseline_with_and_without_dropout(reference_calls, training, seed):
    pair = pair_of(OptimizedTransformerBlock, phase1_baseline.TransformerBlock, HIDDEN, HEADS, FF)
    x, mask = torch.randn(BATCH, LENGTH, HIDDEN), torch.ones(LENGTH, LENGTH).tril()
    results = []
    for block in pair:
        torch.manual_seed(seed)
        results.append(block.train(training)(x, mask))
    torch.testing.assert_close(*results)
    assert names(reference_calls).count("layer_norm") == 2
