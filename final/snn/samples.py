"""Weights and images for the tests, drawn so that rounding cannot decide a spike."""

import math

import torch

from final.snn import reference
from final.snn.weights import SHAPES, Weights

# FP32 sums err by about 1e-6, and weights rounded to FP16 by about 1e-4.
MARGIN = 2e-5


def random_weights() -> dict[str, torch.Tensor]:
    """A network in which every layer fires now and then, and images differ in their classes."""
    weights = {}
    for name, shape in SHAPES.items():
        if name.endswith("bias"):
            weights[name] = 0.4 * torch.rand(shape)
        else:
            values = torch.randn(shape).flatten(1) * 2 / math.sqrt(math.prod(shape[1:]))
            weights[name] = (values - values.mean(dim=1, keepdim=True)).view(shape)
    return weights


def zero_weights() -> dict[str, torch.Tensor]:
    return {name: torch.zeros(shape) for name, shape in SHAPES.items()}


def random_pixels(count: int) -> torch.Tensor:
    return torch.randint(0, 256, (count, 28, 28), dtype=torch.uint8)


def widen(weights: Weights, gain: float = 1.0) -> dict[str, torch.Tensor]:
    return {name: gain * tensor.double() for name, tensor in weights.items()}


def clear_cases(
    weights: Weights, count: int, timesteps: int
) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """Random images, and the FP64 reference's `run` on them, that any right kernel repeats exactly.

    An image is drawn again if a slightly stronger or weaker network would spike differently on it,
    or if its two best logits nearly tie.
    """
    pixels = random_pixels(0)
    while len(pixels) < count:
        drawn = random_pixels(count - len(pixels))
        weaker, stronger = (
            reference.run(widen(weights, 1 + change), drawn, timesteps)
            for change in (-MARGIN, MARGIN)
        )
        best, second = weaker["logits"].topk(2).values.unbind(dim=1)
        clear = best - second > MARGIN * timesteps
        for name in reference.SPIKING_LAYERS:
            clear &= (weaker[name] == stronger[name]).flatten(2).all(dim=2).all(dim=0)
        pixels = torch.cat([pixels, drawn[clear]])
    return pixels, reference.run(widen(weights), pixels, timesteps)


def assert_same(what: str, got: torch.Tensor, expected: torch.Tensor, within: float = 0.0) -> None:
    """Says how many values differ, and where the first of them is."""
    assert got.shape == expected.shape, f"{what}: shape {got.shape}, expected {expected.shape}"
    got, expected = got.cpu(), expected.cpu()
    wrong = ~((got.double() - expected.double()).abs() <= within)  # NaN is wrong
    if wrong.any():
        first = tuple(wrong.nonzero()[0].tolist())
        raise AssertionError(
            f"{what}: {int(wrong.sum())} of {wrong.numel()} are wrong, in shape {list(got.shape)}. "
            f"The first is at {list(first)}: got {got[first].item()}, "
            f"expected {expected[first].item()}."
        )
