"""Runs one profile script: prints what it found, and saves the plots."""

from collections.abc import Callable
from pathlib import Path

import torch

from utils.records import Section

Profile = Callable[[torch.device, Path], Section]


def run_profile(profile: Profile, script: str) -> None:
    """The `__main__` of a profile script. Its files go to `results/` beside it."""
    out = Path(script).resolve().parent / "results"
    out.mkdir(exist_ok=True)
    section = profile(torch.device("cuda" if torch.cuda.is_available() else "cpu"), out)
    for record in section.records:
        print(record.operator, record.shape_text, record.variant, record.time_ms or record.counts)
    print(*section.targets, *section.notes, sep="\n")
