"""How long a phase keeps its user waiting: to build from nothing, and to load from the cache."""

import dataclasses
import tempfile
import time
from collections.abc import Iterable
from typing import Any

import torch

from utils.build.cache import tool_version
from utils.build.launcher import Launcher
from utils.build.overrides import overriding_environment
from utils.operators.rungs import Rung
from utils.results.records import Target

COLD_BUILD_SECONDS = 15.0
CACHED_LOAD_SECONDS = 0.5


def build_targets(phase: str, rungs: Iterable[Rung[Any]], device: torch.device) -> list[Target]:
    """Builds every written rung for the GPU in an empty cache, one after another."""
    written = [rung for rung in rungs if rung.written]
    if not written:
        return []
    with tempfile.TemporaryDirectory() as cache, overriding_environment(LADDER_CACHE=cache):
        building = _seconds_to_load(written, device)
        tool_version.cache_clear()  # a new process would have to ask the compilers again
        loading = _seconds_to_load(written, device)
    return [
        Target(f"cold build of {phase}", building, COLD_BUILD_SECONDS, "s", False),
        Target(f"cached load of {phase}", loading, CACHED_LOAD_SECONDS, "s", False),
    ]


def _seconds_to_load(rungs: list[Rung[Any]], device: torch.device) -> float:
    started = time.perf_counter()
    for rung in rungs:
        unloaded = tuple(
            Launcher(each.source, each.name, capability=each.capability, binding=each.binding)
            for each in rung.launchers
        )
        dataclasses.replace(rung, launchers=unloaded).load(device)
    return time.perf_counter() - started
