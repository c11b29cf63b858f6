"""Launches a Triton kernel: autotuned on a GPU, on Triton's interpreter for CPU tensors."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import triton

from utils.operators.plans import Plan, Plans
from utils.operators.triton_interpreter import ONE_AT_A_TIME, interpreting

# Below this many elements the launch takes longer than the kernel, and tuning would buy nothing.
SMALLEST_TUNED = 1 << 20


class TritonKernel:
    """`kernel`, which writes its first argument. The first of `configs` serves untuned calls."""

    def __init__(self, kernel: Any, configs: Sequence[triton.Config], key: Sequence[str]) -> None:
        self._kernel, self._default = kernel, configs[0]
        quick = partial(triton.testing.do_bench, warmup=1, rep=5)
        self._tuned = triton.autotune(list(configs), list(key), do_bench=quick)(kernel)
        self._launches = Plans()

    def __call__(self, grid: Any, out: torch.Tensor, *arguments: Any, **constants: Any) -> None:
        if not out.is_cuda:
            return self._interpret(grid, out, *arguments, **constants, **self._default.kwargs)
        gpu, is_large, values = out.get_device(), out.numel() >= SMALLEST_TUNED, (out, *arguments)
        signature = gpu, is_large, *map(_signature_of, values), *constants.items()
        with torch.cuda.device(gpu):
            if launch := self._launches.get(signature):
                return launch(grid, values)
            tunes = is_large and not torch.cuda.is_current_stream_capturing()
            kernel = self._tuned if tunes else self._kernel
            options = {} if tunes else self._default.all_kwargs()
            with ONE_AT_A_TIME:
                compiled = kernel[grid](*values, **constants, **options)
                named = constants | (kernel.best_config.kwargs if tunes else options)
        if tunes == is_large and isinstance(self._kernel, triton.JITFunction):
            self._launches.make(signature, partial(self._bound, compiled, len(values), named))

    def _bound(self, compiled: Any, given: int, named: dict[str, Any]) -> Plan[None]:
        """Skips Triton's search for the compiled kernel, which takes longer than its launch."""
        names = self._kernel.arg_names
        rest = [named.get(each.name, each.default) for each in self._kernel.params[given:]]

        def launch(grid: Any, values: tuple[Any, ...]) -> None:
            values = (*values, *rest)
            sides = grid(dict(zip(names, values, strict=True))) if callable(grid) else grid
            compiled[(*sides, 1, 1)[:3]](*values)

        return launch

    def _interpret(self, grid: Any, out: torch.Tensor, *arguments: Any, **constants: Any) -> None:
        if out.dtype == torch.bfloat16:  # which the interpreter rounds wrongly
            wide = [x.float() if isinstance(x, torch.Tensor) else x for x in (out, *arguments)]
            self._interpret(grid, *wide, **constants)
            out.copy_(wide[0])
            return

        with interpreting():
            self._kernel[grid](out, *arguments, **constants)


def _signature_of(value: Any) -> tuple[object, object]:
    """All that Triton may compile into a kernel: a number itself, and a pointer's alignment."""
    if isinstance(value, torch.Tensor):
        return value.dtype, value.data_ptr() % 16
    return type(value), value
