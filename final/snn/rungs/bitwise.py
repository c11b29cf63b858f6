"""Spikes as bits and potentials in registers: two kernels, however many steps.

Pinned images are not copied at all. The first kernel reads them across the bus and the second
writes the classes back, so the upload overlaps the arithmetic block by block.
"""

from functools import partial
from pathlib import Path

import torch

from final.snn.rungs.layout import (
    as_fragments,
    as_patch_matrix,
    as_window_rows,
    layer_of,
    outputs_last,
    place,
)
from final.snn.rungs.resident import Resident
from final.snn.weights import LAYERS, Weights
from utils.build.launcher import Extension
from utils.operators.tensors import new_output

EXTENSION = Extension(Path(__file__).with_name("binding.cpp"))
FEATURES = 256

convolutions = EXTENSION.launcher("bitwise_convolutions.cu")
classifier = EXTENSION.launcher("bitwise_classifier.cu")
LAUNCHERS = (convolutions, classifier)


class Bitwise(Resident):
    batch_size = 1 << 16

    def __init__(self, weights: Weights, timesteps: int, device: torch.device) -> None:
        super().__init__(timesteps, device)
        conv1, conv2, fc1, fc2, fc3 = (layer_of(weights, name) for name in LAYERS)
        matrices = (as_patch_matrix(conv1), as_window_rows(conv2), fc1, fc2)
        conv1, conv2, fc1, fc2 = (place(as_fragments(layer), device) for layer in matrices)
        fc3 = place(outputs_last(fc3), device)
        self._convolutions = partial(
            convolutions.operator("find_features", device), *conv1, *conv2, timesteps
        )
        self._classifier = partial(
            classifier.operator("classify", device), *fc1, *fc2, *fc3, timesteps
        )
        self._features = torch.empty(0, FEATURES, dtype=torch.int32, device=device)

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        if self.device.type == "cpu" or not pixels.is_pinned():
            return super().__call__(pixels)
        # Each microsecond before the first launch is one in which the bus stands idle. So the
        # buffer between the kernels is kept, which is safe because a call ends by waiting.
        images = pixels.shape[0]
        count = min(images, self.batch_size)
        if self._features.shape[0] < count:
            self._features = self._features.new_empty(count, FEATURES)
        self._convolutions(pixels, self._features, count)
        classes = torch.empty(images, dtype=torch.int64, pin_memory=True)
        self._classifier(self._features, classes, count)
        for first in range(count, images, self.batch_size):
            count = min(images - first, self.batch_size)
            self._convolutions(pixels[first:], self._features, count)
            self._classifier(self._features, classes[first:], count)
        torch.cuda.current_stream(self.device).synchronize()
        return classes

    def classify_batch(self, pixels: torch.Tensor) -> torch.Tensor:
        classes = new_output([len(pixels)], pixels, torch.int64)
        self.choose_classes(self.find_features(pixels), classes)
        return classes

    def find_features(self, pixels: torch.Tensor) -> torch.Tensor:
        """conv2's pooled spike trains, int32 [N, 256]."""
        images = pixels.shape[0]
        features = new_output((images, FEATURES), self._features)
        self._convolutions(pixels, features, images)
        return features

    def choose_classes(self, features: torch.Tensor, classes: torch.Tensor) -> None:
        self._classifier(features, classes, features.shape[0])
