"""What a run measured: its records, `results.json`, and the tables and plots drawn from them."""

from utils.results.storage import (
    EMULATOR,
    FORMAT_VERSION,
    Failure,
    Results,
    UnreadableResults,
    load_results,
    save_results,
)

__all__ = [
    "EMULATOR",
    "FORMAT_VERSION",
    "Failure",
    "Results",
    "UnreadableResults",
    "load_results",
    "save_results",
]
