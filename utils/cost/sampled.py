"""Samples a call or a program at its real size, and models each of its launches."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from utils import emulator
from utils.build import halves
from utils.build.errors import BuildError, ToolchainError
from utils.cards import Card, acting_as
from utils.cost.constants import Constants, key_of
from utils.cost.machine_code import disassembly
from utils.emulator import KernelFault, Trace

if TYPE_CHECKING:
    from utils.cost.model import Estimate

SAMPLED_BLOCKS = 16  # at the most: long blocks make it fewer


@dataclasses.dataclass(frozen=True)
class ProgramRun:
    traces: list[Trace]
    remark: str = ""  # why there may be launches missing


def trace_call(call: Callable[[], object], card: Card) -> list[Trace]:
    """`call` runs course operators on tensors from `emulator.lazy_tensor`."""
    import torch

    with acting_as(key_of(card)), torch.no_grad(), _sampled_traces() as traces:
        call()
    return traces


def trace_program(source: Path, arguments: Sequence[str], card: Card) -> ProgramRun:
    with _sampled_traces() as traces:
        try:
            status = emulator.load(source, card).run_main(arguments, card)
        except KernelFault as fault:
            if not traces or fault.kernel or fault.kind not in ("endless", "assertion"):
                raise
            did = "ran on for long" if fault.kind == "endless" else "failed an assertion"
            return ProgramRun(traces, f"The host {did} at line {fault.line}, and was stopped.")
    return ProgramRun(traces, f"The program exited with status {status}." if status else "")


def estimates_of(traces: Sequence[Trace], card: Constants) -> list[Estimate]:
    from utils.cost.lines import Profile
    from utils.cost.model import estimate

    distinct = {trace: estimate(Profile(trace), card) for trace in dict.fromkeys(traces)}
    return [distinct[trace] for trace in traces]


def start_nvcc(source: Path, card: Card) -> None:
    """Has nvcc's code ready by the time that the emulator is done. Its faults are told then."""

    def build() -> None:
        with contextlib.suppress(BuildError, ToolchainError):
            disassembly(source, card, halves.usual_flags(source, card))

    threading.Thread(target=build, daemon=True).start()


@contextlib.contextmanager
def _sampled_traces() -> Iterator[list[Trace]]:
    with emulator.sampling(SAMPLED_BLOCKS), emulator.tracing() as traces:
        yield traces
