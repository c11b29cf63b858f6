import pytest
import torch
from torch import nn

from final.snn import reference
from final.snn.samples import random_pixels, random_weights, widen


def test_a_current_of_a_half_fires_at_every_second_step():
    assert reference.integrate_and_fire(torch.full((4,), 0.5)).tolist() == [0, 1, 0, 1]


def test_a_spike_resets_to_zero():
    assert reference.integrate_and_fire(torch.tensor([1.75, 0.5, 0.5])).tolist() == [1, 0, 1]


@pytest.mark.parametrize("timesteps", [1, 4, 8])
def test_spikingjelly_fires_the_same_spikes(timesteps):
    neuron = pytest.importorskip(
        "spikingjelly.activation_based.neuron", reason="needs spikingjelly, a development tool"
    )
    layers = nn.ModuleDict(
        {
            "conv1": nn.Conv2d(1, 6, 5),
            "conv2": nn.Conv2d(6, 16, 5),
            "fc1": nn.Linear(256, 120),
            "fc2": nn.Linear(120, 84),
            "fc3": nn.Linear(84, 10),
        }
    ).double()
    weights, pixels = widen(random_weights()), random_pixels(16)
    # One channel's current is exactly a half, so the threshold itself is met.
    weights["conv1.weight"][0], weights["conv1.bias"][0] = 0.0, 0.5
    layers.load_state_dict(weights)
    neurons = {name: neuron.IFNode() for name in reference.SPIKING_LAYERS}
    ours = reference.run(weights, pixels, timesteps)

    logits = 0
    with torch.no_grad():
        for step in range(timesteps):
            x = (pixels[:, None].double() / 255 - 0.5) / 0.5
            for name, node in neurons.items():
                x = node(layers[name](x if name.startswith("conv") else x.flatten(1)))
                assert x.any() and torch.equal(x, ours[name][step]), f"{name}, step {step}"
                x = nn.functional.max_pool2d(x, 2) if name.startswith("conv") else x
            logits += layers["fc3"](x)
    torch.testing.assert_close(ours["logits"], logits)
