"""Trains the network with the activations that it runs with. The defaults made its weights."""

import math
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F

from final.cnn import network
from utils.data import DataError
from utils.files import write_atomically

EPOCHS, SEED = 6, 0
BATCH_SIZE, LEARNING_RATE = 64, 1e-3
VALIDATION_SHARE = 12  # one image in twelve: 5,000 of MNIST's 60,000


def train(
    pixels: torch.Tensor,
    labels: torch.Tensor,
    out: Path,
    epochs: int = EPOCHS,
    seed: int = SEED,
    on_step: Callable[[float], object] = lambda share_done: None,
    on_epoch: Callable[[int, float], object] = lambda epoch, accuracy: None,
) -> float:
    """Writes the weights to `out` whenever they are the best so far on the held-out last twelfth.

    Returns that best validation accuracy.
    """
    if len(pixels) < VALIDATION_SHARE:
        raise DataError(f"Training needs {VALIDATION_SHARE} images or more, not {len(pixels)}.")
    images, labels = network.as_images(pixels), labels.long()
    split = len(images) - len(images) // VALIDATION_SHARE
    generator = torch.Generator().manual_seed(seed)
    weights = _initial_weights(generator, images.device)
    optimizer = torch.optim.Adam(weights.values(), LEARNING_RATE)

    best = -1.0
    for epoch in range(epochs):
        batches = torch.randperm(split, generator=generator).to(images.device).split(BATCH_SIZE)
        for step, batch in enumerate(batches, start=1):
            optimizer.zero_grad()
            F.cross_entropy(network.logits(weights, images[batch]), labels[batch]).backward()
            optimizer.step()
            on_step((epoch + step / len(batches)) / epochs)
        with torch.no_grad():
            right = network.logits(weights, images[split:]).argmax(1) == labels[split:]
        accuracy = right.double().mean().item()
        if accuracy > best:
            best = accuracy
            write_atomically(out, safetensors.torch.save(weights))
        on_epoch(epoch + 1, accuracy)
    return best


def _initial_weights(generator: torch.Generator, device: torch.device) -> dict[str, torch.Tensor]:
    """Uniform within 1 / sqrt(inputs), as PyTorch's own layers start."""
    weights = {}
    for name, shape in network.SHAPES.items():
        bound = math.prod(network.LAYERS[name.partition(".")[0]][1:]) ** -0.5
        values = torch.empty(shape).uniform_(-bound, bound, generator=generator)
        weights[name] = values.to(device).requires_grad_()
    return weights
