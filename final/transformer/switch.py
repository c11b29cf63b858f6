"""The choice, made by every optimized layer, between its kernels and its PyTorch parent."""

import itertools

import torch
from torch import nn

from final.backends import Backend, require_backend, resolve_backend
from utils.tensors import FLOATS


class BackendSwitch(nn.Module):
    """A layer with a `backend`.

    "auto" runs the kernels on a GPU, and PyTorch wherever they cannot serve: on the CPU, when
    gradients are needed, under autocast and in FP64. "cuda" and "emulator" never fall back, so a
    backward pass through them is an error.
    """

    requested_backend: Backend = "auto"

    @property
    def backend(self) -> Backend:
        """What runs inference, with the weights where they are now. Assign to it to change it."""
        return resolve_backend(self.requested_backend, self._first_weight().device)

    @backend.setter
    def backend(self, name: str) -> None:
        backend = require_backend(name)
        for module in self.modules():
            if isinstance(module, BackendSwitch):
                module.requested_backend = backend

    def runs_kernels(self, *inputs: torch.Tensor | None) -> bool:
        """Whether a call made here and now, on these inputs, would run the kernels."""
        if self.backend == "torch":
            return False
        return self.requested_backend != "auto" or not (
            self.needs_gradients(*inputs)
            or torch.is_autocast_enabled("cuda")
            or self._first_weight().dtype not in FLOATS
        )

    def needs_gradients(self, *inputs: torch.Tensor | None) -> bool:
        if not torch.is_grad_enabled():
            return False
        tensors = itertools.chain(inputs, self.parameters())
        return any(tensor is not None and tensor.requires_grad for tensor in tensors)

    def extra_repr(self) -> str:
        return f"backend={self.requested_backend!r}"

    def _first_weight(self) -> torch.Tensor:
        return next(self.parameters())
