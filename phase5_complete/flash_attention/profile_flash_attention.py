"""Times every attention rung beside cuDNN, torch's FlashAttention-2 and, if installed, 4."""

import copy
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import torch
import torch.nn.functional as F
from torch.nn.attention import sdpa_kernel

import phase1_baseline
import phase4_fused
from phase5_complete.flash_attention import sweep
from phase5_complete.flash_attention.kernel import Kernel
from phase5_complete.flash_attention.operators import EXTENSION, RUNGS, attention
from phase5_complete.flash_attention.peers import FLASH_4, Shape, flash_attention_4, sdpa_backends
from utils.attention import AttentionInputs
from utils.attention.benchmark import working
from utils.cards import HOPPER, card_of
from utils.checking import compare, expected
from utils.results.records import Record, Section, Target, geometric_mean, speedups
from utils.timing import Within, Work
from utils.timing.benchmark import Timer, measure
from utils.timing.operators import time_closely, time_operators
from utils.timing.profiling import run_profile
from utils.timing.sweeps import (
    SWEEP_DRAWS,
    add_ideas,
    add_sweep,
    build_variants,
    sweep_dtype,
    sweep_seed,
)

HEADLINE_SHAPES = (
    Shape(1, 64, 1024, 128),
    Shape(2, 64, 4096, 128),
    Shape(4, 64, 8192, 128),
    Shape(2, 64, 4096, 128, causal=True),
    Shape(4, 32, 4096, 64),
    Shape(8, 8, 512, 64),
)
LADDER_SHAPE = Shape(4, 8, 2048, 64)  # every phase measures this one
EMULATOR_SHAPE = Shape(1, 1, 128, 64)
LENGTHS = (512, 1000, 2048, 3333, 8192, 12345, 32768)  # three are no multiple of any tile
ABLATION_SHAPES = (HEADLINE_SHAPES[0], HEADLINE_SHAPES[1], HEADLINE_SHAPES[4])

# Each adds its technique to the ones before.
TECHNIQUES = {
    "wgmma, TMA and a producer": "0",
    "+ ping-pong": "kPingPong",
    "+ softmax under the next product": "kOverlap",
    "+ persistent blocks": "kPersistent",
    "+ lazy rescaling": "kLazyRescale",
    "+ multicast": "kMulticast",
}
ABLATED = EXTENSION.launcher("wgmma_ablations.cu", capability=HOPPER)
ABLATIONS = {
    title: ABLATED.specialized(" | ".join(list(TECHNIQUES.values())[:count]))
    for count, title in enumerate(TECHNIQUES, start=1)
}
PHASE_4 = "phase 4 (FP32)"


class Case:
    """Random inputs of one shape, and the right answer for the first head and the last."""

    CHECKED_QUERIES = 512

    def __init__(self, shape: Shape, device: torch.device) -> None:
        self.shape, self.device = shape, device
        self.q, self.k, self.v = torch.randn(3, *shape[:4], device=device, dtype=torch.float16)
        self.rows = torch.linspace(0, shape.length - 1, self.CHECKED_QUERIES, device=device).long()
        visible = torch.arange(shape.length, device=device) <= self.rows[:, None]
        self.exact, self.plain = expected(
            phase1_baseline.attention,
            _end_heads(self.q)[:, self.rows],
            _end_heads(self.k),
            _end_heads(self.v),
            visible if shape.causal else None,
        )
        self.error_ratios: list[float] = []

    def rungs(self, *names: str) -> dict[str, Work]:
        call = partial(attention, self.q, self.k, self.v, is_causal=self.shape.causal)
        return {
            rung.name: partial(call, rung=rung.name)
            for rung in RUNGS
            if rung.name in names and not rung.launchers[0].why_not_on(self.device)
        }

    def peers(self) -> dict[str, Work]:
        sdpa = F.scaled_dot_product_attention
        call = partial(sdpa, self.q, self.k, self.v, is_causal=self.shape.causal)
        backends = sdpa_backends(self.device)
        return {name: Within(partial(sdpa_kernel, each), call) for name, each in backends.items()}

    def flash_attention_4(self) -> dict[str, Work]:
        """It takes [B, N, H, D], and gets its inputs so beforehand."""
        if not (attend := flash_attention_4(self.device)):
            return {}
        inputs = (x.transpose(1, 2).contiguous() for x in (self.q, self.k, self.v))
        call = partial(attend, *inputs, causal=self.shape.causal)
        call()  # which compiles it
        return {FLASH_4: call}

    def measure(
        self,
        name: str,
        ours: Mapping[str, Work],
        peers: Mapping[str, Work],
        timer: Timer = time_operators,
    ) -> list[Record]:
        return measure(self.shape.workload(name, self.device), ours, peers, self._verify, timer)

    def _verify(self, output: torch.Tensor) -> float:
        accuracy = compare(_end_heads(output)[:, self.rows], self.exact, self.plain)
        self.error_ratios.append(accuracy.error / accuracy.plain_error)
        return accuracy.error


def _end_heads(x: torch.Tensor) -> torch.Tensor:
    return torch.stack((x[0, 0], x[-1, -1]))


def profile(device: torch.device, out: Path) -> Section:
    section = Section("phase5_complete.flash_attention", "Phase 5: attention on tensor cores")
    if device.type != "cuda":
        case = Case(EMULATOR_SHAPE, device)
        section.records = case.measure("attention", case.rungs("wmma", "mma"), {})
        return section
    _climb(section, device)
    _headline(section, device)
    _lengths(section, device)
    _sweep(section, device)
    if card_of(device).runs(HOPPER):
        _ablations(section, device)
        _general_ideas(section, device)
    return section


def _climb(section: Section, device: torch.device) -> None:
    case = Case(LADDER_SHAPE, device)
    peers = case.peers()
    if any(rung.written for rung in phase4_fused.RUNGS):
        wide = [x.float() for x in (case.q, case.k, case.v)]
        for name, fused in working(section, {PHASE_4: phase4_fused.attention}, device).items():
            peers[name] = partial(fused, *wide)
    records = case.measure("attention", case.rungs("wmma", "mma", "wgmma"), peers)
    section.records += records
    for ratio in speedups(records, "wmma", PHASE_4):
        section.targets.append(Target("WMMA attention over phase 4", ratio, 2.0))


def _headline(section: Section, device: torch.device) -> None:
    records, error_ratios = [], []
    for shape in HEADLINE_SHAPES:
        case = Case(shape, device)
        ours = case.rungs("mma", "wgmma") or case.rungs("wmma")
        peers = case.peers() | (case.flash_attention_4() if "wgmma" in ours else {})
        records += case.measure("attention", ours, peers, time_closely)
        error_ratios += case.error_ratios
    section.records += records
    if ratios := speedups(records, "mma", "FlashAttention-2"):
        what = "sm_80 attention over FlashAttention-2, geometric mean of six shapes"
        section.targets.append(Target(what, geometric_mean(ratios), 0.9))
    if ratios := speedups(records, "wgmma", "cuDNN"):
        what = "Hopper attention over cuDNN by do_bench"
        section.targets += [
            Target(f"{what}, geometric mean of six shapes", geometric_mean(ratios), 1.05),
            Target(f"{what}, worst of six shapes", min(ratios), 1.0),
        ]
    if ratios := speedups(records, "wgmma", FLASH_4):
        what = f"Hopper attention over {FLASH_4} by do_bench, worst of six shapes"
        section.targets.append(Target(what, min(ratios), 1.0))
    if error_ratios:
        what = "Attention's error over plain FP16 PyTorch's, worst of six shapes"
        section.targets.append(Target(what, max(error_ratios), 2.0, higher_is_better=False))


def _lengths(section: Section, device: torch.device) -> None:
    for head_dim, causal in ((128, False), (128, True), (64, False), (64, True)):
        for length in LENGTHS:
            case = Case(Shape(1, 32, length, head_dim, causal), device)
            ours = case.rungs("wgmma") or case.rungs("mma") or case.rungs("wmma")
            best_peer = dict(list(case.peers().items())[:1])
            section.records += case.measure("attention by length", ours, best_peer)


def warm_up(device: torch.device) -> None:
    draws = [*sweep.draws(sweep_seed(), SWEEP_DRAWS), *sweep.EXAMPLES]
    build_variants(draws, partial(sweep.build_for, dtype=sweep_dtype(device), device=device))
    if card_of(device).runs(HOPPER):
        build_variants(ABLATIONS.values(), lambda launcher: launcher.load(device))


def _sweep(section: Section, device: torch.device) -> None:
    warm_up(device)
    draws = sweep.draws(sweep_seed(), SWEEP_DRAWS)
    cases = [sweep.Case(draw, sweep_dtype(device), device).measure() for draw in draws]
    add_sweep(section, "Attention over PyTorch's fastest back end", cases, goal=1.1)


def _general_ideas(section: Section, device: torch.device) -> None:
    """Each idea of the general rungs, on a shape that it is for, against the same call without."""
    cases = [sweep.Case(draw, torch.bfloat16, device) for draw in sweep.EXAMPLES]
    wide, masked, alone, grouped, short = cases
    for case in cases:
        section.records += case.measure("attention on other shapes")
    every_tile_mixed = copy.copy(masked)
    every_tile_mixed.mask = (
        torch.rand(masked.draw.batch, 1, masked.draw.queries, masked.draw.keys, device=device) < 0.5
    )
    without = {
        "tiles are skipped, or not masked": (masked, every_tile_mixed.ours()),
        "keys are split": (alone, alone.with_schedule(splits=1)),
        "a team merges its own shares": (short, short.with_schedule(team=1, splits=8)),
        "heads are packed": (grouped, grouped.with_schedule(packing=0)),
        "all, over the `wmma` rung": (wide, wide.ours("wmma")),
    }
    add_ideas(section, {idea: (str(c.draw), c.ours(), call) for idea, (c, call) in without.items()})


def _ablations(section: Section, device: torch.device) -> None:
    for shape in ABLATION_SHAPES:
        case = Case(shape, device)
        inputs = AttentionInputs.of(case.q, case.k, case.v, None, shape.causal, None)
        ours = {title: partial(Kernel(step, False), inputs) for title, step in ABLATIONS.items()}
        section.records += case.measure("Hopper attention, technique by technique", ours, {})


if __name__ == "__main__":
    run_profile(profile, __file__)
