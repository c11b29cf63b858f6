"""The network's definition, written once for whichever activations it is given."""

from collections.abc import Callable, Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
import torch.nn.functional as F

import phase1_baseline
from final.layer_names import refuse_unknown_layers
from utils.data import DataError

Weights = Mapping[str, torch.Tensor]
Activation = Callable[[torch.Tensor], torch.Tensor]

SHIPPED_WEIGHTS = Path(__file__).parent / "weights.safetensors"
IMAGE_SHAPE = (1, 28, 28)
LAYERS = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "fc1": (128, 1568), "fc2": (10, 128)}
SHAPES = {
    f"{layer}.{part}": shape if part == "weight" else shape[:1]
    for layer, shape in LAYERS.items()
    for part in ("weight", "bias")
}


def logits(
    weights: Weights,
    images: torch.Tensor,
    swish: Activation = phase1_baseline.swish,
    gelu: Activation = phase1_baseline.gelu,
) -> torch.Tensor:
    def of(layer: str) -> tuple[torch.Tensor, torch.Tensor]:
        return weights[f"{layer}.weight"], weights[f"{layer}.bias"]

    x = F.max_pool2d(swish(F.conv2d(images, *of("conv1"), padding=1)), 2)  # [B, 16, 14, 14]
    x = F.max_pool2d(gelu(F.conv2d(x, *of("conv2"), padding=1)), 2)  # [B, 32, 7, 7]
    return F.linear(gelu(F.linear(x.flatten(1), *of("fc1"))), *of("fc2"))


def as_images(pixels: torch.Tensor) -> torch.Tensor:
    """uint8 [N, 28, 28] as the network's input."""
    return pixels[:, None] / 255


def load_weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        weights = safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise DataError(f"{path} is not a readable safetensors file: {error}") from None
    for name, shape in SHAPES.items():
        if name not in weights or weights[name].shape != shape:
            raise DataError(f"{path} should hold {name} with shape {list(shape)}.")
        if not weights[name].isfinite().all():
            raise DataError(f"{path} holds NaN or inf in {name}.")
    refuse_unknown_layers(path, weights, SHAPES)
    return {name: weights[name].float() for name in SHAPES}
