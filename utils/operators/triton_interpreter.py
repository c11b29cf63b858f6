"""Runs Triton's launches on its interpreter, which takes CPU tensors and computes with NumPy."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import triton

# It keeps the language's min, max and print, so it must load before the interpreter replaces those.
import triton.compiler.code_generator
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpretedFunction, InterpreterError

from utils.build.errors import LaunchError
from utils.build.overrides import overriding_attributes

# The interpreter patches Triton for the whole process while it runs, so a GPU's launches wait too.
ONE_AT_A_TIME = threading.Lock()
MOST_IN_Y_OR_Z = 65_535


@dataclass(frozen=True)
class Launch:
    kernel: Any
    arguments: dict[str, Any]  # by name
    grid: tuple[int, ...]
    run: Callable[[tuple[int, ...]], None]  # runs the programs of the grid that it is given


@contextlib.contextmanager
def interpreting(
    serve: Callable[[Launch], None] = lambda launch: launch.run(launch.grid),
) -> Iterator[None]:
    """TRITON_INTERPRET=1 would have to precede Triton's import, and would hold for a GPU too."""

    def launch(kernel: Any, *values: Any, grid: Any, warmup: bool, **named: Any) -> None:
        def run(sides: tuple[int, ...]) -> None:
            # The interpreter patches the modules that a kernel names, and tl.zeros names another.
            library = interpreter._patch_lang(triton.language.zeros.fn)
            try:
                InterpretedFunction(kernel.fn)[sides](*values, **named)
            except InterpreterError as error:  # its cause has the kernel's line
                raise error.__cause__ or error from None
            finally:
                library.restore()

        arguments = dict(zip(kernel.arg_names, values, strict=False)) | named
        defaults = {each.name: each.default for each in kernel.params}
        sides = tuple(grid(defaults | arguments) if callable(grid) else grid)
        _require_a_cards_grid(sides)
        serve(Launch(kernel, arguments, sides, run))

    def launch_untuned(tuner: Any, *values: Any, **named: Any) -> None:
        tuner.fn.run(*values, **named, **tuner.configs[0].all_kwargs())

    def call(function: Any, *values: Any, **named: Any) -> Any:
        return InterpretedFunction(function.fn).rewrite()(*values, **named)

    with (
        ONE_AT_A_TIME,
        overriding_attributes(triton.JITFunction, run=launch, __call__=call),
        overriding_attributes(triton.runtime.Autotuner, run=launch_untuned),
        overriding_attributes(interpreter, _patch_lang_tensor=_patch_tensors),
        np.errstate(all="ignore"),  # a GPU overflows to inf without a word
    ):
        yield


def _require_a_cards_grid(grid: tuple[int, ...]) -> None:
    if any(side > MOST_IN_Y_OR_Z for side in grid[1:]):
        raise LaunchError(
            f"A GPU refuses the grid {grid}: all sides but the first end at {MOST_IN_Y_OR_Z:,}."
        )


def _patch_tensors(tensor: type, scope: Any, patch: Any = interpreter._patch_lang_tensor) -> None:
    """Triton 3.6 makes a loop's bound with int() of an array, which NumPy 2.4 refuses."""
    patch(tensor, scope)
    scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))
