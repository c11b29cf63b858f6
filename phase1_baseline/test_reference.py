"""Everything else is checked against these operators, so they are checked against other sources."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import phase1_baseline as baseline
from utils.attention.testing.cases import CORE_CASES, FURTHER_CASES
from utils.attention.testing.sdpa import SdpaContract

CPU = torch.device("cpu")


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


@pytest.mark.parametrize("case", CORE_CASES + FURTHER_CASES, ids=str)
def test_attention_is_sdpa(case):
    q, k, v, mask = case.draw(CPU, torch.float64)
    whole_mask = mask
    if case.is_causal:  # SDPA takes a mask or is_causal, but not both
        whole_mask = torch.ones(case.queries, case.keys, dtype=torch.bool).tril()
        whole_mask = whole_mask if mask is None else whole_mask & mask
    wanted = F.scaled_dot_product_attention(q, k, v, whole_mask, scale=case.scale)
    assert_close(baseline.attention(q, k, v, mask, **case.options), wanted)


def test_grouped_queries_share_their_keys_as_in_sdpa():
    q, k, v = randn(2, 6, 5, 8), randn(2, 2, 7, 8), randn(2, 2, 7, 8)
    options = {"enable_gqa": True, "is_causal": True}
    wanted = F.scaled_dot_product_attention(q, k, v, **options)
    assert_close(baseline.attention(q, k, v, **options), wanted)


def test_a_query_that_sees_no_key_gets_zeros_and_a_finite_gradient():
    q = torch.zeros(1, 2, 8, requires_grad=True)
    v = torch.tensor([[[1.0], [3.0]]])
    out = baseline.attention(q, q, v, torch.tensor([[True, True], [False, False]]))
    out.sum().backward()
    assert out.flatten().tolist() == [2, 0]
    assert q.grad.isfinite().all()


@pytest.mark.parametrize(
    ("size", "sign", "mask"),
    [
        (32, 1, None),
        (200, 1, None),
        (32, -1, torch.ones(2, dtype=torch.bool)),
        (2, -1, torch.full((2,), torch.finfo(torch.float16).min).half()),
    ],
)
def test_scores_beyond_fp16_give_the_right_result(size, sign, mask):
    q, v = torch.full((1, 2, 64), size).half(), torch.tensor([[[1.0], [3.0]]]).half()
    assert baseline.attention(q, sign * q, v, mask).flatten().tolist() == [2, 2]


def test_a_mask_that_the_kernels_refuse_is_refused():
    q = randn(1, 2, 8)
    with pytest.raises(TypeError, match="attn_mask must be bool or of q's dtype, not int64"):
        baseline.attention(q, q, q, torch.tensor([1, 0]))
    with pytest.raises(ValueError, match="does not broadcast"):
        baseline.attention(q, q, q, torch.ones(3, 1, 2, dtype=torch.bool))


def test_the_mlp_calls_its_layers():
    mlp, x = baseline.MLP(4, 6).double(), randn(3, 4)
    assert_close(mlp(x), baseline.mlp(x, *mlp.parameters()))
    mlp.down = nn.Identity()
    assert mlp(x).shape == (3, 6)


def test_activations_follow_their_definitions():
    x = 3 * randn(50)
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    assert_close(baseline.gelu(x), x / 2 * (1 + torch.erf(x / math.sqrt(2))))
    assert_close(baseline.gelu(x, "tanh"), x / 2 * (1 + inner.tanh()))
    for beta in (1.0, 1.7):
        assert_close(baseline.swish(x, beta), x / (1 + torch.exp(-beta * x)))


def test_layer_norm_of_a_row_far_from_zero():
    x, weight, bias = torch.arange(4.0).double(), randn(4), randn(4)
    normal = (x - 1.5) / math.sqrt(1.25 + 1e-5)
    assert_close(baseline.layer_norm(x + 10000, weight, bias), normal * weight + bias)
    assert_close(baseline.layer_norm(weight, None, None, residual=x - weight), normal)
    assert_close(baseline.layer_norm_gelu(x, weight, bias), F.gelu(normal * weight + bias))


def test_linear_adds_the_residual_after_the_activation():
    x, weight, bias, residual = randn(3, 5), randn(4, 5), randn(4), randn(3, 4)
    result = baseline.linear(x, weight, bias, activation="swish", residual=residual)
    assert_close(result, F.silu(x @ weight.T + bias) + residual)
    with pytest.raises(ValueError, match="activation must be one of"):
        baseline.linear(x, weight, activation="relu")


def test_swiglu_takes_its_weights_as_in_by_hidden():
    x, w, v, b, c = randn(2, 3, 5), randn(5, 4), randn(5, 4), randn(4), randn(4)
    gate = x @ w + b
    assert_close(baseline.swiglu(x, w, v, b, c, 2.0), gate * (2 * gate).sigmoid() * (x @ v + c))


def test_a_block_is_pytorchs_post_norm_encoder_layer():
    block = baseline.TransformerBlock(16, 4, 24, dropout=0.0).double()
    activation = nn.GELU("tanh")
    layer = nn.TransformerEncoderLayer(16, 4, 24, 0.0, activation, batch_first=True).double()
    ours = [block.attention, block.mlp, block.attention_norm, block.mlp_norm]
    with torch.no_grad():
        for mine, theirs in zip(nn.ModuleList(ours).parameters(), layer.parameters(), strict=True):
            theirs.copy_(mine.normal_())
    x, mask = randn(2, 7, 16), torch.ones(7, 7).tril()
    assert_close(block(x, mask), layer(x, src_mask=mask == 0))


@pytest.fixture
def model():
    return baseline.Transformer(50, 16, 2, 4, 24, max_length=8).eval()


def test_the_default_model_has_the_stated_size():
    with torch.device("meta"):
        parameters = sum(weight.numel() for weight in baseline.Transformer().parameters())
    assert parameters == 23_122_704


def test_blocked_tokens_have_no_effect(model):
    ids, mask = torch.randint(49, (2, 8)), (torch.arange(8) < 5).long()
    other = torch.where(mask == 1, ids, ids + 1)
    assert_close(model(ids, mask)[:, :5], model(other, mask)[:, :5])
    assert not torch.allclose(model(ids)[:, :5], model(other)[:, :5])


def test_sdpa_gives_the_same_logits(model):
    ids, mask = torch.randint(50, (2, 8)), torch.ones(8, 8).tril()
    plain = model(ids, mask)
    assert_close(model.with_sdpa()(ids, mask), plain)


def test_dropout_acts_only_in_training(model):
    ids = torch.randint(50, (2, 8))
    assert torch.equal(model(ids), model(ids))
    assert not torch.equal(model.train()(ids), model(ids))


@pytest.mark.parametrize(
    ("ids", "error", "words"),
    [
        (torch.zeros(1, 4), TypeError, "ids must be int64"),
        (torch.zeros(4, dtype=torch.int64), ValueError, r"ids must be \[batch, length\]"),
        (torch.zeros(1, 9, dtype=torch.int64), ValueError, "max_length is 8"),
    ],
)
def test_bad_ids_are_refused(model, ids, error, words):
    with pytest.raises(error, match=words):
        model(ids)


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="num_heads must divide"):
        baseline.MultiHeadAttention(16, 3)


class TestAsSdpa(SdpaContract):
    attention = staticmethod(baseline.scaled_dot_product_attention)

    def test_dropout_drops_probabilities_and_scales_the_rest(self):
        q = torch.zeros(1, 1, 400, 4)
        probabilities = baseline.attention(q, q[:, :, :4], torch.eye(4), None, 0.5)
        assert set(probabilities.unique().tolist()) == {0, 0.5}
        assert probabilities.mean().item() == pytest.approx(0.25, abs=0.03)
