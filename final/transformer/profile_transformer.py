"""Times the optimized Transformer over a grid of sizes, against PyTorch at four levels of effort.

Every time is the host's clock around one synchronised call, from ids on the GPU to logits there.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import itertools
from functools import partial

import torch

from final.transformer.rungs_used import rungs_used
from final.transformer.variants import AUTOTUNED, COMPILED, FP16, FP32, OURS, Size, Variants
from phase5_complete.gemm.sweep import Draw, build_for
from utils.build.errors import NotWrittenYet
from utils.checking import compare
from utils.results.records import Record, Section, Target, geometric_mean, speedups
from utils.timing import time_by_wall_clock
from utils.timing.benchmark import Workload, measure
from utils.timing.profiling import run_profile
from utils.timing.sweeps import build_variants

SIZES = tuple(Size(hidden, layers) for hidden in (512, 768) for layers in (4, 6))
SHAPES = tuple(itertools.product((1, 4, 8), (128, 256, 512)))
# torch.compile takes seconds for each point, so it runs at three of them.
COMPILED_SIZE, COMPILED_SHAPES = SIZES[0], ((1, 128), (4, 256), (8, 512))
EMULATOR_SIZE, EMULATOR_SHAPE = Size(hidden=64, layers=1, ff=128, vocabulary=128), (1, 16)
SECONDS_EACH, SECONDS_EACH_IF_COMPILED = 0.012, 0.1

SAME_WORK = (
    f"All variants have the same weights. {FP32} is the baseline with TF32 off; the FP16 peers use "
    "SDPA. torch.compile has static shapes, and the targets take the faster of its default mode "
    "and max-autotune. Every variant takes new ids in each call, which the peers' graphs copy in. "
    "Those graphs leave the logits in a buffer that the next call overwrites; ours returns a new "
    "tensor, and checks that no weight has moved."
)


def profile(device: torch.device, out: Path) -> Section:
    section = Section("final.transformer", "The optimized Transformer")
    on_gpu = device.type == "cuda"
    error_ratios = []
    rungs: dict[str, dict[str, str]] = {}
    try:
        for size in SIZES if on_gpu else (EMULATOR_SIZE,):
            variants = Variants(size, device)
            for shape in SHAPES if on_gpu else (EMULATOR_SHAPE,):
                records, error_ratio = _measure(variants, shape)
                section.records += records
                error_ratios.append(error_ratio)
                point = f"B={shape[0]} N={shape[1]} hidden={size.hidden}"
                rungs[point] = rungs_used(variants.ours, shape)
    except NotWrittenYet as unwritten:
        section.notes.append(f"The Transformer is left out, as it needs what is {unwritten}.")
        return section
    _report_rungs(section, rungs)
    if on_gpu:
        section.targets = _targets(section.records, max(error_ratios))
        section.notes.append(SAME_WORK)
    return section


def warm_up(device: torch.device) -> None:
    """Fills torch.compile's cache, and builds the products' variants.

    max-autotune is left out: it would choose its kernels on a crowded card, and keep them.
    """
    layers = [
        (Draw(batch * length, n, k), activation)
        for size, (batch, length) in itertools.product(SIZES, SHAPES)
        for n, k, activation in size.products()
    ]
    build_variants(layers, lambda layer: build_for(layer[0], torch.float16, device, layer[1]))
    variants = Variants(COMPILED_SIZE, device)
    with torch.no_grad():
        for shape in COMPILED_SHAPES:
            variants.compiled(variants.random_ids(shape))


@torch.no_grad()
def _measure(variants: Variants, shape: tuple[int, int]) -> tuple[list[Record], float]:
    """The records of one point, and our largest error over that of PyTorch in FP16."""
    size, ids = variants.size, variants.random_ids(shape)
    variants.ours(ids)
    accuracy = compare(variants.ours(ids), variants.fp64(ids), variants.fp16(ids))
    compiled = size == COMPILED_SIZE and shape in COMPILED_SHAPES
    sizes = {"B": shape[0], "N": shape[1], "hidden": size.hidden, "layers": size.layers}
    flops, moved = size.flops(*shape), size.bytes(*shape)
    seconds_each = SECONDS_EACH_IF_COMPILED if compiled else SECONDS_EACH
    records = measure(
        Workload("transformer", sizes, torch.float16, ids.device, flops, moved),
        ours={OURS: partial(variants.ours, ids)},
        peers=variants.peers(ids, compiled) if ids.is_cuda else {},
        verify=lambda logits: accuracy.error,
        timer=partial(time_by_wall_clock, seconds_each=seconds_each),
    )
    return records, accuracy.error / accuracy.plain_error


def _report_rungs(section: Section, rungs: dict[str, dict[str, str]]) -> None:
    steps = list(next(iter(rungs.values())))
    rows = [[point, *used.values()] for point, used in rungs.items()]
    section.add_table("The rung that ran each step", ["shape", *steps], rows)


def _targets(records: list[Record], error_ratio: float) -> list[Target]:
    over_fp32 = speedups(records, OURS, FP32)
    over_compiled = list(map(min, *(speedups(records, OURS, x) for x in (COMPILED, AUTOTUNED))))
    return [
        Target(f"Transformer over {FP32}, at the grid's worst point", min(over_fp32), 5),
        Target(f"Transformer over {COMPILED}, geometric mean", geometric_mean(over_compiled), 1.35),
        Target(f"Transformer over {COMPILED}, at its worst point", min(over_compiled), 1.0),
        Target(f"Logits' error over that of {FP16}, at worst", error_ratio, 2, "x", False),
    ]


if __name__ == "__main__":
    run_profile(profile, __file__)
