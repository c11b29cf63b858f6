"""One matrix product, as rungs from CUDA cores to Hopper's tensor cores."""

from phase5_complete.gemm.operators import RUNGS, linear, rung_for

__all__ = ["RUNGS", "linear", "rung_for"]
