"""Makes a GPU usable: installs nvcc if there is none, or says what is amiss. `make` runs this."""

import subprocess
import sys

from kernel_ladder.health import unused_gpu


def main() -> None:
    import torch

    from utils.build.errors import ToolchainError
    from utils.build.toolkit import find_nvcc, install_command

    if not torch.cuda.is_available():
        if warning := unused_gpu():
            print(warning)
        return
    try:
        find_nvcc()
    except ToolchainError as error:
        if command := install_command():
            sys.exit(subprocess.call(command))
        print(error)


if __name__ == "__main__":
    main()
