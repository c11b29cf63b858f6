"""Notices when a model is no longer the one that a CUDA graph recorded."""

from itertools import chain
from operator import attrgetter

import torch
from torch import nn
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from final.transformer.switch import BackendSwitch

# The attributes whose values end up in a kernel's arguments, or decide which kernels run.
SETTINGS = ("requested_backend", "eps", "num_heads", "p")


class Snapshot:
    """A model's layers, settings and weight addresses. It keeps those addresses allocated.

    A replay lasts about as long as one Python loop over `model.parameters()`. So the walk through
    the model happens once, here, and `still_holds` only reads the tables that it found.
    """

    def __init__(self, model: nn.Module) -> None:
        # Not the model itself, which owns this: a cycle would keep it on the GPU after its `del`.
        _, *self._layers = modules = list(model.modules())
        self._children = [module._modules for module in modules if module._modules]
        self._parameters = [module._parameters for module in modules if module._parameters]
        self._recorded_children = [*map(dict.copy, self._children)]
        self._owners = [vars(each) for each in self._layers for _ in _settings_of(each)]
        self._settings = [name for each in self._layers for name in _settings_of(each)]
        self._hooks = _hook_tables(self._layers)
        # What is held cannot be freed, so no newcomer can take over its address.
        self._held = [weight.detach() for weight in model.parameters()]
        self._recorded = self._read()

    def still_holds(self) -> bool:
        same_layers = self._children == self._recorded_children and not any(self._hooks)
        return same_layers and self._read() == self._recorded

    def _read(self) -> list[object]:
        weights = [w for w in chain(*map(dict.values, self._parameters)) if w is not None]
        return [
            *map(type, self._layers),
            *map(dict.get, self._owners, self._settings),
            *map(torch.Tensor.data_ptr, weights),
            *map(torch.Tensor.numel, weights),
            *map(torch.Tensor.is_contiguous, weights),
            *map(attrgetter("dtype"), weights),
        ]


def needs_python(model: nn.Module) -> bool:
    """Whether a replay could lose something: a hook, a live dropout, or a layer of the user's."""
    _, *layers = model.modules()
    return any(_hook_tables(layers)) or any(
        not (isinstance(layer, BackendSwitch) or _is_pytorchs(layer))
        or (isinstance(layer, nn.Dropout) and layer.training and layer.p > 0)
        for layer in layers
    )


def _is_pytorchs(layer: nn.Module) -> bool:
    return type(layer).__module__.startswith("torch.nn.modules.")


def _hook_tables(layers: list[nn.Module]) -> list[object]:
    own = (table for layer in layers for table in (layer._forward_pre_hooks, layer._forward_hooks))
    return [_global_forward_pre_hooks, _global_forward_hooks, *own]


def _settings_of(module: nn.Module) -> list[str]:
    mode = ["training"] if isinstance(module, nn.Dropout) else []
    return mode + [name for name in SETTINGS if name in vars(module)]
