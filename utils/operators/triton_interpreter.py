"""Runs Triton's launches on its interpreter, which takes CPU tensors and computes with NumPy."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import triton

# It keeps the language's min, max and print, so it must load before the interpreter replaces those.
import triton.compiler.code_generator
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpretedFunction, InterpreterError

from utils import emulator
from utils.build.errors import LaunchError
from utils.build.overrides import overriding_attributes

# The interpreter patches Triton for the whole process while it runs, so a GPU's launches wait too.
ONE_AT_A_TIME = threading.Lock()
MOST_IN_Y_OR_Z = 65_535

BeforeLaunch = Callable[[Any, dict[str, Any]], None]  # gets the kernel, and its arguments by name


@contextlib.contextmanager
def interpreting(before_launch: BeforeLaunch = lambda kernel, arguments: None) -> Iterator[None]:
    """TRITON_INTERPRET=1 would have to precede Triton's import, and would hold for a GPU too.

    Under `emulator.sampling()` a launch has its grid checked, and runs no program.
    """

    def launch(kernel: Any, *values: Any, grid: Any, warmup: bool, **named: Any) -> None:
        arguments = dict(zip(kernel.arg_names, values, strict=False)) | named
        before_launch(kernel, arguments)
        defaults = {each.name: each.default for each in kernel.params}
        _require_a_cards_grid(grid(defaults | arguments) if callable(grid) else grid)
        if emulator.is_sampling():
            return
        # The interpreter patches the modules that a kernel names, and tl.zeros names another.
        library = interpreter._patch_lang(triton.language.zeros.fn)
        try:
            InterpretedFunction(kernel.fn)[grid](*values, **named)
        except InterpreterError as error:  # its cause has the kernel's line
            raise error.__cause__ or error from None
        finally:
            library.restore()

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


def _require_a_cards_grid(grid: Sequence[int]) -> None:
    if any(side > MOST_IN_Y_OR_Z for side in grid[1:]):
        raise LaunchError(
            f"A GPU refuses the grid {tuple(grid)}: all sides but the first end at "
            f"{MOST_IN_Y_OR_Z:,}."
        )


def _patch_tensors(tensor: type, scope: Any, patch: Any = interpreter._patch_lang_tensor) -> None:
    """Triton 3.6 makes a loop's bound with int() of an array, which NumPy 2.4 refuses."""
    patch(tensor, scope)
    scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))
