"""Sets the emulator's counts beside Nsight Compute's, for the same launches. Needs a GPU.

    python -m utils.emulator.nsight phase2_naive:naive phase3_tiled:shared_tiles

Each argument names a package with an `attention` operator, and one of its rungs.
"""

from __future__ import annotations

import csv
import dataclasses
import importlib
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import torch

from utils import emulator
from utils.build.errors import ToolchainError

SHAPE = (1, 2, 128, 64)  # B, H, N, D
METRICS = {
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "global_load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "global_store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    # The source view's "L1 Wavefronts Shared Excessive". It depends on the addresses alone.
    "bank_conflicts": "derived__memory_l1_wavefronts_shared_excessive",
}
_UNDER_PROFILER = "--launch-only"


@dataclasses.dataclass(frozen=True)
class Comparison:
    kernel: str
    count: str
    emulated: int
    measured: int


def compare(rungs: Sequence[str]) -> list[Comparison]:
    with emulator.counting() as launches:
        launch(rungs, "cpu")
    rows = profile(rungs, {counts.kernel for counts in launches})
    return [
        Comparison(counts.kernel, name, getattr(counts, name), round(float(row[metric])))
        for counts, row in zip(launches, rows, strict=True)
        for name, metric in METRICS.items()
    ]


def launch(rungs: Sequence[str], device: str) -> None:
    for name in rungs:
        package, _, rung = name.partition(":")
        dtype = torch.float16 if package.startswith("phase5") else torch.float32
        q, k, v = (torch.randn(SHAPE, dtype=dtype).to(device) for _ in range(3))
        importlib.import_module(package).attention(q, k, v, rung=rung or None).cpu()


def profile(rungs: Sequence[str], kernels: set[str]) -> list[dict[str, str]]:
    """One row of metrics for each launch of these kernels on the GPU."""
    if shutil.which("ncu") is None:
        raise ToolchainError("Nsight Compute (ncu) is not on PATH.")
    command = ["ncu", "--csv", "--page=raw", "--print-units=base", "--clock-control=none"]
    counters = [metric for metric in METRICS.values() if not metric.startswith("derived")]
    command += ["--section=SourceCounters", f"--metrics={','.join(counters)}"]
    command += [f"--kernel-name=regex:^({'|'.join(kernels)})$"]
    command += [sys.executable, "-m", "utils.emulator.nsight", _UNDER_PROFILER, *rungs]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    table = [line.replace(",", "\t") for line in done.stdout.splitlines() if line.startswith('"')]
    if done.returncode != 0 or not table:
        raise ToolchainError(f"ncu gave no counters:\n{done.stdout}{done.stderr}")
    _units, *rows = csv.DictReader(table, delimiter="\t")
    return [{name: value.replace("\t", "") for name, value in row.items()} for row in rows]


def main(arguments: Sequence[str]) -> None:
    if not arguments:
        sys.exit(__doc__)
    if arguments[0] == _UNDER_PROFILER:
        return launch(arguments[1:], "cuda")
    print(f"{'kernel':28}{'count':24}{'emulator':>12}{'Nsight':>12}")
    for row in compare(arguments):
        print(f"{row.kernel:28}{row.count:24}{row.emulated:12,}{row.measured:12,}")


if __name__ == "__main__":
    main(sys.argv[1:])
