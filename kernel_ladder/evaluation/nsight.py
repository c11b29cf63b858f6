"""Runs a program under Nsight Compute, and reads each kernel's counters from its CSV."""

import csv
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_METRICS = {
    "nanoseconds": "gpu__time_duration.sum",
    "compute": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "memory": "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "dram": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "l1_hits": "l1tex__t_sector_hit_rate.pct",
    "l2_hits": "lts__t_sector_hit_rate.pct",
    "occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "waves": "launch__waves_per_multiprocessor",
}
_BUSY_PERCENT = 60  # A unit below this is waiting for something else.
_RANGE = re.compile(r"case on line (\d+)")


class NoCounters(RuntimeError):
    """Nsight Compute cannot read this card's counters. The message says why."""


@dataclass(frozen=True)
class KernelCounters:
    """One launch. All but the time and the waves are percentages; a counter may be missing."""

    name: str
    line: int  # of the case that launched it
    nanoseconds: float | None = None
    compute: float | None = None
    memory: float | None = None  # the busiest of shared memory, L1, L2 and DRAM
    dram: float | None = None
    l1_hits: float | None = None
    l2_hits: float | None = None
    occupancy: float | None = None
    waves: float | None = None  # the grid, over the blocks that the card holds at once

    @property
    def bound(self) -> str:
        if self.compute is None or self.memory is None:
            return "unknown"
        if max(self.compute, self.memory) < _BUSY_PERCENT:
            return "too few blocks" if self.waves is not None and self.waves < 1 else "latency"
        if self.compute >= self.memory:
            return "compute"
        return "DRAM" if (self.dram or 0) >= _BUSY_PERCENT else "cache or shared memory"


def range_name(line: int) -> str:
    """The NVTX range that the program must put around a case's launches."""
    return f"case on line {line}"


def find_ncu() -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    return shutil.which("ncu") or shutil.which("ncu", path=toolkit / "bin")


def read_counters(program: Sequence[str]) -> list[KernelCounters]:
    """The launches that `program` makes between cudaProfilerStart and cudaProfilerStop."""
    ncu = find_ncu()
    if ncu is None:
        raise NoCounters("Nsight Compute (ncu) was not found; it comes with the CUDA toolkit.")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "ncu.csv"
        options = ["--csv", "--log-file", str(log), "--print-units", "base", "--nvtx"]
        options += ["--profile-from-start", "off", "--clock-control", "none"]
        done = subprocess.run(
            [ncu, *options, "--metrics", ",".join(_METRICS.values()), *program],
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | {"LC_NUMERIC": "C"},
        )
        text = log.read_text(errors="replace") if log.exists() else ""
    said = f"{text}\n{done.stdout}\n{done.stderr}"
    if "ERR_NVGPUCTRPERM" in said:
        raise NoCounters(
            "The driver keeps its counters for administrators (ERR_NVGPUCTRPERM). Run this as "
            "root, or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0."
        )
    kernels = parse_csv(text)
    if done.returncode != 0 or not kernels:
        complaint = re.search(r"==ERROR== *(.+)", said)
        reason = complaint[1] if complaint else f"exit code {done.returncode}"
        raise NoCounters(f"Nsight Compute read no counters: {reason.strip().rstrip('.')}.")
    return kernels


def parse_csv(text: str) -> list[KernelCounters]:
    """ncu prints one row for each launch and metric, among its own `==PROF==` lines."""
    fields = {metric: field for field, metric in _METRICS.items()}
    launches: dict[tuple[int, str, int], dict[str, float | None]] = {}
    for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        case = _RANGE.search(" ".join(map(str, row.values())))
        if case and row.get("Metric Name") in fields:
            launch = (int(row["ID"]), short_name(row["Kernel Name"]), int(case[1]))
            value = _number(row["Metric Value"])
            launches.setdefault(launch, {})[fields[row["Metric Name"]]] = value
    return [KernelCounters(name, line, **values) for (_, name, line), values in launches.items()]


def short_name(signature: str) -> str:
    """`void ns::kernel<64, half>(const half *)` as `kernel`."""
    named = re.sub(r"\(anonymous namespace\)::|<?unnamed>::", "", signature.removeprefix("void "))
    return re.split(r"[<(]", named)[0].rpartition("::")[2].strip()


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", ""))
    except ValueError:
        return None
