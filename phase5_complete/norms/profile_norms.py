"""Times LayerNorm against a plain copy, which moves the same bytes and computes nothing."""

import sys
from functools import cache, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import torch

import phase1_baseline
from phase5_complete import norms
from utils.checking import Operator, compare, expected
from utils.operators.rungs import choose
from utils.operators.tensors import FLOATS
from utils.results.records import Record, Section, Target, speedups
from utils.timing import Work
from utils.timing.benchmark import Workload, measure
from utils.timing.operators import time_briefly
from utils.timing.profiling import run_profile

GPU_SHAPES, EMULATOR_SHAPE = ((65536, 1024), (16384, 4096)), (8, 1024)
COMPILED_DTYPE = torch.float16

# For each operator: FLOPs an element, and the share of a copy's bandwidth to reach, in percent.
OPERATORS = {"layer_norm": (8, 90), "layer_norm_gelu": (16, 85)}
TRITON_SHARE = 85


def profile(device: torch.device, out: Path) -> Section:
    section = Section("phase5_complete.norms", "Phase 5: LayerNorm")
    on_gpu = device.type == "cuda"
    shapes, dtypes = (GPU_SHAPES, FLOATS) if on_gpu else ((EMULATOR_SHAPE,), (torch.float16,))
    for name, (_, goal) in OPERATORS.items():
        shares, triton_shares = [], []
        for shape in shapes:
            for dtype in dtypes:
                x, weight, bias = _inputs(shape, dtype, device)
                records = _measure(name, x, weight, bias)
                section.records += records
                shares += speedups(records, choose(norms.RUNGS, None, device, x).name, "copy")
                triton_shares += speedups(records, "triton", "copy")
        if triton_shares:
            what = f"{name} in Triton: share of a copy's bandwidth, in the slowest shape and dtype"
            section.targets.append(Target(what, 100 * min(triton_shares), TRITON_SHARE, "%"))
        if shares:
            what = f"{name}: share of a copy's bandwidth, in the slowest shape and dtype"
            section.targets.append(Target(what, 100 * min(shares), goal, "%"))
    section.records += _measure_residual(*_inputs(shapes[0], torch.float16, device))
    return section


def warm_up(device: torch.device) -> None:
    """Fills torch.compile's cache."""
    with torch.no_grad():
        for name in OPERATORS:
            for shape in GPU_SHAPES:
                _compiled(name)(*_inputs(shape, COMPILED_DTYPE, device))


def _measure(name: str, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> list[Record]:
    reference = getattr(phase1_baseline, name)
    exact, plain = expected(reference, x, weight, bias)
    peers: dict[str, Work] = {"PyTorch": partial(reference, x, weight, bias), "copy": x.clone}
    if x.is_cuda and x.dtype == COMPILED_DTYPE:
        peers["torch.compile"] = partial(_compiled(name), x, weight, bias)
    return measure(
        _workload(name, x, OPERATORS[name][0], tensors_moved=2),
        _each_rung(partial(getattr(norms, name), x, weight, bias), x),
        peers,
        lambda y: compare(y, exact, plain, x.shape[1]).error,
        time_briefly,
    )


def _measure_residual(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> list[Record]:
    residual = torch.randn_like(x)
    exact, plain = expected(phase1_baseline.layer_norm, x, weight, bias, residual=residual)
    return measure(
        _workload("layer_norm_residual", x, OPERATORS["layer_norm"][0] + 1, tensors_moved=3),
        _each_rung(partial(norms.layer_norm, x, weight, bias, residual=residual), x),
        {"PyTorch": partial(phase1_baseline.layer_norm, x, weight, bias, residual=residual)},
        lambda y: compare(y, exact, plain, x.shape[1]).error,
        time_briefly,
    )


def _each_rung(call: Operator, x: torch.Tensor) -> dict[str, Work]:
    # The emulator counts what CUDA kernels do, and would see nothing of Triton's.
    measurable = [rung for rung in norms.RUNGS if x.is_cuda or rung.launchers]
    fitting = [rung.name for rung in measurable if rung.why_not(x.device, x) is None]
    return {name: partial(call, rung=name) for name in reversed(fitting)}


def _workload(name: str, x: torch.Tensor, flops_each: int, tensors_moved: int) -> Workload:
    shape = {"rows": x.shape[0], "width": x.shape[1]}
    flops, moved = flops_each * x.numel(), tensors_moved * x.nbytes
    return Workload(name, shape, x.dtype, x.device, flops, moved)


def _inputs(
    shape: tuple[int, int], dtype: torch.dtype, device: torch.device
) -> tuple[torch.Tensor, ...]:
    sizes = shape, shape[1:], shape[1:]
    return tuple(torch.randn(size, dtype=dtype, device=device) for size in sizes)


@cache
def _compiled(name: str) -> Operator:
    return torch.compile(getattr(phase1_baseline, name), dynamic=False)


if __name__ == "__main__":
    run_profile(profile, __file__)
