"""Launches a Triton kernel: autotuned on a GPU, on Triton's interpreter for CPU tensors."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import torch
import triton

from utils.operators.triton_interpreter import ONE_AT_A_TIME, interpreting

# Below this many elements the launch takes longer than the kernel, and tuning would buy nothing.
SMALLEST_TUNED = 1 << 20


class TritonKernel:
    """`kernel`, which writes its first argument. The first of `configs` serves untuned calls."""

    def __init__(self, kernel: Any, configs: Sequence[triton.Config], key: Sequence[str]) -> None:
        self._kernel, self._default = kernel, configs[0]
        quick = partial(triton.testing.do_bench, warmup=1, rep=5)
        self._tuned = triton.autotune(list(configs), list(key), do_bench=quick)(kernel)
        self._keyed = [kernel.arg_names.index(name) - 1 for name in key]  # among `arguments`
        # The autotuner's own look-up builds several dicts in each call.
        self._chosen: dict[Hashable, dict[str, Any]] = {}

    def __call__(self, grid: Any, out: torch.Tensor, *arguments: Any, **constants: Any) -> None:
        if not out.is_cuda:
            return self._interpret(grid, out, *arguments, **constants, **self._default.kwargs)
        is_large = out.numel() >= SMALLEST_TUNED
        keyed = [arguments[i] for i in self._keyed if i < len(arguments)]
        key = out.dtype, *keyed, *constants.values()
        with ONE_AT_A_TIME, torch.cuda.device(out.get_device()):
            if is_large and (chosen := self._chosen.get(key)):
                self._kernel[grid](out, *arguments, **constants, **chosen)
            elif is_large and not torch.cuda.is_current_stream_capturing():
                self._tuned[grid](out, *arguments, **constants)
                self._chosen[key] = self._tuned.best_config.all_kwargs()
            else:
                self._kernel[grid](out, *arguments, **constants, **self._default.all_kwargs())

    def _interpret(self, grid: Any, out: torch.Tensor, *arguments: Any, **constants: Any) -> None:
        if out.dtype == torch.bfloat16:  # which the interpreter rounds wrongly
            wide = [x.float() if isinstance(x, torch.Tensor) else x for x in (out, *arguments)]
            self._interpret(grid, *wide, **constants)
            out.copy_(wide[0])
            return

        with interpreting():
            self._kernel[grid](out, *arguments, **constants)
