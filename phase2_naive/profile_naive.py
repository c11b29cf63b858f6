"""The naive kernels beside PyTorch: the warm-up, each step of attention, and the whole."""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

import phase1_baseline
import phase2_naive
from phase2_naive import addition
from utils.attention.benchmark import by_rung, measure_attention, measure_steps, shapes_for
from utils.checking import compare, expected
from utils.results.records import Record, Section
from utils.timing.benchmark import Workload, measure
from utils.timing.builds import build_targets
from utils.timing.profiling import run_profile


def measure_vector_add(device: torch.device) -> list[Record]:
    count = 2**26 if device.type == "cuda" else 2**12
    a, b = torch.randn(2, count, device=device)
    exact, plain = expected(torch.add, a, b)
    ours = by_rung(phase2_naive.vector_add, addition.RUNGS)
    return measure(
        Workload("vector_add", {"n": count}, a.dtype, device, count, 3 * a.nbytes),
        {name: partial(add, a, b) for name, add in ours.items()},
        {"PyTorch": partial(torch.add, a, b)},
        lambda output: compare(output, exact, plain).error,
    )


def profile(device: torch.device, out: Path) -> Section:
    section = Section("phase2_naive", "Phase 2: naive kernels")
    ours = by_rung(phase2_naive.attention, phase2_naive.RUNGS)
    for shape in shapes_for(device):
        section.records += measure_attention(shape, device, ours, phase1_baseline.attention)
    section.records += measure_steps(device, {"naive": phase2_naive.NAIVE})
    section.records += measure_vector_add(device)
    if device.type == "cuda":
        section.targets += build_targets("phase 2", [*phase2_naive.RUNGS, *addition.RUNGS], device)
    return section


if __name__ == "__main__":
    run_profile(profile, __file__)
