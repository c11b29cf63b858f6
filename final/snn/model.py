"""`SpikingNet`: weights, a number of time steps, and the rung that runs them."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import torch

from final.backends import Backend, home_device, require_backend, resolve_backend
from final.snn import reference
from final.snn.rungs import RUNGS
from final.snn.rungs.resident import Classifier, Resident
from final.snn.weights import SHAPES, SHIPPED_WEIGHTS, Weights, load_weights, require_weights
from utils.checking.precision import tf32
from utils.data.datasets import IMAGE_SHAPE
from utils.operators.rungs import choose
from utils.operators.tensors import dense, require_tensors

MAX_TIMESTEPS = 32


class SpikingNet:
    """Classifies Fashion-MNIST images.

    `backend` and `rung` say what runs it. `rung` is None if that is PyTorch. Naming a rung asks
    for kernels, so without a GPU "auto" then means the emulator.
    """

    def __init__(
        self,
        weights: Weights,
        timesteps: int = 4,
        backend: Backend = "auto",
        rung: str | None = None,
    ) -> None:
        require_weights(weights)
        if isinstance(timesteps, bool) or not isinstance(timesteps, int | np.integer):
            raise TypeError(f"timesteps must be an integer, not {type(timesteps).__name__}.")
        if not 1 <= timesteps <= MAX_TIMESTEPS:
            raise ValueError(f"timesteps must be from 1 to {MAX_TIMESTEPS}, not {timesteps}.")
        self.weights = {
            name: weights[name].detach().to("cpu", torch.float32, copy=True) for name in SHAPES
        }
        self._timesteps, self._requested = int(timesteps), (backend, rung)
        self._lock = threading.Lock()  # a rung may have one set of buffers for all its callers
        self.device = home_device(require_backend(backend))
        if backend == "auto" and rung is not None and self.device.type == "cpu":
            backend = "emulator"
        self.backend = resolve_backend(backend, self.device)

        self.rung: str | None = None
        self._classify: Classifier
        if self.backend == "torch":
            if rung is not None:
                raise ValueError(
                    f"rung {rung!r} names kernels, which backend='torch' does not run."
                )
            self._classify = InPyTorch(self.weights, self.timesteps, self.device)
        else:
            chosen = choose(RUNGS, rung, self.device, self.weights)
            self.rung = chosen.name
            chosen.load(self.device)  # now, so that no call to `predict` waits for a compiler
            self._classify = chosen.run(self.weights, self.timesteps, self.device)

    @classmethod
    def load(
        cls,
        weights_dir: Path | str = SHIPPED_WEIGHTS,
        timesteps: int = 4,
        backend: Backend = "auto",
        rung: str | None = None,
    ) -> "SpikingNet":
        return cls(load_weights(weights_dir), timesteps, backend, rung)

    @property
    def timesteps(self) -> int:
        return self._timesteps

    def predict(self, pixels: torch.Tensor | np.ndarray) -> torch.Tensor:
        """The class of each uint8 [28, 28] image, as int64 [N] on the images' device.

        Pinned images are the quickest to come from the host. The device memory that a call needs
        does not grow with N.
        """
        if isinstance(pixels, np.ndarray):
            pixels = torch.from_numpy(np.require(pixels, requirements=["C", "W"]))
        require_tensors([torch.uint8], pixels=pixels)
        if pixels.shape[1:] != IMAGE_SHAPE:
            raise ValueError(f"pixels must have shape [N, 28, 28], not {list(pixels.shape)}.")
        if not pixels.is_cpu and pixels.device != self.device:
            raise ValueError(f"pixels is on {pixels.device}, but the model on {self.device}.")
        if pixels.numel() == 0:
            return torch.empty(0, dtype=torch.int64, device=pixels.device)
        with self._lock:
            return self._classify(dense(pixels))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is built anew from the weights, since a rung holds addresses and graphs."""
        return type(self), (self.weights, self.timesteps, *self._requested)

    def __repr__(self) -> str:
        return (
            f"SpikingNet(timesteps={self.timesteps}, backend={self.backend!r}, rung={self.rung!r})"
        )


class InPyTorch(Resident):
    """The reference, in FP32."""

    def __init__(self, weights: Weights, timesteps: int, device: torch.device) -> None:
        super().__init__(timesteps, device)
        self.weights = {name: tensor.to(device) for name, tensor in weights.items()}
        # It keeps every step's spikes. A CPU is quickest when they fit its cache.
        self.batch_size = (40_960 if device.type == "cuda" else 512) // timesteps

    def classify_batch(self, pixels: torch.Tensor) -> torch.Tensor:
        with tf32(False), torch.autocast(self.device.type, enabled=False):
            return reference.classify(self.weights, pixels, self.timesteps)
