"""Installs nvcc if there is none, or says what is amiss. `make` and the autograder run this."""

import subprocess
import sys

from kernel_ladder.health import unused_gpu
from utils.testing.scores import UNCHECKED


def main() -> None:
    import torch

    from utils.build.errors import ToolchainError
    from utils.build.toolkit import FIRST_ON_PYPI, find_nvcc, install_command

    has_gpu = torch.cuda.is_available()
    if not has_gpu and (warning := unused_gpu()):
        print(warning)
    try:
        find_nvcc()
    except ToolchainError as error:
        if has_gpu and (command := install_command()):
            sys.exit(subprocess.call(command))
        if has_gpu:
            print(error)
            return
        # Without a GPU nvcc only judges sources, so any release will do, and none stops nothing.
        command = install_command(FIRST_ON_PYPI) if sys.platform == "linux" else None
        if command is None or subprocess.call(command) != 0:
            print(f"There is no nvcc, so verdicts will say: {UNCHECKED}")


if __name__ == "__main__":
    main()
