"""Lays weights out as the kernels want them. This happens once, when a model is made."""

import itertools

import torch
import torch.nn.functional as F

from final.snn.reference import SPIKING_LAYERS
from final.snn.weights import Weights

Layer = tuple[torch.Tensor, torch.Tensor]  # weight and bias: the kernels' `Layer`

TILE = 16
LARGEST_WEIGHT = 65_000  # just inside FP16's range


def layer_of(weights: Weights, name: str) -> Layer:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def place(layer: Layer, device: torch.device) -> Layer:
    weight, bias = layer
    return weight.contiguous().to(device), bias.contiguous().to(device)


def outputs_last(layer: Layer) -> Layer:
    weight, bias = layer
    return weight.movedim(0, -1), bias


def pad_inputs(layer: Layer) -> Layer:
    weight, bias = layer
    return F.pad(weight, (0, -weight.shape[1] % TILE)), bias


def as_parts(layer: Layer) -> Layer:
    """The weight as FP16 [2, outputs, inputs]: its rounded value, and what the rounding lost.

    Silent neurons fill the last tile of outputs.
    """
    weight, bias = layer
    silent = -len(bias) % TILE
    weight = F.pad(weight, (0, 0, 0, silent))
    high = weight.half()
    return torch.stack([high, (weight - high.float()).half()]), F.pad(bias, (0, silent))


def as_fragments(layer: Layer) -> Layer:
    """Both parts in the order of `WeightFragment`, so that a lane gets its share in one load."""
    parts, bias = as_parts(layer)
    # part, tile of rows, upper or lower eight, row, tile of columns, pair of columns, column
    tiles = parts.view(2, len(bias) // TILE, 2, 8, -1, 4, 2)
    return tiles.permute(1, 4, 3, 5, 0, 2, 6).flatten(), bias


def as_patch_matrix(conv1: Layer) -> Layer:
    """[6, 1, 5, 5] as the matrix [4 x 8, 6 x 8] from a patch to its pooling window's currents.

    It takes pixels as (pixel - 127.5) / 128. See bitwise_convolutions.cu.
    """
    weight, bias = conv1
    matrix = weight.new_zeros(2, 2, 8, 6, 8)  # the neuron's y and x, channel, the pixel's y and x
    for y, x in itertools.product(range(2), repeat=2):
        matrix[y, x, :6, y : y + 5, x : x + 5] = weight[:, 0] * (128 / 127.5)
    return matrix.view(32, 48), F.pad(bias, (0, 2)).repeat(4)


def as_window_rows(conv2: Layer) -> Layer:
    """[16, 6, 5, 5] as the matrix [16, 5 x 32] whose columns follow [y][x][channel] spikes."""
    weight, bias = conv2
    return F.pad(weight.permute(0, 2, 3, 1).flatten(2), (0, 2)).flatten(1), bias


def refuse_beyond_fp16(weights: Weights) -> str | None:
    for name in SPIKING_LAYERS:
        if weights[f"{name}.weight"].abs().max() > LARGEST_WEIGHT:
            return f"takes weights up to {LARGEST_WEIGHT}, for FP16's sake, and {name}'s are larger"
    return None
