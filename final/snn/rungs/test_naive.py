import pytest
import torch
import torch.nn.functional as F

from final.snn.rungs import naive
from final.snn.samples import assert_same, clear_cases, random_weights
from utils import emulator
from utils.checking import check
from utils.operators.tensors import new_output, poisoned_outputs
from utils.testing.full_size import check_full_size, check_threads_for

THOUSANDS, SIDE = 9001, 95  # channels, and the side of as many outputs in one


def check_convolve(device, inputs, outputs, side):
    def convolve(x, weight, bias):
        current = new_output([outputs, side - 4, side - 4], x)
        naive.convolve(x, (weight, bias), current, inputs, outputs, side)
        return current

    shapes = [(inputs, side, side), (outputs, inputs, 5, 5), (outputs,)]
    tensors = [torch.randn(shape).to(device) for shape in shapes]
    check(convolve, F.conv2d, *tensors, reduction=25 * inputs)


def check_linear(device, inputs, outputs):
    def linear(x, weight, bias):
        current = new_output([outputs], x)
        naive.linear(x, (weight, bias), current, inputs, outputs)
        return current

    shapes = [(inputs,), (outputs, inputs), (outputs,)]
    check(linear, F.linear, *(torch.randn(shape).to(device) for shape in shapes), reduction=inputs)


def check_pool(device, channels, side):
    def pool(spikes):
        pooled = new_output([channels, side, side], spikes)
        naive.pool(spikes, pooled, channels, side)
        return pooled

    spikes = (torch.rand(channels, 2 * side, 2 * side) < 0.2).float().to(device)
    check(pool, lambda x: F.max_pool2d(x, 2), spikes)


def check_fire(device, neurons):
    cases = [  # four steps' currents, and their spikes
        ([0.5, 0.5, 0.5, 0.5], [0, 1, 0, 1]),
        ([0.5, 0.5 - 2**-12, 0.0, 0.0], [0, 0, 0, 0]),
        ([1.75, 0.5, 0.25, 0.25], [1, 0, 0, 1]),
        ([-1.0, 1.5, 0.5, 1.0], [0, 0, 1, 1]),
    ]
    picks = torch.randint(len(cases), (neurons,))
    currents, expected = torch.tensor(cases)[picks].permute(1, 2, 0).contiguous()
    potential = torch.zeros(len(picks), device=device)
    for step in range(4):
        with poisoned_outputs():
            spikes = new_output(potential.shape, potential)
        naive.fire(currents[step].to(device), potential, spikes, len(picks))
        assert_same(f"the spikes of step {step}", spikes, expected[step])


def check_largest(launcher, output, *arguments):
    launches = check_full_size(launcher, *arguments, writes=[output], may_be_narrow=True)
    check_threads_for(output.numel(), "outputs", launches)


def largest_convolve():
    shapes = [2, SIDE + 4, SIDE + 4], [THOUSANDS, 2, 5, 5], [THOUSANDS], [THOUSANDS, SIDE, SIDE]
    x, weight, bias, current = map(emulator.lazy_tensor, shapes)
    check_largest(naive.convolve, current, x, (weight, bias), current, 2, THOUSANDS, SIDE + 4)


def largest_fire():
    current, potential, spikes = (emulator.lazy_tensor([THOUSANDS]) for _ in range(3))
    check_largest(naive.fire, spikes, current, potential, spikes, THOUSANDS)


def largest_pool():
    spikes, pooled = (emulator.lazy_tensor([THOUSANDS, side, side]) for side in (2 * SIDE, SIDE))
    check_largest(naive.pool, pooled, spikes, pooled, THOUSANDS, SIDE)


def largest_linear():
    weight = emulator.lazy_tensor([THOUSANDS, THOUSANDS])
    x, bias, current = (emulator.lazy_tensor([THOUSANDS]) for _ in range(3))
    check_largest(naive.linear, current, x, (weight, bias), current, THOUSANDS, THOUSANDS)


@pytest.mark.exercise("snn_naive")
@pytest.mark.parametrize(
    ("inputs", "outputs", "side"),
    [(1, 6, 28), (6, 16, 12), (2, 3, 7), (1030, 2, 8), (1, 1030, 5), (1, 1, 37)],
)
def test_convolve(device, inputs, outputs, side):
    check_convolve(device, inputs, outputs, side)


@pytest.mark.exercise("snn_naive")
@pytest.mark.parametrize(("inputs", "outputs"), [(256, 120), (84, 10), (7, 1100), (1100, 33)])
def test_linear(device, inputs, outputs):
    check_linear(device, inputs, outputs)


@pytest.mark.exercise("snn_naive")
@pytest.mark.parametrize(("channels", "side"), [(6, 12), (16, 4), (3, 5), (1030, 1), (1, 33)])
def test_pool(device, channels, side):
    check_pool(device, channels, side)


@pytest.mark.exercise("snn_naive")
def test_fire_reaches_the_threshold_and_resets_to_zero(device):
    check_fire(device, neurons=1100)


@pytest.mark.emulator
@pytest.mark.exercise("snn_naive")
@pytest.mark.parametrize(
    ("check_layer", "sizes", "outputs", "launch_the_largest"),
    [
        pytest.param(check_convolve, (1, 6, 28), 6 * 24 * 24, largest_convolve, id="convolve"),
        # check_fire launches four steps.
        pytest.param(check_fire, (6 * 24 * 24,), 4 * 6 * 24 * 24, largest_fire, id="fire"),
        pytest.param(check_pool, (6, 12), 6 * 12 * 12, largest_pool, id="pool"),
        pytest.param(check_linear, (256, 120), 120, largest_linear, id="linear"),
    ],
)
def test_full_size(device, check_layer, sizes, outputs, launch_the_largest):
    """The network's largest layer is small enough to compute. The task's is sampled."""
    with emulator.listing_launches() as launches:
        check_layer(device, *sizes)
    check_threads_for(outputs, "outputs", launches)
    launch_the_largest()


@pytest.mark.exercise("snn_naive")
def test_the_whole_network(device):
    weights = random_weights()
    pixels, expected = clear_cases(weights, 5, timesteps=3)
    with poisoned_outputs():
        classes = naive.Naive(weights, 3, device)(pixels.to(device))
    assert_same("classes", classes, expected["logits"].argmax(dim=1))
