"""The two launches that stay outside the graph."""

import pytest
import torch

from final.transformer.embedding import embed
from phase5_complete import linear, mlp
from utils.build.relaunch import Relaunch


def halves(device, *shape):
    return torch.randn(shape).to(device, torch.float16)


@pytest.mark.parametrize("with_bias", [True, False])
@pytest.mark.parametrize("features, direct", [(24, True), (21, False)])  # 21 needs padded copies
def test_a_relaunch_equals_a_call(device, features, direct, with_bias):
    weight, bias = halves(device, features, 32), halves(device, features) if with_bias else None
    relaunch = Relaunch(linear, halves(device, 2, 5, 32), weight, bias)
    assert relaunch.is_direct == direct
    weight.mul_(2)
    inputs = [halves(device, 2, 5, 32), halves(device, 2, 32, 5).mT]
    results = [relaunch(x) for x in inputs]
    for x, result in zip(inputs, results, strict=True):
        assert torch.equal(result, linear(x, weight, bias))
    assert relaunch(inputs[1], out=results[0]) is results[0]
    assert torch.equal(*results)


@pytest.mark.parametrize("dtype, direct", [(torch.int64, True), (torch.int32, False)])
def test_new_ids_reach_the_embedding(device, dtype, direct):
    tables = halves(device, 50, 16), halves(device, 8, 16)
    old, new = torch.randint(50, (2, 3, 5)).to(device, dtype)
    relaunch = Relaunch(embed, old, *tables)
    assert relaunch.is_direct == direct
    assert torch.equal(relaunch(new), embed(new, *tables))


def test_two_launches_or_one_tensor_in_two_roles_are_called_again(device):
    x, new, weight = (halves(device, 16, 16) for _ in range(3))
    for operator, constants in ((mlp, (weight, None, weight, None)), (linear, (x,))):
        relaunch = Relaunch(operator, x, *constants)
        assert not relaunch.is_direct
        assert torch.equal(relaunch(new), operator(new, *constants))
