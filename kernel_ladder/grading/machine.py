"""What the grading machine has, as seen from inside the sandbox."""

import dataclasses
from typing import Any

import torch

from kernel_ladder.starter.contents import PACKAGE
from utils.build.errors import BuildError, ToolchainError
from utils.build.launcher import Launcher
from utils.cards import card_of
from utils.testing.nvcc_verdict import require_working_nvcc


def describe_machine() -> dict[str, Any]:
    """The card, if any. A compiler that does not work is found here, not blamed on a class."""
    probe = Launcher(PACKAGE / "probe.cu")
    has_gpu = torch.cuda.is_available()
    try:
        for device in ("cpu", "cuda") if has_gpu else ("cpu",):
            probe(torch.zeros(1, dtype=torch.int32, device=device), 1)
    except (BuildError, ToolchainError) as error:
        return {"error": str(error)}
    if has_gpu:
        return {"card": dataclasses.asdict(card_of(torch.device("cuda", 0)))}
    try:
        require_working_nvcc()
    except ToolchainError as error:
        return {"card": None, "without_nvcc": str(error)}
    return {"card": None}
