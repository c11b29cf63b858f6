"""Decides whether a result is right, and says what is wrong with it if not."""

from utils.checking.bounds import (
    Accuracy,
    Mismatch,
    Operator,
    check,
    compare,
    expected,
    run_guarded,
)

__all__ = ["Accuracy", "Mismatch", "Operator", "check", "compare", "expected", "run_guarded"]
