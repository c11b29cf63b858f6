"""`AdamW`: PyTorch's optimizer and its state, with our kernel for the step."""

import inspect
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from final.backends import Backend, require_backend, resolve_backend
from utils.build.launcher import Extension
from utils.build.variants import c_type
from utils.operators.tensors import FLOATS, dtype_name

ADAMW = Extension(Path(__file__).with_name("binding.cpp")).launcher("adamw.cu")


@dataclass
class Batch:
    """Parameters that share their settings, their step's number, their device and their dtypes."""

    group: dict[str, Any]
    step: float
    # For each parameter: its gradient, its value, its two moments, and its copy if it has one.
    slots: list[tuple[Tensor, ...]] = field(default_factory=list)

    @property
    def device(self) -> torch.device:
        return self.slots[0][0].device

    def sum_squares(self, unscale: float) -> Tensor:
        return self._operator("sum_squares")([slot[0] for slot in self.slots], unscale)

    def update(self, unscale: float, norm: Tensor | None, max_norm: float | None) -> None:
        group, (beta1, beta2) = self.group, map(float, self.group["betas"])
        settings = (
            *(float(group["lr"]), beta1, beta2, group["eps"], group["weight_decay"]),
            *(1 - beta1, 1 - beta2, 1 - beta1**self.step, 1 - beta2**self.step),
            -unscale if group["maximize"] else unscale,
        )
        lists = [*zip(*self.slots, strict=True), ()][:5]
        norm = norm.to(self.device) if max_norm and norm is not None else None
        self._operator("adamw")(*lists, settings, norm, max_norm or 0.0)

    def _operator(self, name: str) -> Callable[..., Any]:
        gradient, value = self.slots[0][:2]
        launcher = ADAMW.specialized(c_type(value.dtype), c_type(gradient.dtype))
        return launcher.operator(name, self.device)


class AdamW(torch.optim.AdamW):
    """As `torch.optim.AdamW`, `state_dict` included, and without `amsgrad`.

    With `max_norm`, a step first scales all gradients down to that joint norm, as `clip_grad_norm_`
    would, but leaves them as they are. `backend` "auto" is the kernel on a GPU, else PyTorch.
    """

    def __init__(
        self,
        params: Any,
        *settings: Any,
        max_norm: float | None = None,
        backend: Backend = "auto",
        **named: Any,
    ) -> None:
        super().__init__(params, *settings, **named)
        if max_norm is not None and not max_norm > 0:
            raise ValueError(f"max_norm must be positive or None, not {max_norm}.")
        self.max_norm, self.backend = max_norm, require_backend(backend)
        self.norm: Tensor | None = None  # of the last step's gradients, if it was taken
        for group in self.param_groups:
            _require_supported(group)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {
            "max_norm": self.max_norm,
            "backend": self.backend,
            "norm": None,
        }

    def step(
        self,
        closure: Callable[[], Any] | None = None,
        *,
        rounded: Mapping[Tensor, Tensor] | None = None,
        loss_scale: float | None = None,
    ) -> Any:
        """For mixed precision, `rounded` gives each parameter's 16-bit copy. The step takes the
        copy's gradient, and writes the new value to both. With a `loss_scale`, it divides the
        gradients by that, and does nothing if they are not finite.
        """
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            self._step(rounded or {}, loss_scale)
        return loss

    def _step(self, rounded: Mapping[Tensor, Tensor], loss_scale: float | None) -> None:
        live = [
            (group, value)
            for group in self.param_groups
            for value in group["params"]
            if rounded.get(value, value).grad is not None and value.numel()
        ]
        if not live:
            return
        device, unscale = live[0][1].device, 1 / (loss_scale or 1)
        if resolve_backend(self.backend, device) == "torch":
            return self._step_in_pytorch([value for _, value in live], rounded, loss_scale)

        batches, steps = self._batches(live, rounded)
        if self.max_norm or loss_scale:
            # The kernel sums each chunk's squares, and PyTorch those few sums.
            sums = [batch.sum_squares(unscale).to(device) for batch in batches]
            self.norm = torch.cat(sums).sum().sqrt()
            if loss_scale and not self.norm.isfinite():
                return
        for batch in batches:
            batch.update(unscale, self.norm, self.max_norm)
        one = torch.ones((), device="cpu")  # a number would be wrapped anew for each
        torch._foreach_add_(steps, one, alpha=1)
        increment_version([value for _, value in live] + list(rounded.values()))

    def _batches(
        self, live: list[tuple[dict[str, Any], Tensor]], rounded: Mapping[Tensor, Tensor]
    ) -> tuple[list[Batch], list[Tensor]]:
        """Also each parameter's count of steps."""
        for group in self.param_groups:
            _require_supported(group)
        alike: dict[Hashable, Batch] = {}
        steps = []
        for group, value in live:
            copy, state = rounded.get(value) if rounded else None, self._state_of(value)
            gradient: Any = (value if copy is None else copy).grad
            if gradient.is_sparse or value.dtype not in FLOATS:
                kind = "sparse" if gradient.is_sparse else dtype_name(value.dtype)
                raise TypeError(f"AdamW's kernel takes no {kind} gradients. Use backend='torch'.")
            steps.append(state["step"])
            step = steps[-1].item() + 1
            key = id(group), step, value.device, value.dtype, gradient.dtype, copy is None
            if key not in alike:
                alike[key] = Batch(group, step)
            slot = gradient, value, state["exp_avg"], state["exp_avg_sq"]
            alike[key].slots.append(slot if copy is None else (*slot, copy))
        return list(alike.values()), steps

    def _state_of(self, value: Tensor) -> dict[str, Tensor]:
        if not (state := self.state[value]):
            state["step"] = torch.zeros((), device="cpu")
            state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(value), torch.zeros_like(value)
        return state

    def _step_in_pytorch(
        self, values: list[Tensor], rounded: Mapping[Tensor, Tensor], loss_scale: float | None
    ) -> None:
        own = [value.grad for value in values]
        for value in values:
            gradient: Any = rounded.get(value, value).grad
            value.grad = gradient.to(value.dtype) / (loss_scale or 1)
        if self.max_norm or loss_scale:
            self.norm = torch.nn.utils.clip_grad_norm_(values, self.max_norm or math.inf)
        if not loss_scale or self.norm is None or self.norm.isfinite():
            _PYTORCHS_STEP(self)
        for value, gradient in zip(values, own, strict=True):
            value.grad = gradient
            if value in rounded:
                rounded[value].copy_(value)


# Without its wrappers, which would run the hooks a second time.
_PYTORCHS_STEP: Any = inspect.unwrap(torch.optim.Adam.step)


def _require_supported(group: dict[str, Any]) -> None:
    for setting in ("amsgrad", "capturable", "differentiable"):
        if group.get(setting):
            raise NotImplementedError(f"final.AdamW has no {setting}=True. Use torch.optim.AdamW.")
