"""Which kernels were launched, and how. Unlike counting, this does not slow them down."""

from __future__ import annotations

import dataclasses
import math
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from utils.cards import Card
from utils.emulator.listeners import Listeners
from utils.emulator.native import AfterLaunch, LaunchSummary


@dataclasses.dataclass(frozen=True)
class Build:
    source: Path
    card: Card
    library: Path
    flags: tuple[str, ...] = ()  # beyond those of the card


@dataclasses.dataclass(frozen=True)
class Reach:
    """How far a launch's sampled blocks read, or wrote, into a buffer of 2 GiB or more."""

    name: str
    start: int
    is_read: bool
    share: float


@dataclasses.dataclass(frozen=True)
class Launch:
    build: Build
    kernel: str
    kernel_code: int  # where the kernel lies in the library
    code: int  # and where its launch does
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    # Of a sampled launch: the most global traffic of one block, and whether any was stopped early.
    loaded_bytes: int
    stored_bytes: int
    is_cut_short: bool
    # Of its blocks that ran to their end: the lanes that share a warp's global accesses, and the
    # most accesses of one thread.
    busy_lanes: float
    most_by_a_thread: int
    reaches: tuple[Reach, ...]

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        return self.blocks * math.prod(self.block)

    @property
    def most_loaded(self) -> float:
        """The whole grid's bytes, if each block did as much as the busiest in the sample."""
        return math.inf if self.is_cut_short else self.blocks * self.loaded_bytes

    @property
    def most_stored(self) -> float:
        return math.inf if self.is_cut_short else self.blocks * self.stored_bytes


_listeners = Listeners[Launch]()


def listing_launches() -> AbstractContextManager[list[Launch]]:
    """Yields a list that gains one entry for each launch on the emulator."""
    return _listeners.listening()


def summary_callback(build: Build) -> Any:
    """What the runtime should call after each launch of `build`'s kernels."""

    def record(pointer: Any) -> None:
        _listeners.tell(launch_from(pointer[0], build))

    return AfterLaunch(record) if _listeners else AfterLaunch()


def launch_from(summary: LaunchSummary, build: Build) -> Launch:
    return Launch(
        build,
        summary.kernel.decode(),
        summary.kernel_code,
        summary.code,
        summary.grid.index(),
        summary.block.index(),
        summary.loaded_bytes,
        summary.stored_bytes,
        summary.is_cut_short,
        summary.accesses / max(summary.busiest_lanes_accesses, 1),
        summary.most_by_a_thread,
        tuple(
            Reach(each.name.decode(), each.start, each.is_read, each.farthest / each.bytes)
            for each in summary.reaches[: summary.reach_count]
        ),
    )
