"""The plain backward kernel, behind PyTorch's forward pass, so that it needs no other exercise."""

import pytest
import torch

import phase1_baseline
import phase4_fused
from phase4_fused.gradients import GRADIENT, _attention_backward
from utils.attention.testing.cases import lazy_projections
from utils.attention.testing.gradients import FULL_SIZES, SHAPES, GradientContract
from utils.attention.training import in_plain_form
from utils.testing.full_size import check_full_size

graded = pytest.mark.exercise("attention_backward")


def backward_alone(q, k, v, mask=None, is_causal=False, enable_gqa=False):
    def forward(q, k, v, mask, is_causal, scale):
        return phase1_baseline.attention(
            q, k, v, mask, 0.0, is_causal, scale=scale, enable_gqa=True
        )

    def attend(q, k, v, mask, scale):
        return GRADIENT.recording("::attention", forward)(q, k, v, mask, is_causal, scale)

    return in_plain_form(attend, [torch.float32], (q, k, v, mask), None, enable_gqa)


class TestBackward(GradientContract):
    attention, reference = staticmethod(backward_alone), staticmethod(phase1_baseline.attention)

    @graded
    @pytest.mark.parametrize("shape", SHAPES)
    def test_gradients(self, shape, device):
        self.check_shape(shape, device)

    @graded
    def test_masked_gradients(self, device):
        self.check_padding(device)
        self.check_masks(device)

    @graded
    def test_known_gradients(self, device):
        self.check_known_values(device)
        self.check(*self.draw(device, 1, 1, 1, 9, 20, 256, 256))


@graded
@pytest.mark.emulator
@pytest.mark.parametrize("sizes", FULL_SIZES, ids=str)
def test_gradients_at_full_size(sizes):
    def backward(q, k, v, d_out):
        return _attention_backward(d_out, q, k, v, None, False, None)[0]

    batch, heads, queries, keys = sizes
    inputs = lazy_projections(torch.float32, batch, heads, queries, keys, keys, queries)
    check_full_size(backward, *inputs)


def test_the_phases_attention_is_differentiable(device):
    contract = TestBackward()
    contract.attention = phase4_fused.attention
    contract.check_shape("ragged", device)
