"""The network in plain PyTorch: the reference for every layer's output and gradient."""

from collections import OrderedDict
from itertools import pairwise

import torch
from torch import nn

SIDE, COLOURS, CLASSES = 32, 3, 10
CHANNELS = (32, 64, 128)
HIDDEN = (512, 256)
FEATURE_SIDE = SIDE >> len(CHANNELS)
SLOPE, DROPOUT = 0.01, 0.5
NORM_EPSILON, NORM_MOMENTUM = 1e-5, 0.1
PIXEL_MOMENTS = ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010))  # means, deviations


class ReferenceModel(nn.Sequential):
    """Takes normalised images, [N, 3, 32, 32], to logits. `seed` decides its first weights."""

    def __init__(self, seed: int = 0) -> None:
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            for number, (inputs, outputs) in enumerate(pairwise((COLOURS, *CHANNELS)), start=1):
                layers[f"conv{number}"] = nn.Conv2d(inputs, outputs, 3, padding=1)
                layers[f"norm{number}"] = nn.BatchNorm2d(outputs, NORM_EPSILON, NORM_MOMENTUM)
                layers[f"leaky{number}"] = nn.LeakyReLU(SLOPE)
                layers[f"pool{number}"] = nn.MaxPool2d(2)
            layers["flatten"] = nn.Flatten()
            widths = (CHANNELS[-1] * FEATURE_SIDE**2, *HIDDEN)
            for number, (inputs, outputs) in enumerate(pairwise(widths), start=1):
                layers[f"fc{number}"] = nn.Linear(inputs, outputs)
                layers[f"fc_leaky{number}"] = nn.LeakyReLU(SLOPE)
                layers[f"dropout{number}"] = nn.Dropout(DROPOUT)
            layers[f"fc{len(widths)}"] = nn.Linear(widths[-1], CLASSES)
        super().__init__(layers)


Twin = ReferenceModel  # its name in release 0.1.0


def pixel_moments(device: torch.device) -> torch.Tensor:
    return torch.tensor(PIXEL_MOMENTS, device=device)


def normalize(pixels: torch.Tensor, moments: torch.Tensor) -> torch.Tensor:
    """uint8 [N, 3, H, W] in the dtype of `moments`, which comes from `pixel_moments`."""
    mean, deviation = moments.view(2, COLOURS, 1, 1)
    return (pixels.to(moments.dtype) / 255 - mean) / deviation
