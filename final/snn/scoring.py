"""Scores a model on IDX files of any length, holding one batch of them at a time."""

import time
from dataclasses import dataclass

import torch

from final.snn.model import SpikingNet
from utils.data import DataError, LabelledImages

BATCH_IMAGES = 1 << 15
MOST_EMULATED_IMAGES = 100  # unless a limit asks for more


@dataclass(frozen=True)
class Score:
    images: int
    correct: int
    seconds: float  # inside `predict`

    @property
    def accuracy(self) -> float:
        return self.correct / self.images


def score(model: SpikingNet, data: LabelledImages, limit: int | None = None) -> Score:
    """On the first `limit` images, or on all."""
    if len(data) == 0:
        raise DataError(f"{data.images.path} holds no images.")
    if model.backend == "emulator" and limit is None and len(data) > MOST_EMULATED_IMAGES:
        raise ValueError(
            f"{len(data):,} images would take the emulator very long. "
            "Pass --limit 20, or --backend torch without a --rung."
        )
    seen, correct, seconds = 0, 0, 0.0
    for images, labels in data.batches(BATCH_IMAGES):
        if seen == limit:
            break
        pixels = torch.from_numpy(images[: None if limit is None else limit - seen])
        if model.device.type == "cuda":
            pixels = pixels.pin_memory()
        started = time.perf_counter()
        classes = model.predict(pixels)
        seconds += time.perf_counter() - started
        correct += int((classes.numpy() == labels[: len(pixels)]).sum())
        seen += len(pixels)
    return Score(seen, correct, seconds)
