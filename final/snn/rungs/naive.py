"""One image at a time, twelve kernels a step. The loop is in naive.cu."""

from pathlib import Path

import torch

from final.snn.rungs.layout import layer_of, place
from final.snn.rungs.resident import Resident
from final.snn.weights import LAYERS, Weights
from utils.build.launcher import Launcher
from utils.operators.tensors import new_output

SOURCE = Path(__file__).with_suffix(".cu")
WORKSPACE_FLOATS = 1 << 14

convolve = Launcher(SOURCE, "convolve")
fire = Launcher(SOURCE, "fire")
pool = Launcher(SOURCE, "pool")
linear = Launcher(SOURCE, "linear")
classify = Launcher(SOURCE, "classify")


class Naive(Resident):
    def __init__(self, weights: Weights, timesteps: int, device: torch.device) -> None:
        super().__init__(timesteps, device)
        self.layers = [place(layer_of(weights, name), device) for name in LAYERS]

    def classify_batch(self, pixels: torch.Tensor) -> torch.Tensor:
        workspace = new_output([WORKSPACE_FLOATS], pixels, torch.float32)
        classes = new_output([len(pixels)], pixels, torch.int64)
        classify(pixels, *self.layers, workspace, classes, len(pixels), self.timesteps)
        return classes
