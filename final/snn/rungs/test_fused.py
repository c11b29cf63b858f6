"""Each fused kernel alone, for one time step from random potentials."""

import math

import pytest
import torch
import torch.nn.functional as F

from final.snn import reference
from final.snn.rungs import fused
from final.snn.rungs.layout import as_parts, layer_of, outputs_last, pad_inputs, place
from final.snn.samples import MARGIN, assert_same, random_pixels, random_weights
from final.snn.weights import LAYERS
from utils import emulator
from utils.checking import check
from utils.operators.tensors import new_output, poisoned_outputs
from utils.testing.full_size import check_full_size, check_threads_for


def random_spikes(*shape):
    return (torch.rand(shape) < 0.3).half()


class Conv1:
    name, pooled = "conv1", True

    def draw(self, images):
        return random_pixels(images)

    def currents(self, x, weight, bias):
        return F.conv2d(reference.normalize(x, torch.float64), weight, bias)

    def launch(self, x, layer, potentials, spikes):
        fused.conv1(x, place(layer, x.device), potentials, spikes, len(x))


class Conv2:
    name, pooled = "conv2", True

    def draw(self, images):
        return random_spikes(images, 6, 12, 12)

    def currents(self, x, weight, bias):
        return F.conv2d(x.double(), weight, bias)

    def launch(self, x, layer, potentials, spikes):
        fused.conv2(x, place(outputs_last(layer), x.device), potentials, spikes, len(x))


class Linear:
    pooled = False

    def __init__(self, name, inputs):
        self.name, self.inputs = name, inputs

    def draw(self, images):
        return random_spikes(images, self.inputs)

    def currents(self, x, weight, bias):
        return F.pad(F.linear(x.double(), *pad_inputs((weight, bias))), (0, -len(bias) % 16))

    def launch(self, x, layer, potentials, spikes):
        parts = place(as_parts(pad_inputs(layer)), x.device)
        fused.neurons(x, parts, potentials, spikes, len(x), self.inputs, spikes.shape[1])


FC1, FC2 = Linear("fc1", 256), Linear("fc2", 128)


def check_step(kernel, device, images, on_threshold=False):
    weight, bias = layer_of(random_weights(), kernel.name)
    if on_threshold:
        weight, bias = torch.zeros_like(weight), torch.full_like(bias, 0.5)
    x = kernel.draw(images)
    currents = kernel.currents(x, weight.double(), bias.double())
    if on_threshold:
        before = torch.tensor([0.0, 0.5, 0.5 - 2**-12])[torch.randint(3, currents.shape)]
    else:
        before = torch.rand(currents.shape) - 0.5
        before -= 0.01 * ((before + currents - 1).abs() < 0.001)  # no close calls
    fired = before + currents >= 1
    expected = F.max_pool2d(fired.float(), 2) if kernel.pooled else fired

    potentials = before.to(device, copy=True)
    with poisoned_outputs():
        spikes = new_output(expected.shape, potentials, torch.float16)
    kernel.launch(x.to(device), (weight, bias), potentials, spikes)
    assert_same("spikes", spikes, expected)
    assert_same("potentials", potentials, (before + currents) * ~fired, within=MARGIN)


def graded(name, *cases):
    mark = pytest.mark.exercise(name)
    return [pytest.param(*case, marks=mark, id=f"{case[0].name}-{case[1]}") for case in cases]


@pytest.mark.parametrize(
    ("kernel", "images"),
    graded("snn_fused_conv", (Conv1(), 1), (Conv1(), 5))
    + graded("snn_ping_pong", (Conv2(), 1), (Conv2(), 11))
    + graded("snn_wmma", (FC1, 1), (FC1, 67), (FC2, 35), (FC2, 1030)),
)
def test_one_step(device, kernel, images):
    check_step(kernel, device, images)


@pytest.mark.parametrize(
    ("kernel", "images"),
    graded("snn_fused_conv", (Conv1(), 2))
    + graded("snn_ping_pong", (Conv2(), 2))
    + graded("snn_wmma", (FC1, 2)),
)
def test_exactly_the_threshold_fires_and_a_hair_less_does_not(device, kernel, images):
    check_step(kernel, device, images, on_threshold=True)


def count_step(kernel, device, images):
    with emulator.counting() as launches:
        check_step(kernel, device, images)
    assert len(launches) == 1, "The layer, its neurons and the pooling should be one kernel."
    return launches[0]


@pytest.mark.emulator
@pytest.mark.exercise("snn_fused_conv")
def test_conv1_takes_pixels_and_weights_from_shared_memory(device):
    counts = count_step(Conv1(), device, images=2)
    potential_bytes = 2 * 6 * 24 * 24 * 4
    assert counts.shared_bytes >= 6 * 25 * 4, "The weights should be in shared memory."
    assert counts.global_load_bytes <= 3 * potential_bytes, "Load each pixel and weight once."


@pytest.mark.emulator
@pytest.mark.exercise("snn_ping_pong")
def test_conv2_has_one_barrier_for_each_input_channel(device):
    counts = count_step(Conv2(), device, images=8)
    barriers = counts.barriers / math.prod(counts.grid)
    assert counts.shared_bytes >= 16 * 6 * 25 * 4, "The weights should be in shared memory."
    assert counts.global_load_bytes <= 8 * 32_000, "Load each spike and weight once for a block."
    assert barriers >= 5, "Stage the input one channel at a time."
    assert barriers <= 8, "With two buffers, a channel needs one barrier and not two."


@pytest.mark.emulator
@pytest.mark.exercise("snn_wmma")
def test_the_tensor_cores_do_the_products(device):
    counts = count_step(FC1, device, images=32)
    assert counts.tensor_core_flops >= 2 * (2 * 32 * 256 * 120), "Multiply both parts with WMMA."


def check_readout(device, images):
    def readout(spikes, weight, bias, before):
        logits = before.clone()
        fused.readout(spikes, (weight, bias), logits, images)
        return logits

    def expected(spikes, weight, bias, before):
        return before + F.linear(spikes.to(weight.dtype), weight, bias)

    others = [torch.randn(shape).to(device) for shape in [(10, 96), (10,), (images, 10)]]
    check(readout, expected, random_spikes(images, 96).to(device), *others, reduction=96)


@pytest.mark.exercise("snn_readout")
@pytest.mark.parametrize("images", [1, 131, 1030])
def test_readout_adds_to_the_logits(device, images):
    check_readout(device, images)


@pytest.mark.emulator
@pytest.mark.exercise("snn_readout")
def test_readout_loads_vectors(device):
    with emulator.counting() as launches:
        check_readout(device, images=64)
    # A block of ten threads fills only ten lanes of its warp.
    loads = sum(each.global_load_requests * min(32, math.prod(each.block)) for each in launches)
    width = emulator.total(launches)["global_load_bytes"] / max(loads, 1)
    assert width > 8, f"A thread's load moves {width:.1f} bytes on average, and could move 16."


@pytest.mark.emulator
@pytest.mark.exercise("snn_readout")
def test_every_logit_has_a_thread(device):
    with emulator.listing_launches() as launches:
        check_readout(device, images=500)
    check_threads_for(500 * 10, "logits", launches)


@pytest.mark.emulator
@pytest.mark.parametrize(
    "layer",
    [
        pytest.param(layer, marks=pytest.mark.exercise(exercise))
        for layer, exercise in [
            ("conv1", "snn_fused_conv"),
            ("conv2", "snn_ping_pong"),
            ("fc1", "snn_wmma"),
            ("fc2", "snn_wmma"),
            ("fc3", "snn_readout"),
        ]
    ],
)
def test_full_size(device, layer):
    """Through the launchers, since the model's zeroed potentials would take real memory."""
    model, images = fused.Fused(random_weights(), 1, device), fused.Fused.batch_size
    index = LAYERS.index(layer)
    pixels = emulator.lazy_tensor([images, 28, 28], torch.uint8)
    spikes = [emulator.lazy_tensor([images, size], torch.float16) for size in fused.SPIKE_SIZES]
    state = emulator.lazy_tensor([images, fused.STATE_SIZES[index]])
    x = [pixels, *spikes][index]
    sizes = (x.shape[1], state.shape[1]) if layer in ("fc1", "fc2") else ()
    launcher = (fused.conv1, fused.conv2, fused.neurons, fused.neurons, fused.readout)[index]
    arguments = (x, getattr(model, layer), state, *spikes[index : index + 1], images, *sizes)
    check_full_size(launcher, *arguments, writes=[state])
