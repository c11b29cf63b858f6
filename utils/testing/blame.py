"""Whose fault an exception in a graded test is: the student's, or the test's own."""

from pathlib import Path

import pytest
import torch

from utils.build.errors import BuildError, LaunchError, NotWrittenYet, ToolchainError
from utils.emulator import KernelFault, TooLarge
from utils.testing.declarations import declared_files

# A kernel and its launcher can reach Python in no other way.
_VERDICTS = (
    *(AssertionError, pytest.fail.Exception, NotWrittenYet, BuildError, LaunchError),
    *(KernelFault, TooLarge, torch.AcceleratorError, torch.OutOfMemoryError, MemoryError),
)


def is_the_graders(error: BaseException, exercise: str, root: Path) -> bool:
    """An exercise in Python can cause any exception, and so can one whose files are not known."""
    if isinstance(error, _VERDICTS) or not isinstance(error, Exception):
        return False
    # After a kernel's fault, a library such as cuBLAS fails in its own words.
    if isinstance(error, RuntimeError) and torch.cuda.is_initialized():
        return isinstance(error, ToolchainError)
    files = declared_files(root, exercise)
    return bool(files) and not any(file.endswith(".py") for file in files)
