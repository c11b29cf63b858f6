"""Installs nvcc from PyPI where there is a GPU but no toolkit. `make` runs this once."""

import shlex
import subprocess
import sys

# NVIDIA's packages for CUDA 12 hold the assembler, but not nvcc itself.
_FIRST_WITH_NVCC = 13


def install_command(cuda: str) -> list[str] | None:
    """What installs the compiler of CUDA release `cuda`, such as "13.0", if pip can."""
    if int(cuda.partition(".")[0]) < _FIRST_WITH_NVCC:
        return None
    package = f"cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]=={cuda}.*"
    return [sys.executable, "-m", "pip", "install", package]


def mend(cuda: str) -> str:
    command = install_command(cuda)
    return shlex.join(command) if command else f"conda install -c conda-forge cuda-nvcc={cuda}"


def main() -> None:
    import torch

    from utils.build.errors import ToolchainError
    from utils.build.nvcc import find_nvcc

    if not torch.cuda.is_available():
        return
    try:
        find_nvcc()
    except ToolchainError:
        cuda = str(torch.version.cuda)
        if command := install_command(cuda):
            sys.exit(subprocess.call(command))
        print(f"Kernels need nvcc. Install the CUDA {cuda} toolkit, or run: {mend(cuda)}")


if __name__ == "__main__":
    main()
