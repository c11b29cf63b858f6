"""Each usual mistake leaves a pattern, which a failure should name."""

import pytest
import torch

from utils.checking import Mismatch, compare
from utils.operators.tensors import new_output


def unwritten_from(row, right):
    result = new_output(right.shape, right)
    result[:, :row] = right[:, :row]
    return result


MISTAKES = {
    "has written nothing": lambda right: unwritten_from(0, right),
    "were never written": lambda right: unwritten_from(16, right),
    "axis 1, only indices 16 to 18 are wrong: the last tile": lambda r: unwritten_from(16, r),
    "the work stops early": lambda right: unwritten_from(8, right),
    "subtract the maximum first": lambda right: (200 * right).exp() / (200 * right).exp(),
    "are all zero": torch.zeros_like,
    "is 0.5 times what it should be": lambda right: right / 2,
    "is transposed": lambda right: right.mT,
    "off by a factor of its own": lambda right: right * (1 + torch.rand(3, 19, 1).to(right.dtype)),
    "the offset to the others is off": lambda right: right[:1].expand_as(right),
}


def message_for(mistake, dtype=torch.float32):
    right = torch.randn(3, 19, 19).to(dtype)
    with pytest.raises(Mismatch) as raised:
        compare(mistake(right), right.double(), right)
    return str(raised.value)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("cause", MISTAKES)
def test_a_pattern_is_named(cause, dtype):
    assert cause in message_for(MISTAKES[cause], dtype)


def test_a_result_that_only_lane_0_has_is_named():
    right = torch.rand(3, 70)
    result = right + 1
    result[:, ::32] = right[:, ::32]
    with pytest.raises(Mismatch, match="lane 0 alone"):
        compare(result, right.double(), right)


def test_one_stray_element_is_located_and_no_cause_is_made_up():
    def stray(right):
        result = right.clone()
        result[2, 5, 7] = 99
        return result

    first, second = message_for(stray).splitlines()
    assert first == "1 of 1083 elements are wrong, in shape [3, 19, 19]."
    assert second.startswith("The worst is at [2, 5, 7]: got 99, expected ")


def test_a_sum_with_no_starting_value_is_named():
    assert "no starting value" in message_for(lambda right: right - 1.7e38)


def test_small_noise_is_no_wrong_scale():
    assert "Likely cause" not in message_for(lambda right: 1e-3 * torch.randn_like(right))
