"""Makes a torch operator of a kernel's wrapper, without making its eager calls pay for that.

`torch.compile`, tensor subclasses and function transforms need a registered operator. A plain call
does not, and `custom_op` would cost it more than the launch. So it goes straight to its plan.
"""

import functools
import inspect
import os
import typing
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ParamSpec

import torch
from torch._C import (
    _are_functorch_transforms_active,
    _is_any_autocast_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._C._profiler import _RecordFunctionFast
from torch.autograd import forward_ad, profiler
from torch.autograd.graph import increment_version
from torch.compiler import is_dynamo_compiling

from utils.operators.autocast import Rule, dtype_in_force
from utils.operators.gradients import Gradient, needs_gradient, refuse_tangents
from utils.operators.plans import Plan, Plans, Result, has_signature, whole_signature

P = ParamSpec("P")


def like_first(x: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """The fake of an operator whose result has its first argument's shape and dtype."""
    return x.new_empty(x.shape)


def operator(
    name: str, fake: Callable[..., Any] = like_first, **options: Any
) -> Callable[[Callable[P, Result]], Callable[P, Result]]:
    """As `planned_operator`, for a function that does all of its work in each call.

    Every call goes through `custom_op`, which converts the arguments to the annotations' types.
    """

    def register(function: Callable[P, Result]) -> Callable[P, Result]:
        declared = inspect.signature(function, eval_str=True)
        made = _Operator(name, declared, lambda *arguments, **keywords: function, fake, **options)
        return functools.wraps(function)(made.entry(eager=False))

    return register


def planned_operator(
    name: str, fake: Callable[..., Any] = like_first, **options: Any
) -> Callable[[Callable[P, Plan[Result]]], Callable[P, Result]]:
    """Declares `torch.ops.<namespace>.<name>`, for `name` as "a::b".

    The decorated function runs once for each signature, and returns the `Plan` for such calls. Its
    annotations give the schema, and its arguments go by position. A plan returns new tensors: one,
    a tuple, or none. `fake` gives their shapes, strides and dtypes without running a kernel.

    check      takes the arguments and raises if they are bad; it too runs once for each signature
    autocast   a rule of utils.operators.autocast; without one, autocast changes nothing
    gradient   a `Gradient`; without one, a backward pass is an error
    mutates    the names of the arguments that the kernel writes into
    signature  `elementwise_signature`, if the check and the plan need no more than that; any other
               must also tell a call that records gradients from one that does not
    """

    def register(planner: Callable[P, Plan[Result]]) -> Callable[P, Result]:
        declared = inspect.signature(planner, eval_str=True)
        result = typing.get_args(declared.return_annotation)[-1]
        declared = declared.replace(return_annotation=None if result is type(None) else result)
        return _Operator(name, declared, planner, fake, **options).entry(eager=True)

    return register


@dataclass
class _Operator:
    name: str
    declared: inspect.Signature
    planner: Callable[..., Plan[Any]]
    fake: Callable[..., Any]
    check: Callable[..., None] = lambda *arguments, **keywords: None
    autocast: Rule | None = None
    gradient: Gradient | None = None
    mutates: Sequence[str] = ()
    signature: Callable[[tuple[Any, ...]], Hashable] = whole_signature

    def __post_init__(self) -> None:
        self.plans = Plans()
        self.written = [list(self.declared.parameters).index(name) for name in self.mutates]
        gradient = self.gradient or Gradient.refused(self.name)
        self.with_gradient = gradient.recording(self.name, self.run)

        def kernel(*arguments: Any, **keywords: Any) -> Any:
            bound = self.declared.bind(*arguments, **keywords)
            bound.apply_defaults()
            if bound.kwargs or not has_signature(bound.args):
                return self.planner(*bound.args, **bound.kwargs)(*bound.args, **bound.kwargs)
            return self.run(*bound.args)

        kernel.__signature__ = self.declared  # type: ignore[attr-defined]
        self.registered = torch.library.custom_op(self.name, kernel, mutates_args=self.mutates)
        self.registered.register_fake(self.fake)
        if not self.mutates:
            self.registered.register_autograd(
                gradient.backward, setup_context=gradient.setup_context
            )

    def entry(self, eager: bool) -> Callable[..., Any]:
        """The function that users call. All that it does is paid for in each call."""
        name, check, registered = self.name, self.check, self.registered
        plans, signature = self.plans, self.signature

        def call_registered(*arguments: Any, **keywords: Any) -> Any:
            check(*arguments, **keywords)
            refuse_tangents(name, (*arguments, *keywords.values()))
            return registered(*arguments, **keywords)

        def call_plan(*arguments: Any) -> Any:
            if (  # a tracer or a transform must see the call
                is_dynamo_compiling()
                or _len_torch_dispatch_stack()
                or _are_functorch_transforms_active()
                or forward_ad._current_level >= 0
                or _is_tracing()
            ):
                return call_registered(*arguments)
            try:
                plan = plans[signature(arguments)]
            except (KeyError, TypeError, AttributeError, RuntimeError):  # it is new, or has none
                is_whole = len(arguments) == len(self.declared.parameters)
                plan = self.run if is_whole and has_signature(arguments) else call_registered
            if not profiler._is_profiler_enabled:
                return plan(*arguments)
            with _RecordFunctionFast(name):
                return plan(*arguments)

        call = call_plan if eager else call_registered
        if (rule := self.autocast) is None:
            return call

        def call_with_autocast(*arguments: Any) -> Any:
            if _is_any_autocast_enabled() and (dtype := dtype_in_force(arguments)):
                return rule(call, dtype, *arguments)
            return call(*arguments)

        return call_with_autocast

    def run(self, *arguments: Any) -> Any:
        key = self.signature(arguments)
        plan = self.plans.get(key) or self.plans.make(key, lambda: self.plan(*arguments))
        return plan(*arguments)

    def plan(self, *arguments: Any) -> Plan[Any]:
        self.check(*arguments)
        if needs_gradient(arguments):
            if self.mutates:
                raise RuntimeError(f"{self.name} writes in place, so it takes torch.no_grad().")
            return self.with_gradient  # which comes back here with gradients off
        plan = self.planner(*arguments)
        if self.written:
            plan = functools.partial(_counting_writes, plan, self.written)
        if "NVTX_INJECTION64_PATH" in os.environ:  # which Nsight sets
            plan = functools.partial(_in_nvtx_range, plan, self.name)
        return plan


def _counting_writes(plan: Plan[Result], positions: list[int], *arguments: Any) -> Result:
    """The stable ABI leaves version counters alone, and autograd would trust what it had saved."""
    increment_version([arguments[i] for i in positions if arguments[i] is not None])
    return plan(*arguments)


def _in_nvtx_range(plan: Plan[Result], name: str, *arguments: Any) -> Result:
    with torch.cuda.nvtx.range(name):
        return plan(*arguments)
