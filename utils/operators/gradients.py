"""An operator's backward pass, and the errors for the derivatives that it does not have."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch._C import _functorch
from torch.autograd import forward_ad


@dataclass(frozen=True)
class Gradient:
    """The two functions that `torch.library.register_autograd` takes."""

    backward: Callable[..., Any]  # (ctx, a gradient for each result) -> one for each argument
    setup_context: Callable[..., None] | None = None  # (ctx, inputs, output)

    @staticmethod
    def refused(name: str) -> "Gradient":
        def refuse(*context_and_gradients: Any) -> NoReturn:
            raise RuntimeError(
                f"{name} is forward-only, so no gradient can pass through it. "
                "Train with phase1_baseline's operators, or call it under torch.no_grad()."
            )

        return Gradient(refuse)

    @staticmethod
    def first_order(backward: Callable[..., Any], setup_context: Callable[..., None]) -> "Gradient":
        """For a `backward` that runs kernels. It may leave out the last arguments' gradients, and
        may return some that are not needed."""

        def fitted(ctx: Any, *d_results: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
            refuse_a_second_derivative()
            with torch._C._DisableAutocast():  # the saved tensors have their dtypes already
                found, needs = backward(ctx, *d_results), ctx.needs_input_grad
            kept = [x if needed else None for needed, x in zip(needs, found, strict=False)]
            return (*kept, *[None] * (len(needs) - len(kept)))

        return Gradient(fitted, setup_context)

    @staticmethod
    def defined_in(module: str, name: str) -> "Gradient":
        """One that is imported when first needed, and so may call the operator that it is for."""

        @functools.cache
        def found() -> Gradient:
            return getattr(importlib.import_module(module), name)

        def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            if setup := found().setup_context:
                setup(ctx, inputs, output)

        return Gradient(lambda *arguments: found().backward(*arguments), setup_context)

    def recording(self, name: str, run: Callable[..., Any]) -> Callable[..., Any]:
        """`run` as a node of autograd's graph, for an eager call: `custom_op`'s takes longer."""

        def forward(ctx: Any, *inputs: Any) -> Any:
            output = _without_base(run(*inputs))
            if self.setup_context:
                self.setup_context(ctx, inputs, output)
            return output

        methods = {"forward": staticmethod(forward), "backward": staticmethod(self.backward)}
        node: Any = type(name.partition("::")[2], (torch.autograd.Function,), methods)
        return node.apply


def needs_gradient(arguments: tuple[Any, ...]) -> bool:
    return torch.is_grad_enabled() and any(
        isinstance(value, torch.Tensor) and value.requires_grad for value in arguments
    )


def refuse_a_second_derivative() -> None:
    """Inside a backward pass, gradients are on only under create_graph=True."""
    if torch.is_grad_enabled():
        raise NotImplementedError(
            "The kernels have no second derivatives, so their backward pass cannot run with "
            "create_graph=True. Use phase1_baseline's operators."
        )


def refuse_tangents(name: str, arguments: tuple[Any, ...]) -> None:
    """A custom operator would drop a tangent, and `torch.func.jvp` would then report zeros."""
    if forward_ad._current_level >= 0 and any(map(_may_have_tangent, arguments)):
        raise RuntimeError(
            f"{name} is forward-only under torch.func.jvp: no tangent can pass through it. "
            "Use phase1_baseline's operators."
        )


def _may_have_tangent(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_may_have_tangent, value))
    if not isinstance(value, torch.Tensor):
        return False
    # Each transform wraps the tensor once more, and only the outermost one shows its tangent.
    transforms = _functorch.get_interpreter_stack() or []
    inner = {each.level() for each in transforms[:-1] if each.key() == _functorch.TransformType.Jvp}
    layer = value
    while _functorch.is_functorch_wrapped_tensor(layer):
        if _functorch.maybe_get_level(layer) in inner:
            return True
        layer = _functorch.get_unwrapped(layer)
    if _functorch.is_batchedtensor(value) or _functorch.is_functionaltensor(value):
        value = layer
    return forward_ad.unpack_dual(value).tangent is not None


def _without_base(output: Any) -> Any:
    """autograd would forbid the caller to write into a result that is a view."""
    if isinstance(output, tuple):
        return tuple(map(_without_base, output))
    return output.detach() if isinstance(output, torch.Tensor) and output._is_view() else output
