"""Runs unchanged CUDA sources on the CPU, checks them and counts their work: docs/emulator.md."""

from utils.emulator.counts import KernelCounts, counting, total
from utils.emulator.faults import KernelFault, TooLarge
from utils.emulator.library import Library, load

__all__ = ["KernelCounts", "KernelFault", "Library", "TooLarge", "counting", "load", "total"]
