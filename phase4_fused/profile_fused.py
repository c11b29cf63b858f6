"""What fusion gains in time and in memory, as the sequence grows."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

import phase1_baseline
import phase3_tiled
import phase4_fused
from utils.attention.benchmark import (
    EMULATED,
    LONG,
    SHORT,
    Shape,
    by_rung,
    measure_attention,
    speed_targets,
    working,
)
from utils.checking import Operator
from utils.results.records import Section, Target
from utils.timing.builds import build_targets
from utils.timing.profiling import run_profile

SPEEDUP_OVER_PYTORCH = 1.5
GROWING = [LONG._replace(N=length) for length in (256, 512, 1024, LONG.N, 4096)]


def peak_allocation(attention: Operator, shape: Shape, device: torch.device) -> int:
    """The most bytes that one call holds at a time: its output counts, its inputs do not."""
    inputs = shape.draw(device)
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    attention(*inputs)
    return torch.cuda.max_memory_allocated(device) - before


def profile(device: torch.device, out: Path) -> Section:
    section = Section("phase4_fused", "Phase 4: one fused kernel")
    reference = phase1_baseline.attention
    ours = by_rung(phase4_fused.attention, phase4_fused.RUNGS)
    if device.type != "cuda":
        section.records += measure_attention(EMULATED, device, ours, reference)
        return section

    earlier = working(section, by_rung(phase3_tiled.attention, phase3_tiled.RUNGS[:1]), device)
    for shape in (SHORT, *GROWING):
        section.records += measure_attention(shape, device, ours, reference, earlier)
    section.targets += speed_targets(
        "phase 4 over plain PyTorch",
        section.records,
        LONG,
        "tuned",
        "PyTorch",
        SPEEDUP_OVER_PYTORCH,
    )
    peaks = {
        name: {str(shape.N): peak_allocation(attention, shape, device) for shape in GROWING}
        for name, attention in {"PyTorch": reference, **earlier, **ours}.items()
    }
    section.data["peak_memory"] = peaks
    if ours:
        peak = max(peaks[name][str(LONG.N)] for name in ours)
        scores_bytes = LONG.B * LONG.H * LONG.N**2 * torch.float32.itemsize
        output_bytes = scores_bytes // LONG.N * LONG.D
        what = f"phase 4's peak allocation over its output's size at {LONG}"
        section.targets.append(Target(what, peak / output_bytes, 1.0, higher_is_better=False))
        row = [peak // 2**20, output_bytes // 2**20, scores_bytes // 2**20]
        columns = ["the fused kernels allocate", "the output", "one matrix of scores"]
        section.add_table(f"Memory at {LONG}, in MiB", columns, [row])
    section.targets += build_targets("phase 4", phase4_fused.RUNGS, device)
    return section


if __name__ == "__main__":
    run_profile(profile, __file__)
