"""Registers a kernel's wrapper as a torch operator, for `torch.compile`, graphs and profilers."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import torch
from torch.autograd import forward_ad

P = ParamSpec("P")
Wrapper = Callable[P, torch.Tensor]


def like_first(x: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """The fake of an operator whose result has its first argument's shape and dtype."""
    return x.new_empty(x.shape)


def operator(
    name: str, fake: Callable[..., torch.Tensor] = like_first
) -> Callable[[Wrapper[P]], Wrapper[P]]:
    """Makes the decorated function `torch.ops.<namespace>.<name>`, for `name` as "a::b".

    The function returns a new contiguous tensor, and `fake` gives that tensor's shape and dtype
    without running a kernel. On a GPU each call is an NVTX range.
    """

    def refuse_gradients(*context_and_gradient: Any) -> None:
        raise RuntimeError(
            f"{name} is forward-only, so no gradient can pass through it. "
            "Train with phase1_baseline's operators, or call it under torch.no_grad()."
        )

    def register(function: Wrapper[P]) -> Wrapper[P]:
        @functools.wraps(function)
        def in_nvtx_range(*arguments: P.args, **keywords: P.kwargs) -> torch.Tensor:
            torch.cuda.nvtx.range_push(name)
            try:
                return function(*arguments, **keywords)
            finally:
                torch.cuda.nvtx.range_pop()

        registered = torch.library.custom_op(name, function, mutates_args=())
        registered.register_kernel("cuda", in_nvtx_range)
        registered.register_fake(fake)
        registered.register_autograd(refuse_gradients)

        @functools.wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> torch.Tensor:
            # A custom operator would drop a tangent, and torch.func.jvp would then report zeros.
            if forward_ad._current_level >= 0 and any(map(_has_tangent, arguments)):
                refuse_gradients()
            return registered(*arguments, **keywords)

        return call

    return register


def _has_tangent(value: object) -> bool:
    return isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None
