"""Times GELU and Swish against a plain copy, which moves the same bytes and computes nothing."""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import torch

import phase1_baseline
from phase5_complete import activations
from utils.checking import Operator, compare, expected
from utils.operators.tensors import FLOATS
from utils.results.records import Record, Section, Target, speedups
from utils.timing.benchmark import Workload, measure
from utils.timing.operators import time_briefly
from utils.timing.profiling import run_profile

GPU_SHAPE, EMULATOR_SHAPE = (65536, 1024), (8, 1024)
FLOPS_PER_ELEMENT = 8
SHARE_OF_COPY, TRITON_SHARE_OF_COPY = 90, 85  # percent

OPERATORS: dict[str, tuple[Operator, Operator]] = {
    "gelu": (activations.gelu, phase1_baseline.gelu),
    "gelu_tanh": (
        partial(activations.gelu, approximate="tanh"),
        partial(phase1_baseline.gelu, approximate="tanh"),
    ),
    "swish": (activations.swish, phase1_baseline.swish),
}


def profile(device: torch.device, out: Path) -> Section:
    on_gpu = device.type == "cuda"
    section = Section("phase5_complete.activations", "Phase 5: GELU and Swish")
    for name in OPERATORS:
        records = []
        for dtype in FLOATS if on_gpu else (torch.float16,):
            x = torch.randn(GPU_SHAPE if on_gpu else EMULATOR_SHAPE, device=device, dtype=dtype)
            records += _measure(name, x)
        section.records += records
        if shares := speedups(records, "vectorized", "copy"):
            what = f"{name}: share of a copy's bandwidth, in the slowest dtype"
            section.targets.append(Target(what, 100 * min(shares), SHARE_OF_COPY, "%"))
        if shares := speedups(records, "triton", "copy"):
            what = f"{name} in Triton: share of a copy's bandwidth, in the slowest dtype"
            section.targets.append(Target(what, 100 * min(shares), TRITON_SHARE_OF_COPY, "%"))
    return section


def _measure(name: str, x: torch.Tensor) -> list[Record]:
    ours, reference = OPERATORS[name]
    exact, plain = expected(reference, x)
    shape = {"rows": x.shape[0], "width": x.shape[1]}
    # The emulator counts what CUDA kernels do, and would see nothing of Triton's.
    usable = [rung for rung in activations.RUNGS[::-1] if rung.why_not(x.device) is None]
    rungs = [rung.name for rung in usable if x.is_cuda or rung.launchers]
    return measure(
        Workload(name, shape, x.dtype, x.device, FLOPS_PER_ELEMENT * x.numel(), 2 * x.nbytes),
        ours={rung: partial(ours, x, rung=rung) for rung in rungs},
        peers={"PyTorch": partial(reference, x), "copy": x.clone},
        verify=lambda y: compare(y, exact, plain).error,
        timer=time_briefly,
    )


if __name__ == "__main__":
    run_profile(profile, __file__)
