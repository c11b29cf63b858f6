"""The cases: launches of the programs in this folder, and calls of the course's rungs."""

from __future__ import annotations

import dataclasses
import itertools
import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from utils.files import write_atomically

HERE = Path(__file__).resolve().parent
CASES = HERE / "cases.jsonl"
CLEARLY_APART = 1.5


@dataclasses.dataclass
class Case:
    name: str  # its kernel, a slash, and its size
    group: str
    program: str | None = None
    call: dict[str, Any] | None = None  # as in a `par` table
    measured: float = 0  # seconds; 0 until it has been timed
    modelled: float = 0

    @property
    def card(self) -> str:
        return "H200" if self.group == "H200" else "H100"

    @property
    def ratio(self) -> float:
        return self.modelled / self.measured


@dataclasses.dataclass(frozen=True)
class Agreement:
    kernels: int
    cases: int
    median_error: float
    worst_factor: float
    right_order: float  # of the pairs that are clearly apart

    @staticmethod
    def of(cases: Sequence[Case]) -> Agreement:
        ordered = sorted(cases, key=lambda case: case.measured)
        pairs = [
            slow.modelled > fast.modelled
            for fast, slow in itertools.combinations(ordered, 2)
            if slow.measured >= CLEARLY_APART * fast.measured
        ]
        return Agreement(
            len({case.name.partition("/")[0] for case in cases}),
            len(cases),
            statistics.median(abs(case.ratio - 1) for case in cases),
            max(max(case.ratio, 1 / case.ratio) for case in cases),
            sum(pairs) / len(pairs) if pairs else 1,
        )

    def row(self, group: str) -> str:
        return (
            f"| {group} | {self.kernels} | {self.cases} | {self.median_error:.0%} "
            f"| {self.worst_factor:.2f}x | {self.right_order:.1%} |"
        )


def read_cases() -> list[Case]:
    return [Case(**json.loads(line)) for line in CASES.read_text(encoding="utf-8").splitlines()]


def write_cases(cases: Sequence[Case]) -> None:
    entries = ({k: v for k, v in dataclasses.asdict(case).items() if v} for case in cases)
    write_atomically(CASES, "".join(json.dumps(entry) + "\n" for entry in entries))


def by_group(cases: Sequence[Case]) -> dict[str, list[Case]]:
    """Those that have been timed."""
    timed = [case for case in cases if case.measured]
    groups = sorted({case.group for case in timed})
    return {group: [case for case in timed if case.group == group] for group in groups}
