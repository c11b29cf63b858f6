"""Builds an exercise while pytest starts, so that its tests find the results in the cache.

A build that fails here is left for the tests to report.
"""

import contextlib
import threading
from collections.abc import Sequence
from pathlib import Path

from kernel_ladder.starter.declarations import Exercise
from utils.build import halves
from utils.build.errors import BuildError, ToolchainError
from utils.build.nvcc import resource_report
from utils.cards import CARDS, Card, chosen_card


def start_builds(root: Path, exercise: Exercise) -> None:
    if not (exercise.needs_gpu or exercise.placeholder(root)):
        threading.Thread(target=_ask_nvcc, args=(root, exercise), daemon=True).start()


def _ask_nvcc(root: Path, exercise: Exercise) -> None:
    with contextlib.suppress(BuildError, ToolchainError, ValueError):
        card = chosen_card() or CARDS[exercise.card]
        for source in exercise.sources(root):
            flags = halves.usual_flags(source, card)
            if flags:  # such a file takes the emulator's compiler as long as it takes nvcc
                threading.Thread(target=_build, args=(source, card, flags), daemon=True).start()
            resource_report(source, card, flags)


def _build(source: Path, card: Card, flags: Sequence[str]) -> None:
    from utils.emulator import build

    with contextlib.suppress(BuildError, ToolchainError):
        compiler = build.find_compiler()
        build.build_kernels(source.resolve(), compiler, build.build_runtime(compiler), card, flags)
