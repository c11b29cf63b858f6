"""Keeps Python's garbage collector out of a CUDA graph's capture."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Destroying a graph during a capture ruins the capture, and the collector may find one."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
