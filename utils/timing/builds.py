"""How long a phase keeps its user waiting: to build from nothing, and to load from the cache."""

import os
import tempfile
import time
from collections.abc import Iterable
from typing import Any
from unittest import mock

import torch

from utils.build import nvcc
from utils.build.cache import tool_version
from utils.build.launcher import Launcher
from utils.cards import card_of
from utils.operators.rungs import Rung
from utils.results.records import Target

COLD_BUILD_SECONDS = 15.0
CACHED_LOAD_SECONDS = 0.5


def build_targets(phase: str, rungs: Iterable[Rung[Any]], device: torch.device) -> list[Target]:
    """Builds every written rung for the GPU in an empty cache, one file after another."""
    sources = {launcher.source for rung in rungs if rung.written for launcher in rung.launchers}
    if not sources:
        return []
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, LADDER_CACHE=cache):
        started = time.perf_counter()
        for source in sources:
            nvcc.build(source, card_of(device))
        built = time.perf_counter()
        tool_version.cache_clear()  # a new process would have to ask the compilers again
        for source in sources:
            Launcher(source).load(device)
        loaded = time.perf_counter()
    return [
        Target(f"cold build of {phase}", built - started, COLD_BUILD_SECONDS, "s", False),
        Target(f"cached load of {phase}", loaded - built, CACHED_LOAD_SECONDS, "s", False),
    ]
