"""A whole batch at once, five kernels a step: each layer is fused with its neurons and pooling."""

from pathlib import Path

import torch

from final.snn.rungs.layout import as_parts, layer_of, outputs_last, pad_inputs, place
from final.snn.rungs.resident import Resident
from final.snn.weights import Weights
from utils.build.launcher import Launcher
from utils.tensors import new_output

HERE = Path(__file__).parent

conv1 = Launcher(HERE / "fused_conv1.cu")
conv2 = Launcher(HERE / "ping_pong_conv2.cu")
neurons = Launcher(HERE / "wmma_neurons.cu")
readout = Launcher(HERE / "vector_readout.cu")
choose_classes = Launcher(HERE / "vector_readout.cu", "choose_classes")
LAUNCHERS = (conv1, conv2, neurons, readout, choose_classes)

FEATURES, FC1_NEURONS, FC2_NEURONS = 256, 128, 96  # padded to whole tiles
# For one image: each spiking layer's potentials and then the logits; each one's pooled spikes.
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
        images = len(pixels)
        *potentials, logits = (
            torch.zeros(images, size, dtype=torch.float32, device=pixels.device)
            for size in STATE_SIZES
        )
        spikes = [new_output([images, size], pixels, torch.float16) for size in SPIKE_SIZES]
        for _ in range(self.timesteps):
            conv1(pixels, self.conv1, potentials[0], spikes[0], images)
            conv2(spikes[0], self.conv2, potentials[1], spikes[1], images)
            neurons(spikes[1], self.fc1, potentials[2], spikes[2], images, FEATURES, FC1_NEURONS)
            neurons(spikes[2], self.fc2, potentials[3], spikes[3], images, FC1_NEURONS, FC2_NEURONS)
            readout(spikes[3], self.fc3, logits, images)
        classes = new_output([images], pixels, torch.int64)
        choose_classes(logits, classes, images)
        return classes
