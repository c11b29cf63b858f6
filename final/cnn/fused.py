"""The network as four kernels of our own."""

from functools import partial
from pathlib import Path

import torch

from final.cnn.network import Weights
from utils.build.launcher import Launcher
from utils.operators.tensors import dense, new_output

HERE = Path(__file__).parent

CONV1 = Launcher(HERE / "conv_activate_pool.cu", "conv1")
CONV2 = Launcher(HERE / "conv_activate_pool.cu", "conv2")
FC1 = Launcher(HERE / "classifier.cu", "hidden_layer")
FC2 = Launcher(HERE / "classifier.cu", "output_layer")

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
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        self._launch = partial(launcher, weight, bias)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        batch = x.shape[0]
        y = new_output((batch, *self._shape), x)
        if batch > 0:
            self._launch(dense(x), y, batch)
        return y


class FusedNetwork:
    def __init__(self, weights: Weights) -> None:
        self._layers = [FusedLayer(name, weights) for name in STAGES]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        for layer in self._layers:
            x = layer(x)
        return x
