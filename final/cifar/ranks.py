"""Data parallelism: each rank takes a share of every batch, and all average their gradients."""

import contextlib
import os
from collections.abc import Iterator

import torch
import torch.distributed as dist


def rank() -> int:
    return dist.get_rank() if _joined() else 0


def count() -> int:
    return dist.get_world_size() if _joined() else 1


def average(*tensors: torch.Tensor) -> None:
    """Replaces each dense tensor by its mean over the ranks."""
    if count() > 1:
        for tensor in tensors:
            dist.all_reduce(tensor.div_(count()))  # divided first, so that FP16 cannot overflow


@contextlib.contextmanager
def joined(use_gpu: bool) -> Iterator[torch.device]:
    """This process's device. Under torchrun, the process also joins the other ranks meanwhile."""
    device = torch.device("cpu")
    if use_gpu:
        local_rank = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
        device = torch.device("cuda", local_rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
    if not dist.is_available() or not dist.is_torchelastic_launched():
        yield device
        return
    # NCCL refuses two ranks on one card.
    own_card = use_gpu and int(os.environ["LOCAL_WORLD_SIZE"]) <= torch.cuda.device_count()
    dist.init_process_group("nccl" if own_card else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def _joined() -> bool:
    return dist.is_available() and dist.is_initialized()
