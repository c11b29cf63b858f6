"""What shared memory and register blocking gain: for each step, and for attention as a whole."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

import phase1_baseline
import phase2_naive
import phase3_tiled
from utils.attention.benchmark import (
    by_rung,
    measure_attention,
    measure_steps,
    shapes_for,
    speed_targets,
    working,
)
from utils.results.records import Section
from utils.timing.builds import build_targets
from utils.timing.profiling import run_profile

SPEEDUP_OVER_NAIVE = 3.0
STEPS = {
    "shared_tiles": phase3_tiled.SHARED_TILES,
    "register_blocked": phase3_tiled.REGISTER_BLOCKED,
}


def profile(device: torch.device, out: Path) -> Section:
    section = Section("phase3_tiled", "Phase 3: tiles in shared memory and in registers")
    ours = by_rung(phase3_tiled.attention, phase3_tiled.RUNGS)
    earlier = working(section, by_rung(phase2_naive.attention, phase2_naive.RUNGS), device)
    for shape in shapes_for(device):
        records = measure_attention(shape, device, ours, phase1_baseline.attention, earlier)
        section.records += records
        section.targets += speed_targets(
            "phase 3 over phase 2", records, shape, "register_blocked", "naive", SPEEDUP_OVER_NAIVE
        )
    section.records += measure_steps(device, dict.fromkeys(earlier, phase2_naive.NAIVE) | STEPS)
    if device.type == "cuda":
        section.targets += build_targets("phase 3", phase3_tiled.RUNGS, device)
    return section


if __name__ == "__main__":
    run_profile(profile, __file__)
