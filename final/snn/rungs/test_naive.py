import pytest
import torch
import torch.nn.functional as F

from final.snn.rungs import naive
from final.snn.samples import assert_same, clear_cases, random_weights
from utils.checking import check
from utils.operators.tensors import new_output, poisoned_outputs


@pytest.mark.exercise("snn_naive")
@pytest.mark.parametrize(("inputs", "outputs", "side"), [(1, 6, 28), (6, 16, 12), (2, 3, 7)])
def test_convolve(device, inputs, outputs, side):
    def convolve(x, weight, bias):
        current = new_output([outputs, side - 4, side - 4], x)
        naive.convolve(x, (weight, bias), current, inputs, outputs, side)
        return current

    shapes = [(inputs, side, side), (outputs, inputs, 5, 5), (outputs,)]
    tensors = [torch.randn(shape).to(device) for shape in shapes]
    check(convolve, F.conv2d, *tensors, reduction=25 * inputs)


@pytest.mark.exercise("snn_naive")
@pytest.mark.parametrize(("inputs", "outputs"), [(256, 120), (84, 10), (7, 1100)])
def test_linear(device, inputs, outputs):
    def linear(x, weight, bias):
        current = new_output([outputs], x)
        naive.linear(x, (weight, bias), current, inputs, outputs)
        return current

    shapes = [(inputs,), (outputs, inputs), (outputs,)]
    check(linear, F.linear, *(torch.randn(shape).to(device) for shape in shapes), reduction=inputs)


@pytest.mark.exercise("snn_naive")
@pytest.mark.parametrize(("channels", "side"), [(6, 12), (16, 4), (3, 5)])
def test_pool(device, channels, side):
    def pool(spikes):
        pooled = new_output([channels, side, side], spikes)
        naive.pool(spikes, pooled, channels, side)
        return pooled

    spikes = (torch.rand(channels, 2 * side, 2 * side) < 0.2).float().to(device)
    check(pool, lambda x: F.max_pool2d(x, 2), spikes)


@pytest.mark.exercise("snn_naive")
def test_fire_reaches_the_threshold_and_resets_to_zero(device):
    cases = [  # four steps' currents, and their spikes
        ([0.5, 0.5, 0.5, 0.5], [0, 1, 0, 1]),
        ([0.5, 0.5 - 2**-12, 0.0, 0.0], [0, 0, 0, 0]),
        ([1.75, 0.5, 0.25, 0.25], [1, 0, 0, 1]),
        ([-1.0, 1.5, 0.5, 1.0], [0, 0, 1, 1]),
    ]
    picks = torch.randint(len(cases), (1100,))
    currents, expected = torch.tensor(cases)[picks].permute(1, 2, 0).contiguous()
    potential = torch.zeros(len(picks), device=device)
    for step in range(4):
        with poisoned_outputs():
            spikes = new_output(potential.shape, potential)
        naive.fire(currents[step].to(device), potential, spikes, len(picks))
        assert_same(f"the spikes of step {step}", spikes, expected[step])


@pytest.mark.exercise("snn_naive")
def test_the_whole_network(device):
    weights = random_weights()
    pixels, expected = clear_cases(weights, 5, timesteps=3)
    with poisoned_outputs():
        classes = naive.Naive(weights, 3, device)(pixels.to(device))
    assert_same("classes", classes, expected["logits"].argmax(dim=1))
