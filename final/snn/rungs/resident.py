"""The plain way to feed a GPU: upload a batch, compute, download, and only then begin the next."""

import abc
from collections.abc import Callable

import torch

# Takes dense uint8 [N, 28, 28], N > 0, on the host or on the model's device.
# Returns int64 [N] in the same place.
Classifier = Callable[[torch.Tensor], torch.Tensor]


class Resident(abc.ABC):
    """A `Classifier` made from one that wants its images on the device."""

    batch_size = 1 << 14  # bounds the device memory that a call needs

    def __init__(self, timesteps: int, device: torch.device) -> None:
        self.timesteps, self.device = timesteps, device

    @abc.abstractmethod
    def classify_batch(self, pixels: torch.Tensor) -> torch.Tensor:
        """The classes of at most `batch_size` images that are on the device."""

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        classes = torch.empty(len(pixels), dtype=torch.int64, device=pixels.device)
        for first in range(0, len(pixels), self.batch_size):
            batch = slice(first, first + self.batch_size)
            classes[batch] = self.classify_batch(pixels[batch].to(self.device, non_blocking=True))
        return classes
