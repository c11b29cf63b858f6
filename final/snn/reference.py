"""The spiking network in plain PyTorch. In FP64 it is what every rung is compared with."""

import torch
import torch.nn.functional as F

from final.snn.weights import Weights

THRESHOLD = 1.0
SPIKING_LAYERS = ("conv1", "conv2", "fc1", "fc2")


def normalize(pixels: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """uint8 [N, 28, 28] as the input current [N, 1, 28, 28], from -1 to 1."""
    return ((pixels.to(dtype) / 255 - 0.5) / 0.5).unsqueeze(1)


def integrate_and_fire(currents: torch.Tensor) -> torch.Tensor:
    """The spikes, 0 or 1, of neurons that start at rest and get `currents[t]` at step t."""
    potential = torch.zeros_like(currents[0])
    spikes = []
    for current in currents:
        potential = potential + current
        fired = potential >= THRESHOLD
        potential = potential.masked_fill(fired, 0.0)
        spikes.append(fired.to(currents.dtype))
    return torch.stack(spikes)


def run(weights: Weights, pixels: torch.Tensor, timesteps: int) -> dict[str, torch.Tensor]:
    """Each spiking layer's spikes before pooling, [T, N, ...], and the "logits", [N, 10].

    No layer feeds an earlier one, so each can take all its steps before the next begins.
    """

    def layer(name: str, x: torch.Tensor) -> torch.Tensor:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        if name.startswith("fc"):
            return F.linear(x.flatten(2), weight, bias)
        return F.conv2d(x.flatten(0, 1), weight, bias).unflatten(0, x.shape[:2])

    def pool(spikes: torch.Tensor) -> torch.Tensor:
        return F.max_pool2d(spikes.flatten(0, 1), 2).unflatten(0, spikes.shape[:2])

    image = normalize(pixels, weights["conv1.weight"].dtype)
    conv1 = integrate_and_fire(layer("conv1", image[None]).expand(timesteps, -1, -1, -1, -1))
    conv2 = integrate_and_fire(layer("conv2", pool(conv1)))
    fc1 = integrate_and_fire(layer("fc1", pool(conv2)))
    fc2 = integrate_and_fire(layer("fc2", fc1))
    logits = layer("fc3", fc2).sum(dim=0)
    return {"conv1": conv1, "conv2": conv2, "fc1": fc1, "fc2": fc2, "logits": logits}


def classify(weights: Weights, pixels: torch.Tensor, timesteps: int) -> torch.Tensor:
    """The class of each image. Among equal logits the first wins."""
    return run(weights, pixels, timesteps)["logits"].argmax(dim=1)
