"""Every parameter as a view of a few flat arrays, so that one launch updates many layers.

Filters and matrices have an FP32 master, an FP16 copy that the products read, and FP16 gradients.
Biases and BatchNorm's vectors are FP32 throughout.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch

Part = Literal["master", "first_moment", "second_moment", "gradient", "rounded"]

ALIGNMENT = 128  # elements: every view starts on a 256-byte boundary, as a tensor of its own would


class FlatGroup:
    """Parameters that lie end to end. Those with four dimensions are stored in `layout`."""

    def __init__(
        self,
        shapes: Mapping[str, tuple[int, ...]],
        dtype: torch.dtype,
        layout: torch.memory_format,
        device: torch.device,
    ) -> None:
        self.shapes, self._layout = shapes, layout
        self._starts, self.count = {}, 0
        for name, shape in shapes.items():
            self._starts[name] = self.count
            self.count += math.ceil(math.prod(shape) / ALIGNMENT) * ALIGNMENT
        self.master, self.first_moment, self.second_moment = torch.zeros(
            3, self.count, device=device
        )
        self.gradient = torch.zeros(self.count, dtype=dtype, device=device)
        self.rounded = None if dtype == torch.float32 else torch.zeros_like(self.gradient)

    def view(self, name: str, part: Part) -> torch.Tensor:
        shape, flat = self.shapes[name], getattr(self, part)
        stretch: torch.Tensor = flat.narrow(0, self._starts[name], math.prod(shape))
        if len(shape) == 4 and self._layout == torch.channels_last:
            outputs, inputs, height, width = shape
            return stretch.view(outputs, height, width, inputs).permute(0, 3, 1, 2)
        return stretch.view(shape)


@dataclass(frozen=True)
class NormParameters:
    """One BatchNorm layer's vectors: FP32, [channels] each."""

    weight: torch.Tensor
    bias: torch.Tensor
    d_weight: torch.Tensor
    d_bias: torch.Tensor
    running_mean: torch.Tensor
    running_variance: torch.Tensor
