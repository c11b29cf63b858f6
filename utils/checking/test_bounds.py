import math

import pytest
import torch

from utils.checking import Mismatch, check
from utils.operators.tensors import new_output, poisoned_outputs


def attend(q, k, v):
    return (q @ k.mT / math.sqrt(q.shape[-1])).softmax(-1) @ v


def accurately(q, k, v):
    return attend(q.double(), k.double(), v.double()).to(q.dtype)


def without_subtracting_the_maximum(q, k, v):
    weights = (q @ k.mT / math.sqrt(q.shape[-1])).exp()
    return weights / weights.sum(-1, keepdim=True) @ v


def with_one_nan(q, k, v):
    out = attend(q, k, v)
    out[3, 4] = math.nan
    return out


@pytest.fixture(params=[torch.float32, torch.float16])
def inputs(request):
    return torch.randn(3, 200, 32).to(request.param)


def test_a_right_result_passes_and_its_error_is_reported(inputs):
    accuracy = check(accurately, attend, *inputs, reduction=200)
    assert 0 < accuracy.error <= accuracy.plain_error


@pytest.mark.parametrize(
    "wrong",
    [
        pytest.param(lambda q, k, v: attend(1.03 * q, k, v), id="scale 3% off"),
        pytest.param(lambda q, k, v: attend(q, k[:-1], v[:-1]), id="a dropped key"),
        pytest.param(lambda q, k, v: torch.zeros_like(q), id="zeros"),
        pytest.param(lambda q, k, v: new_output(q.shape, q), id="nothing written"),
        pytest.param(lambda q, k, v: attend(q, k, v)[1:], id="another shape"),
        pytest.param(lambda q, k, v: attend(q, k, v).double(), id="another dtype"),
        pytest.param(with_one_nan, id="one NaN"),
    ],
)
def test_a_wrong_result_fails(wrong, inputs):
    with pytest.raises(Mismatch):
        check(wrong, attend, *inputs, reduction=200)


def test_an_unstable_softmax_fails_on_large_scores(inputs):
    q, k, v = inputs
    with pytest.raises(Mismatch):
        check(without_subtracting_the_maximum, attend, 40 * q, k, v, reduction=200)


def test_fp16_arithmetic_does_not_pass_for_fp32():
    with pytest.raises(Mismatch):
        check(lambda *x: attend(*(t.half() for t in x)).float(), attend, *torch.randn(3, 200, 32))


def test_a_changed_input_fails(inputs):
    def clobbering(q, k, v):
        out = attend(q, k, v)
        k.zero_()
        return out

    with pytest.raises(Mismatch, match="changed input 1"):
        check(clobbering, attend, *inputs)


def test_a_sequential_fp32_sum_passes():
    def one_by_one(x):
        return torch.from_numpy(x.numpy().cumsum(-1)[:, -1])

    check(one_by_one, lambda x: x.sum(-1), torch.randn(256, 8192), reduction=8192)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_outputs_are_poisoned_under_a_check(dtype, device):
    with poisoned_outputs():
        assert new_output((3, 5), torch.zeros(1, dtype=dtype, device=device)).isnan().all()
