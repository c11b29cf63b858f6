"""What every operator owes its callers, whatever it computes.

Each check takes the operator and its inputs; bind options such as `rung` with `functools.partial`.
"""

from functools import partial
from typing import Any

import pytest
import torch

from utils.checking import Operator
from utils.operators.cuda_graphs import recording


def skip_without_memory(device: torch.device, needed_bytes: float) -> None:
    torch.cuda.empty_cache()  # or what earlier tests have freed would count as taken
    if torch.cuda.mem_get_info(device)[0] < needed_bytes:
        pytest.skip(f"needs {needed_bytes / 2**30:.0f} GiB of free GPU memory")


def check_refuses_backward(operator: Operator, first: torch.Tensor, *others: Any) -> None:
    result = operator(first.detach().requires_grad_(), *others)
    with pytest.raises(RuntimeError, match="forward-only"):
        result.sum().backward()
    _check_refuses_tangents(operator, first, *others)


def check_differentiable(operator: Operator, first: torch.Tensor, *others: Any) -> None:
    """A backward pass may be repeated, takes an expanded gradient, and compiles. Other derivatives
    are errors."""
    leaf = first.detach().requires_grad_()
    result = operator(leaf, *others)
    (once,) = torch.autograd.grad(result, leaf, torch.ones_like(result), retain_graph=True)
    (again,) = torch.autograd.grad(result.sum(), leaf, retain_graph=True)
    torch.testing.assert_close(again, once)
    with pytest.raises(NotImplementedError, match="no second derivatives"):
        torch.autograd.grad(result.sum(), leaf, create_graph=True)
    torch.compiler.reset()
    compiled = torch.compile(operator, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(torch.autograd.grad(compiled(leaf, *others).sum(), leaf)[0], once)
    _check_refuses_tangents(operator, first, *others)


def _check_refuses_tangents(operator: Operator, first: torch.Tensor, *others: Any) -> None:
    for call in (operator, torch.func.functionalize(operator)):
        with pytest.raises(RuntimeError, match="forward-only"):
            torch.func.jvp(partial(_with_rest, call, others), (first,), (torch.ones_like(first),))


def _with_rest(operator: Operator, others: tuple[Any, ...], first: torch.Tensor) -> torch.Tensor:
    return operator(first, *others)


def check_traces_whole(operator: Operator, *inputs: Any) -> None:
    """torch.compile takes the call without a graph break, and gets the same result."""
    torch.compiler.reset()
    compiled = torch.compile(operator, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert torch.equal(compiled(*inputs), operator(*inputs))


def check_registration(registered: Any, *arguments: Any) -> None:
    """Its schema and its fake are true. On a GPU, it also keeps to the current stream."""
    torch.library.opcheck(registered, arguments, test_utils=("test_schema", "test_faketensor"))
    if arguments[0].is_cuda:
        check_side_stream(registered, *arguments)


def check_autocast(operator: Operator, reference: Operator, *inputs: Any, **options: Any) -> None:
    """Under autocast the result is PyTorch's, in PyTorch's dtype, and compiled it is the same."""
    torch.compiler.reset()
    compiled = torch.compile(operator, fullgraph=True, backend="aot_eager")
    with torch.no_grad(), torch.autocast(inputs[0].device.type, torch.float16):
        result, wanted = operator(*inputs, **options), reference(*inputs, **options)
        assert torch.equal(compiled(*inputs, **options), result)
    rounding = 4 * torch.finfo(torch.float16).eps
    torch.testing.assert_close(result, wanted, rtol=rounding, atol=rounding * wanted.std().item())


def check_side_stream(operator: Operator, first: torch.Tensor, *others: Any) -> None:
    """The first input arrives late on a side stream, so a kernel on another stream reads zeros."""
    wanted = operator(first, *others)
    late = torch.zeros_like(first)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        result = operator(late.copy_(first), *others)
    torch.cuda.synchronize()
    torch.testing.assert_close(result, wanted, rtol=0, atol=0)


def check_graph_replay(operator: Operator, first: torch.Tensor, *others: Any) -> None:
    """A captured call, replayed on new values, gives what an eager call on them does."""
    static = first.clone()
    stale = operator(static, *others)
    with recording() as graph:
        result = operator(static, *others)
    static.normal_()
    graph.replay()
    assert torch.equal(result, operator(static, *others))
    assert not torch.equal(result, stale)


def check_second_gpu(operator: Operator, *inputs: Any) -> None:
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    moved = [x.to("cuda:1") if isinstance(x, torch.Tensor) else x for x in inputs]
    result = operator(*moved)
    assert result.device == torch.device("cuda:1")
    assert torch.cuda.current_device() == 0
    torch.testing.assert_close(result.cpu(), operator(*inputs).cpu())
