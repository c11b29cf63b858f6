"""Times SwiGLU's ladder and its parts, and the fused MLP against two GEMMs."""

import sys
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import torch

import phase1_baseline
from phase5_complete.feed_forward import mlp, mlp_operator, swiglu, swiglu_operator
from phase5_complete.feed_forward.swiglu_operator import BEST_TUNING, TUNINGS, apply_gate
from utils.checking import Operator, compare, expected
from utils.operators.rungs import Rung
from utils.operators.tensors import dtype_name
from utils.results.records import Record, Section, Target, speedups
from utils.timing import Work
from utils.timing.benchmark import Workload, measure
from utils.timing.operators import time_briefly, time_closely, time_operators
from utils.timing.profiling import run_profile

SWIGLU_SHAPE, EMULATOR_SHAPE = ((256, 64), 2048, 4096), ((2, 64), 64, 128)  # rows, in, hidden
GOALS = {torch.float16: ("wgmma", 1.1), torch.float32: ("split_fp16", 2.5)}  # over torch.compile
FP32_TOLERANCE = 1e-2  # both relative and absolute, on every element
MLP_ROWS, FEATURES, HIDDEN = (128, 1024, 4096, 8192, 12288, 16384), 512, 2048
PRODUCTS = "cuBLAS GEMMs alone"

time_once = partial(time_operators, turn_ms=500.0, rounds=1)


def profile(device: torch.device, out: Path) -> Section:
    section = Section("phase5_complete.feed_forward", "Phase 5: SwiGLU and MLP")
    if device.type != "cuda":
        _add_swiglu(section, _swiglu_inputs(EMULATOR_SHAPE, torch.float16, device))
        section.records += _measure_mlp(32, 256, device)
        return section

    shares = []
    for dtype in GOALS:
        inputs = _swiglu_inputs(SWIGLU_SHAPE, dtype, device)
        _add_swiglu(section, inputs)
        section.records += _measure_gate(*inputs)
        shares += _shares_of_time(section.records, dtype)
    columns = ["dtype", "GEMMs, % of the time", "gate, %", "Amdahl's bound for a free gate"]
    section.add_table("Where the time of cuBLAS + gate goes", columns, shares)
    for rows in MLP_ROWS:
        section.records += _measure_mlp(rows, HIDDEN, device)
    return section


def warm_up(device: torch.device) -> None:
    """Fills torch.compile's cache."""
    with torch.no_grad():
        for dtype in GOALS:
            _compiled_swiglu()(*_swiglu_inputs(SWIGLU_SHAPE, dtype, device))


def _add_swiglu(section: Section, inputs: Sequence[torch.Tensor]) -> None:
    x, w, v, b, c = inputs
    (k, h), m = w.shape, x.shape[:-1].numel()
    moved = (m * k + 2 * k * h + m * h) * x.element_size()
    workload = Workload("swiglu", {"M": m, "K": k, "H": h}, x.dtype, x.device, 4 * m * k * h, moved)
    exact, plain = expected(phase1_baseline.swiglu, *inputs)
    # In FP32 the variants lie far apart, and each call takes long.
    timer = time_operators if x.dtype == torch.float32 else time_closely

    def verify(y: torch.Tensor) -> float:
        return compare(y, exact, plain, 4 * k).error

    ours = _each_rung(swiglu_operator.RUNGS, partial(swiglu, x, w, v, b, c), x)
    peers: dict[str, Work] = {"PyTorch": partial(phase1_baseline.swiglu, x, w, v, b, c)}
    if x.is_cuda:
        peers["torch.compile"] = partial(_compiled_swiglu(), *inputs)
    peers[PRODUCTS] = lambda: (x @ w, x @ v)
    # The naive rung is a hundred times slower than the others, and needs no turns to show it.
    records = measure(workload, {"naive": ours.pop("naive")}, {}, verify, time_once)
    records += measure(workload, ours, peers, verify, timer)
    section.records += records

    rung, goal = GOALS[x.dtype]
    for ratio in speedups(records, rung, "torch.compile"):
        section.targets.append(
            Target(f"SwiGLU {dtype_name(x.dtype)} over torch.compile", ratio, goal)
        )
        if x.dtype == torch.float32:
            _add_accuracy(section, ours[rung](), plain, exact)


def _add_accuracy(section: Section, ours: Any, plain: torch.Tensor, exact: torch.Tensor) -> None:
    allowed = FP32_TOLERANCE * (1 + exact.abs())
    rows: list[list[Any]] = []
    for name, result in (("split FP16", ours), ("PyTorch's FP32", plain)):
        error = (result - exact).abs()
        outside = int((~(error <= allowed)).sum())
        relative, worst = error.norm() / exact.norm(), (error / allowed).max()
        rows.append([name, f"{relative:.1e}", outside, exact.numel(), f"{worst:.0%}"])
        if result is ours:
            what = f"SwiGLU float32: elements outside rtol = atol = {FP32_TOLERANCE} of FP64"
            section.targets.append(Target(what, outside, 0, "", higher_is_better=False))
    columns = ["product", "relative error", "elements outside", "of", "most of the tolerance used"]
    section.add_table(f"FP32 SwiGLU against FP64, rtol = atol = {FP32_TOLERANCE}", columns, rows)


def _measure_gate(
    x: torch.Tensor, w: torch.Tensor, v: torch.Tensor, b: torch.Tensor, c: torch.Tensor
) -> list[Record]:
    def plain_gate(*terms: torch.Tensor) -> torch.Tensor:
        gate, up, b, c = terms
        return phase1_baseline.swish(gate + b) * (up + c)

    terms = (x.flatten(0, -2) @ w, x.flatten(0, -2) @ v, b, c)
    exact, plain = expected(plain_gate, *terms)
    shape, flops_each = {"M": plain.shape[0], "H": plain.shape[1]}, 8
    return measure(
        Workload(
            "swiglu_gate", shape, x.dtype, x.device, flops_each * plain.numel(), 3 * plain.nbytes
        ),
        {tuning: partial(apply_gate, *terms, tuning=tuning) for tuning in TUNINGS},
        {"PyTorch": partial(plain_gate, *terms)},
        lambda y: compare(y, exact, plain, 4).error,
        time_briefly,
    )


def _shares_of_time(records: Sequence[Record], dtype: torch.dtype) -> list[list[str | float]]:
    """The table's row for `dtype`, or none while the gate kernel is not written."""
    times = {
        record.variant: record.time_ms for record in records if record.dtype == dtype_name(dtype)
    }
    products, gate = times.get(PRODUCTS), times.get(BEST_TUNING)
    if not (products and gate):
        return []
    share = products / (products + gate)
    return [
        [dtype_name(dtype), round(100 * share, 1), round(100 - 100 * share, 1), f"{1 / share:.2f}x"]
    ]


def _measure_mlp(rows: int, hidden: int, device: torch.device) -> list[Record]:
    sizes = (rows, FEATURES), (hidden, FEATURES), (hidden,), (FEATURES, hidden), (FEATURES,)
    x, w1, b1, w2, b2 = (torch.randn(size, dtype=torch.float16, device=device) for size in sizes)
    inputs = x, w1 / FEATURES**0.5, b1, w2 / hidden**0.5, b2
    exact, plain = expected(phase1_baseline.mlp, *inputs)
    shape, flops = {"M": rows, "K": FEATURES, "H": hidden}, 4 * rows * FEATURES * hidden
    return measure(
        Workload("mlp", shape, x.dtype, device, flops, 2 * (x.nbytes + w1.nbytes)),
        _each_rung(mlp_operator.RUNGS, partial(mlp, *inputs), x, w1, w2),
        {"PyTorch": partial(phase1_baseline.mlp, *inputs)},
        lambda y: compare(y, exact, plain, hidden).error,
        time_briefly,
    )


def _each_rung(
    rungs: Sequence[Rung[Any]], call: Operator, *inputs: torch.Tensor
) -> dict[str, Work]:
    fitting = [rung.name for rung in rungs if rung.why_not(inputs[0].device, *inputs) is None]
    return {name: partial(call, rung=name) for name in reversed(fitting)}


def _swiglu_inputs(
    shape: tuple[tuple[int, int], int, int], dtype: torch.dtype, device: torch.device
) -> list[torch.Tensor]:
    """Unscaled standard normals, which make the sums large and FP32's tolerance hard to meet."""
    rows, k, h = shape
    sizes = (*rows, k), (k, h), (k, h), (h,), (h,)
    return [torch.randn(size, dtype=dtype, device=device) for size in sizes]


@cache
def _compiled_swiglu() -> Operator:
    return torch.compile(phase1_baseline.swiglu, dynamic=False)


if __name__ == "__main__":
    run_profile(profile, __file__)
