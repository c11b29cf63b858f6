"""Spikes as bits and potentials in registers: two kernels, however many steps.

Pinned images are not copied at all. The first kernel reads them across the bus and the second
writes the classes back, so the upload overlaps the arithmetic block by block.
"""

from pathlib import Path

import torch

from final.snn.rungs.layout import as_fragments, as_window_rows, layer_of, outputs_last, place
from final.snn.rungs.resident import Resident
from final.snn.weights import Weights
from utils.build.launcher import Launcher
from utils.tensors import new_output

HERE = Path(__file__).parent
FEATURES = 256

convolutions = Launcher(HERE / "bitwise_convolutions.cu")
classifier = Launcher(HERE / "bitwise_classifier.cu")
LAUNCHERS = (convolutions, classifier)


class Bitwise(Resident):
    batch_size = 1 << 16

    def __init__(self, weights: Weights, timesteps: int, device: torch.device) -> None:
        super().__init__(timesteps, device)
        self.conv1 = place(layer_of(weights, "conv1"), device)
        self.conv2 = place(as_fragments(as_window_rows(layer_of(weights, "conv2"))), device)
        self.fc1 = place(as_fragments(layer_of(weights, "fc1")), device)
        self.fc2 = place(as_fragments(layer_of(weights, "fc2")), device)
        self.fc3 = place(outputs_last(layer_of(weights, "fc3")), device)

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        if pixels.device == self.device or not pixels.is_pinned():
            return super().__call__(pixels)
        # Each microsecond before the first launch is one in which the bus stands idle.
        images = len(pixels)
        features = self.find_features(pixels[: self.batch_size])
        classes = torch.empty(images, dtype=torch.int64, pin_memory=True)
        self.choose_classes(features, classes)
        for first in range(self.batch_size, images, self.batch_size):
            features = self.find_features(pixels[first : first + self.batch_size])
            self.choose_classes(features, classes[first:])
        torch.cuda.current_stream(self.device).synchronize()
        return classes

    def classify_batch(self, pixels: torch.Tensor) -> torch.Tensor:
        classes = new_output([len(pixels)], pixels, torch.int64)
        self.choose_classes(self.find_features(pixels), classes)
        return classes

    def find_features(self, pixels: torch.Tensor) -> torch.Tensor:
        """conv2's pooled spike trains, int32 [N, 256]."""
        images = len(pixels)
        features = new_output([images, FEATURES], self.conv1[0], torch.int32)
        convolutions(pixels, self.conv1, self.conv2, features, images, self.timesteps)
        return features

    def choose_classes(self, features: torch.Tensor, classes: torch.Tensor) -> None:
        classifier(features, self.fc1, self.fc2, self.fc3, classes, len(features), self.timesteps)
