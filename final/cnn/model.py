"""`MnistCnn`: one set of weights, and a choice of what runs them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

from final.backends import BACKENDS, Backend, home_device, require_backend, resolve_backend
from final.cnn import fused, network
from phase5_complete import activations, triton_ops
from utils.checking.precision import tf32
from utils.operators.tensors import require_tensors


class MnistCnn:
    """Classifies handwritten digits, in FP32 and for inference only.

    "triton" is PyTorch's convolutions and linear layers around the Triton activations. "cuda" and
    "emulator" are four fused kernels, or with `fuse=False` the same as "triton" around phase 5's
    CUDA activations. `backend` says which runs.
    """

    def __init__(
        self,
        weights: network.Weights,
        backend: Backend | Literal["triton"] = "auto",
        fuse: bool = True,
    ) -> None:
        if backend not in (*BACKENDS, "triton"):
            raise ValueError(f"backend must be one of {(*BACKENDS, 'triton')}, not {backend!r}.")
        self._requested = backend, fuse
        known = require_backend("auto" if backend == "triton" else backend)
        self.device = home_device(known)
        self.backend = backend if backend == "triton" else resolve_backend(known, self.device)
        self.weights = {
            name: weights[name].detach().to(self.device, torch.float32, copy=True).contiguous()
            for name in network.SHAPES
        }
        self._run: Callable[[torch.Tensor], torch.Tensor] = fused.FusedNetwork(self.weights)
        if self.backend == "torch":
            self._run = self._layer_by_layer
        elif self.backend == "triton":
            self._run = partial(self._layer_by_layer, swish=triton_ops.swish, gelu=triton_ops.gelu)
        elif not fuse:
            self._run = partial(
                self._layer_by_layer, swish=activations.swish, gelu=activations.gelu
            )

    @classmethod
    def load(
        cls,
        path: Path | str = network.SHIPPED_WEIGHTS,
        backend: Backend | Literal["triton"] = "auto",
        fuse: bool = True,
    ) -> "MnistCnn":
        return cls(network.load_weights(Path(path)), backend, fuse)

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        """The ten classes' probabilities, [B, 10], for FP32 images [B, 1, 28, 28] in 0 to 1."""
        require_tensors((torch.float32,), images=images)
        if images.shape[1:] != network.IMAGE_SHAPE:
            raise ValueError(f"images must be [B, 1, 28, 28], not {list(images.shape)}.")
        if images.device != self.device:
            raise ValueError(f"images is on {images.device}, but the model on {self.device}.")
        if images.requires_grad and torch.is_grad_enabled():
            raise RuntimeError("MnistCnn is forward-only. Differentiate network.logits instead.")
        return self._run(images)

    def predict(self, pixels: torch.Tensor, batch_size: int = 2048) -> torch.Tensor:
        """Class ids [N] on the CPU, for uint8 pixels [N, 28, 28]."""
        require_tensors((torch.uint8,), pixels=pixels)
        if pixels.shape[1:] != network.IMAGE_SHAPE[1:]:
            raise ValueError(f"pixels must be [N, 28, 28], not {list(pixels.shape)}.")
        with tf32(False):
            batches = (network.as_images(part.to(self.device)) for part in pixels.split(batch_size))
            return torch.cat([self(images).argmax(1).cpu() for images in batches])

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is built anew from the weights, since a launcher cannot be pickled."""
        weights = {name: tensor.cpu() for name, tensor in self.weights.items()}
        return type(self), (weights, *self._requested)

    def _layer_by_layer(self, images: torch.Tensor, **kernels: network.Activation) -> torch.Tensor:
        return network.logits(self.weights, images, **kernels).softmax(1)
