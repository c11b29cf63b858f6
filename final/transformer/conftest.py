"""Stand-ins that let the Transformer's Python be tested, and graded, without a kernel or a GPU."""

import contextlib
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import phase1_baseline
from final.transformer import capture, layers


@pytest.fixture
def reference_calls(monkeypatch):
    """Puts phase 1's operators in the kernels' place. Gives the list of the calls made to them."""
    calls = []

    def recorded(name):
        def call(*arguments, rung=None, **options):
            calls.append(SimpleNamespace(name=name, inputs=[*arguments, *options.values()]))
            calls[-1].result = getattr(phase1_baseline, name)(*arguments, **options)
            return calls[-1].result

        return call

    names = "attention", "gelu", "layer_norm", "linear", "mlp"
    monkeypatch.setattr(layers, "kernels", SimpleNamespace(**{n: recorded(n) for n in names}))
    return calls


class Tape(TorchDispatchMode):
    """A CUDA graph's behaviour on the CPU: a replay repeats each operator on the same tensors."""

    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **(options or {}))
        if not operator.is_view:
            # A detached tensor keeps today's address, even if a parameter is given new data.
            frozen = [a.detach() if isinstance(a, torch.Tensor) else a for a in arguments]
            self.steps.append((operator, frozen, options or {}, result))
        return result

    def replay(self):
        for operator, arguments, options, result in self.steps:
            result.copy_(operator(*arguments, **options))


@pytest.fixture
def graph_device(device, monkeypatch):
    """The device to capture graphs on. Without a GPU, a `Tape` stands in for the CUDA graph."""

    @contextlib.contextmanager
    def recording(stream=None):
        with Tape() as tape:
            yield tape
        for *_, result in tape.steps:
            result.fill_(torch.nan)  # a capture computes nothing

    if device.type == "cpu":
        monkeypatch.setattr(capture, "recording", recording)
    return device
