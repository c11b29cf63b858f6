"""A whole batch at once, five kernels a step: each layer is fused with its neurons and pooling."""

from collections.abc import Callable
from pathlib import Path

import torch

from final.snn.rungs.layout import as_parts, layer_of, outputs_last, pad_inputs, place
from final.snn.rungs.resident import Resident
from final.snn.weights import Weights
from utils.build.launcher import Launcher
from utils.operators.tensors import new_output

HERE = Path(__file__).parent

conv1 = Launcher(HERE / "fused_conv1.cu")
conv2 = Launcher(HERE / "ping_pong_conv2.cu")
neurons = Launcher(HERE / "wmma_neurons.cu")
readout = Launcher(HERE / "vector_readout.cu")
choose_classes = Launcher(HERE / "vector_readout.cu", "choose_classes")
LAUNCHERS = (conv1, conv2, neurons, readout, choose_classes)

FEATURES, FC1_NEURONS, FC2_NEURONS = 256, 128, 96  # padded to whole tiles
# For one image: each spiking layer's potentials (v), then the logits; each one's spikes (s).
STATE_SIZES = (6 * 24 * 24, 16 * 8 * 8, FC1_NEURONS, FC2_NEURONS, 10)
SPIKE_SIZES = (6 * 12 * 12, FEATURES, FC1_NEURONS, FC2_NEURONS)


class Fused(Resident):
    def __init__(self, weights: Weights, timesteps: int, device: torch.device) -> None:
        super().__init__(timesteps, device)
        self.conv1 = place(layer_of(weights, "conv1"), device)
        self.conv2 = place(outputs_last(layer_of(weights, "conv2")), device)
        self.fc1 = place(as_parts(layer_of(weights, "fc1")), device)
        self.fc2 = place(as_parts(pad_inputs(layer_of(weights, "fc2"))), device)
        self.fc3 = place(pad_inputs(layer_of(weights, "fc3")), device)

    def classify_batch(self, pixels: torch.Tensor) -> torch.Tensor:
        layers, logits = self.at_rest(pixels)
        for _ in range(self.timesteps):
            for step in layers.values():
                step()
        classes = new_output([len(pixels)], pixels, torch.int64)
        choose_classes(logits, classes, len(pixels))
        return classes

    def at_rest(self, pixels: torch.Tensor) -> tuple[dict[str, Callable[[], None]], torch.Tensor]:
        """Fresh potentials: for each layer a call that takes one step, and the logits they sum."""
        n = len(pixels)
        *v, logits = (pixels.new_zeros(n, size, dtype=torch.float32) for size in STATE_SIZES)
        s = [new_output([n, size], pixels, torch.float16) for size in SPIKE_SIZES]
        layers = {
            "conv1": lambda: conv1(pixels, self.conv1, v[0], s[0], n),
            "conv2": lambda: conv2(s[0], self.conv2, v[1], s[1], n),
            "fc1": lambda: neurons(s[1], self.fc1, v[2], s[2], n, FEATURES, FC1_NEURONS),
            "fc2": lambda: neurons(s[2], self.fc2, v[3], s[3], n, FC1_NEURONS, FC2_NEURONS),
            "fc3": lambda: readout(s[3], self.fc3, logits, n),
        }
        return layers, logits
