"""The network as four kernels of our own."""

from pathlib import Path

import torch

from final.cnn.network import Weights
from utils.build.launcher import Launcher
from utils.tensors import dense, new_output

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


def run_layer(layer: str, weights: Weights, x: torch.Tensor) -> torch.Tensor:
    launcher, shape = STAGES[layer]
    y = new_output((len(x), *shape), x)
    if len(x) > 0:
        launcher(dense(x), weights[f"{layer}.weight"], weights[f"{layer}.bias"], y, len(x))
    return y


def probabilities(weights: Weights, x: torch.Tensor) -> torch.Tensor:
    for layer in STAGES:
        x = run_layer(layer, weights, x)
    return x
