"""The network as four kernels of our own."""

from pathlib import Path

import torch

from final.cnn.network import Weights
from utils.build.launcher import Extension

EXTENSION = Extension(Path(__file__).with_name("binding.cpp"))

CONV1 = EXTENSION.launcher("conv_activate_pool.cu", "conv1")
CONV2 = EXTENSION.launcher("conv_activate_pool.cu", "conv2")
FC1 = EXTENSION.launcher("classifier.cu", "hidden_layer")
FC2 = EXTENSION.launcher("classifier.cu", "output_layer")

# Each layer's kernel, and the shape of what it makes of one image.
STAGES = {
    "conv1": (CONV1, (16, 14, 14)),
    "conv2": (CONV2, (32, 7, 7)),
    "fc1": (FC1, (128,)),
    "fc2": (FC2, (10,)),
}


class FusedLayer:
    def __init__(self, name: str, weights: Weights) -> None:
        launcher, self._shape = STAGES[name]
        self._weight, self._bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        self._native = launcher.operator("layer", self._weight.device)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return self._native(self._weight, self._bias, x, self._shape)


class FusedNetwork:
    def __init__(self, weights: Weights) -> None:
        self._layers = [FusedLayer(name, weights) for name in STAGES]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        for layer in self._layers:
            x = layer(x)
        return x
