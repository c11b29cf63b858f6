"""Checks a call and chooses its rung once for each signature, and remembers the outcome.

A signature is all that the checks and the choice may look at: each tensor's dtype, shape, strides
and device, and the value of every other argument. Addresses are the binding's business.
"""

import numbers
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import is_grad_enabled

from utils.cards import card_setting

Result = TypeVar("Result")
# Takes the call's arguments, and runs the kernels. It must not hold on to a tensor.
Plan = Callable[..., Result]

MAX_PLANS = 4096  # of one operator. A cache that grows by a token has a new signature in each call.
PLAIN_TENSORS = frozenset({torch.Tensor, torch.nn.Parameter})

_CONSTANTS = (type(None), str, numbers.Number, torch.dtype, torch.device)
_planning = threading.local()


def whole_signature(arguments: tuple[Any, ...]) -> Hashable:
    key: list[Any] = [card_setting(), is_grad_enabled()]
    for x in arguments:
        if type(x) in PLAIN_TENSORS:
            key += x.dtype, x.shape, x.stride(), x.device, x.requires_grad
        else:
            key.append(x)
    return tuple(key)


def elementwise_signature(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """For an operator on one tensor, whose plan serves every shape."""
    x = arguments[0]
    records = x.requires_grad and is_grad_enabled()
    return card_setting(), type(x), x.dtype, x.device, records, arguments[1:]


def has_signature(arguments: tuple[Any, ...]) -> bool:
    """Not if one is a tensor subclass or a list, say, whose contents a signature would miss."""
    return (
        bool(arguments)
        and type(arguments[0]) in PLAIN_TENSORS
        and all(
            x.layout == torch.strided and not (x.is_nested or x.is_meta)
            if type(x) in PLAIN_TENSORS
            else isinstance(x, _CONSTANTS)
            for x in arguments
        )
    )


def mark_provisional() -> None:
    """The plan that is being made must not be kept: an edit could change it."""
    _planning.is_provisional = True


class Plans(dict[Hashable, Plan[Any]]):
    def make(self, key: Hashable, planner: Callable[[], Plan[Any]]) -> Plan[Any]:
        _planning.is_provisional = False
        plan = planner()
        if not _planning.is_provisional:
            if len(self) >= MAX_PLANS:
                self.clear()
            self[key] = plan
        return plan
