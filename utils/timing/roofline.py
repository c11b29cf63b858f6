"""The two sides of a roofline: what an operator costs, and what the card can do at best."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from utils.checking.precision import tf32
from utils.timing import time_on_device

COPY_BYTES = 2**30  # far more than any L2 cache
GEMM_SIZE = 8192

# FLOPs for each element of the result, by convention: exp, erf and a comparison count as one.
FLOPS_PER_ELEMENT = {
    "add": 1,
    "addmm": 1,  # the bias; the product is counted with the other products
    "mul": 1,
    "sigmoid": 3,
    "silu": 4,
    "_softmax": 5,
    "native_layer_norm": 7,
    "gelu": 8,
}


@dataclass(frozen=True)
class Cost:
    flops: int
    bytes: int  # read from and written to global memory

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.flops + other.flops, self.bytes + other.bytes)

    @property
    def intensity(self) -> float:
        """Operational intensity, in FLOPs per byte."""
        return self.flops / self.bytes


@dataclass(frozen=True)
class Ceilings:
    bytes_per_second: float
    fp32_flops: float  # a second, on the CUDA cores
    fp16_flops: float  # a second, on the tensor cores


@functools.cache
def measure_ceilings(device: torch.device) -> Ceilings:
    """What a large copy and cuBLAS's large products reach on this card. Data sheets say more."""
    source = torch.randn(COPY_BYTES // 4, device=device)
    target = torch.empty_like(source)
    a, b = torch.randn(2, GEMM_SIZE, GEMM_SIZE, device=device)
    a16, b16 = a.half(), b.half()

    def per_second(amount: int, call: Callable[[], object]) -> float:
        # Timed one by one: the heat of a product would slow the copy that followed it.
        return amount / time_on_device({"": call})[""].median_ms * 1e3

    with torch.cuda.device(device), tf32(False):
        return Ceilings(
            bytes_per_second=per_second(2 * COPY_BYTES, lambda: target.copy_(source)),
            fp32_flops=per_second(2 * GEMM_SIZE**3, lambda: a @ b.T),
            fp16_flops=per_second(2 * GEMM_SIZE**3, lambda: a16 @ b16.T),
        )


def count_cost(function: Callable[..., object], *inputs: Any) -> Cost:
    """Runs PyTorch code, and adds up the cost of the operations that it dispatches.

    Each operation reads its inputs once and writes its result once. Views are free. Tensors on the
    "meta" device have no data, so that any size can be counted at once.
    """
    with torch.no_grad(), FlopCounterMode(display=False) as products, _Meter() as meter:
        function(*inputs)
    return meter.cost + Cost(products.get_total_flops(), 0)


class _Meter(TorchDispatchMode):
    """Counts all bytes, and the FLOPs of everything but matrix products."""

    cost = Cost(0, 0)

    def __torch_dispatch__(
        self, operation: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        result = operation(*arguments, **(keywords or {}))
        name = operation.overloadpacket.__name__
        if operation.is_view or name == "_unsafe_view":
            return result
        output = result[0] if isinstance(result, tuple) else result
        inputs = [value for value in arguments if isinstance(value, torch.Tensor)]
        if name == "embedding":
            inputs[0] = output  # only the rows that are looked up are read
        moved = sum(tensor.nbytes for tensor in (*inputs, output))
        self.cost += Cost(FLOPS_PER_ELEMENT.get(name, 0) * output.numel(), moved)
        return result
