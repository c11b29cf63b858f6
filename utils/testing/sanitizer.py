"""Runs the GPU tests under one of compute-sanitizer's tools, which watches the course's kernels.

    python -m utils.testing.sanitizer memcheck phase3_tiled -x

This module is also the pytest plugin of that run.
"""

import argparse
import contextlib
import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import torch

from utils.build.overrides import overriding_attributes
from utils.operators.tensors import HALVES

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ("memcheck", "racecheck")
FOUND_AN_ERROR = 86
# Under racecheck a right kernel can wait so long that Hopper's barriers take it for a deadlock.
PATIENCE_FLAG = "-DLADDER_SLOWDOWN=100"

# The name that stands before the last list of parameters, so after any __launch_bounds__.
_KERNEL = re.compile(r"__global__[^;{]*\b([a-z]\w*)\(")


def kernel_names() -> list[str]:
    folders = [*ROOT.glob("phase[0-9]*"), ROOT / "final"]
    files = (file for folder in folders for file in folder.rglob("*.cu*") if file.is_file())
    return sorted({name for file in files for name in _KERNEL.findall(file.read_text())})


def command(sanitizer: str, tool: str, pytest_arguments: list[str]) -> list[str]:
    # A mangled name holds each identifier after its length, so ours match no library's by chance.
    ours = "|".join(f"{len(name)}{name}" for name in kernel_names())
    return [
        *(sanitizer, "--tool", tool, "--error-exitcode", str(FOUND_AN_ERROR)),
        *("--kernel-name", f"regex={ours}", "--padding", "256", "--show-backtrace", "device"),
        *(sys.executable, "-m", "pytest", "-p", "utils.testing.sanitizer", "--target", "cuda"),
        *("--sanitizer", tool, "-m", "not slow and not emulator", *pytest_arguments),
    ]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--sanitizer", choices=TOOLS, help="the tool that this run is under")


def pytest_configure() -> None:
    os.environ["NVCC_APPEND_FLAGS"] = f"{os.environ.get('NVCC_APPEND_FLAGS', '')} {PATIENCE_FLAG}"


@pytest.fixture(autouse=True)
def suit_the_sanitizer(request: pytest.FixtureRequest) -> Iterator[None]:
    is_memcheck = request.config.getoption("--sanitizer") == "memcheck"
    with _an_allocation_for_each_tensor() if is_memcheck else products_in_fp32("CUDA"):
        yield


@contextlib.contextmanager
def _an_allocation_for_each_tensor() -> Iterator[None]:
    """PyTorch cuts tensors out of large blocks, inside which an overrun would look valid."""
    share_blocks, graph_type = torch.cuda.memory.caching_allocator_enable, torch.cuda.CUDAGraph
    begin, end = graph_type.capture_begin, graph_type.capture_end

    def begin_with_blocks(*arguments: Any, **options: Any) -> None:
        share_blocks(True)  # cudaMalloc cannot be captured
        begin(*arguments, **options)

    def end_with_blocks(graph: torch.cuda.CUDAGraph) -> None:
        end(graph)
        share_blocks(False)

    torch.cuda.init()
    share_blocks(False)
    with overriding_attributes(
        graph_type, capture_begin=begin_with_blocks, capture_end=end_with_blocks
    ):
        yield
    share_blocks(True)


@contextlib.contextmanager
def products_in_fp32(dispatch_key: str) -> Iterator[None]:
    """Makes PyTorch multiply halves as FP32, and round the result as its own kernels would.

    CUDA 13.0's racecheck dies in cuBLAS's FP16 kernels for Hopper, which the references call.
    """

    def multiply(product: Any, *operands: torch.Tensor, **factors: float) -> torch.Tensor:
        wide = [x.float() if x.dtype in HALVES else x for x in operands]
        return product.out(*wide, **factors, out=wide[0].new_empty(0)).to(operands[0].dtype)

    with torch.library._scoped_library("aten", "IMPL") as library:
        for name in ("mm", "addmm", "bmm", "baddbmm"):
            product = getattr(torch.ops.aten, name)
            library.impl(name, functools.partial(multiply, product), dispatch_key)
        yield


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("pytest_arguments", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer is None:
        sys.exit("compute-sanitizer is not on PATH. It is in the CUDA toolkit's bin folder.")
    return subprocess.call(command(sanitizer, arguments.tool, arguments.pytest_arguments))


if __name__ == "__main__":
    sys.exit(main())
