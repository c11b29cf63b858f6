"""Runs the GPU tests under one of compute-sanitizer's tools, which watches the course's kernels.

    python -m utils.testing.sanitizer memcheck phase3_tiled -x

This module is also the pytest plugin of that run.
"""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import torch

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ("memcheck", "racecheck", "synccheck")
FOUND_AN_ERROR = 86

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
        *("-m", "not slow and not emulator", *pytest_arguments),
    ]


@pytest.fixture(autouse=True)
def one_allocation_for_each_tensor(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """PyTorch cuts tensors out of large blocks, inside which an overrun would look valid."""
    share_blocks = torch.cuda.memory.caching_allocator_enable
    begin, end = torch.cuda.CUDAGraph.capture_begin, torch.cuda.CUDAGraph.capture_end

    def begin_with_blocks(*arguments: Any, **options: Any) -> None:
        share_blocks(True)  # cudaMalloc cannot be captured
        begin(*arguments, **options)

    def end_with_blocks(graph: torch.cuda.CUDAGraph) -> None:
        end(graph)
        share_blocks(False)

    monkeypatch.setattr(torch.cuda.CUDAGraph, "capture_begin", begin_with_blocks)
    monkeypatch.setattr(torch.cuda.CUDAGraph, "capture_end", end_with_blocks)
    torch.cuda.init()
    share_blocks(False)
    yield
    share_blocks(True)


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
