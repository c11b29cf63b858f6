"""Gets each case's time: modelled on the CPU, or measured on the GPU."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from utils.cards import CARDS
from utils.cost import calibration
from utils.cost.benchmark import ModelledBenchmark
from utils.cost.constants import SHIPPED, read_constants
from utils.cost.par import PAR_CARD, Par
from utils.cost.sampled import estimates_of, trace_program
from utils.cost.validation.cases import HERE, Case, read_cases
from utils.emulator import Trace

CARD = CARDS[PAR_CARD]
CONSTANTS = {"H100": SHIPPED / "h100.json", "H200": HERE / "h200.json"}


def model(case: Case) -> float:
    if case.call:
        return ModelledBenchmark.of(Par(**case.call, microseconds=1)).seconds
    names = [each.name for each in read_cases() if each.program == case.program]
    trace = dict(zip(names, _traces_of(str(case.program)), strict=True))[case.name]
    return estimates_of([trace], read_constants(CONSTANTS[case.card]))[0].seconds


@functools.lru_cache(maxsize=1)
def _traces_of(program: str) -> list[Trace]:
    """In the order of its cases."""
    return trace_program(HERE / program, [], CARD).traces


def measure(cases: Sequence[Case]) -> None:
    import torch

    from utils.timing import time_on_device

    name = torch.cuda.get_device_name()
    if not (cases := [case for case in cases if case.card in name]):
        raise SystemExit(f"None of these cases was timed on this card, the {name}.")
    randn = functools.partial(torch.randn, device="cuda")
    programs = {HERE / case.program for case in cases if case.program}
    calls = [(case, Par(**case.call, microseconds=1)) for case in cases if case.call]
    with ThreadPoolExecutor() as pool:  # builds them side by side
        jobs = [pool.submit(calibration.build_program, each, CARD) for each in programs]
        one_of_each = {case.name.partition("/")[0]: par for case, par in reversed(calls)}
        for job in jobs + [pool.submit(par.bind(randn)) for par in one_of_each.values()]:
            job.result()
    torch.cuda.synchronize()
    times: dict[str, float] = {}
    for program in programs:
        times |= calibration.numbers_printed_by(program, CARD, "--time")
    for case, par in calls:
        times[case.name] = time_on_device({"": par.bind(randn)}, 0.002)[""].median_ms / 1e3
    for case in cases:
        case.measured = float(f"{times[case.name]:.6g}")
