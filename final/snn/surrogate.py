"""The network as it is trained: the same spikes forwards, and a gradient where a step has none."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from final.snn.reference import SPIKING_LAYERS, THRESHOLD, normalize


def spike(potentials: torch.Tensor) -> torch.Tensor:
    """A step at the threshold, whose gradient is that of an arctangent rising from 0 to 1."""
    smooth = torch.atan(math.pi * (potentials - THRESHOLD)) / math.pi
    return (potentials >= THRESHOLD) + (smooth - smooth.detach())


def integrate(currents: torch.Tensor) -> torch.Tensor:
    """The potentials at each step, before any reset. No gradient passes through the decision."""
    first, *later = currents
    potentials = [first]
    for current in later:
        kept = potentials[-1] * (potentials[-1] < THRESHOLD)
        potentials.append(kept + current)
    return torch.stack(potentials)


class TrainableNet(nn.Module):
    """Batch normalisation keeps each layer's currents near the threshold, where gradients flow.

    It is the same affine map at every step, so `folded_weights` can merge it into the layer.
    """

    def __init__(self, timesteps: int) -> None:
        super().__init__()
        self.timesteps = timesteps
        self.conv1 = nn.Sequential(nn.Conv2d(1, 6, 5, bias=False), nn.BatchNorm2d(6))
        self.conv2 = nn.Sequential(nn.Conv2d(6, 16, 5, bias=False), nn.BatchNorm2d(16))
        self.fc1 = nn.Sequential(nn.Linear(256, 120, bias=False), nn.BatchNorm1d(120))
        self.fc2 = nn.Sequential(nn.Linear(120, 84, bias=False), nn.BatchNorm1d(84))
        self.fc3 = nn.Linear(84, 10)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """The logits, summed over the steps. Inside, steps and images share the first dimension."""

        def potentials(currents: torch.Tensor) -> torch.Tensor:
            return integrate(currents.unflatten(0, (self.timesteps, -1))).flatten(0, 1)

        current = self.conv1(normalize(pixels, self.fc3.weight.dtype))
        # A window holds a spike just when its highest potential fires. Pooling the potentials
        # sends the gradient to that neuron, and not to the first of four equal zeros.
        x = spike(F.max_pool2d(potentials(current.repeat(self.timesteps, 1, 1, 1)), 2))
        x = spike(F.max_pool2d(potentials(self.conv2(x)), 2))
        x = spike(potentials(self.fc1(x.flatten(1))))
        x = spike(potentials(self.fc2(x)))
        return self.fc3(x).unflatten(0, (self.timesteps, -1)).sum(dim=0)

    @torch.no_grad()
    def folded_weights(self) -> dict[str, torch.Tensor]:
        """The weights of the plain network that gives this one's answers in `eval()` mode."""
        weights = {"fc3.weight": self.fc3.weight.clone(), "fc3.bias": self.fc3.bias.clone()}
        for name in SPIKING_LAYERS:
            layer, norm = getattr(self, name)
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            weights[f"{name}.weight"] = (layer.weight.transpose(0, -1) * gain).transpose(0, -1)
            weights[f"{name}.bias"] = norm.bias - gain * norm.running_mean
        return weights
