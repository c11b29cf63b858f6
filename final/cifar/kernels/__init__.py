"""The training step's own kernels. Each `.cu` file says what its launcher takes.

They write into buffers that the caller owns, which must be dense and 16-byte aligned.
"""

from pathlib import Path

import torch

from utils.build.launcher import Launcher

HERE = Path(__file__).parent
MAX_PARTS = 256  # kMaxParts in channels.cuh
LOGIT_COLUMNS = 16  # kColumns in cross_entropy.cu

gather_batch = Launcher(HERE / "gather_batch.cu")
batch_statistics = Launcher(HERE / "batch_statistics.cu")
norm_pool = Launcher(HERE / "norm_pool.cu")
norm_pool_backward = Launcher(HERE / "norm_pool_backward.cu")
leaky_relu = Launcher(HERE / "leaky_relu.cu")
activate = Launcher(HERE / "activate.cu")
activate_backward = Launcher(HERE / "activate.cu", "activate_backward")
cross_entropy = Launcher(HERE / "cross_entropy.cu")
adam = Launcher(HERE / "adam.cu")


def new_parts(channels: int, device: torch.device) -> torch.Tensor:
    """Scratch for the partial sums of `batch_statistics` and `norm_pool_backward`."""
    return torch.empty(2, channels, MAX_PARTS, device=device)
