"""Notices that a built library's sources have changed."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

_UTILS = Path(__file__).resolve().parents[1]

# A kernel's own files are looked at every time. The many shared headers, which no exercise edits,
# at most this often.
SHARED_HEADER_SECONDS = 0.1


class SourceWatch:
    """Make it before the build, so that a file saved during the build counts as changed."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._all = {str(file): _stamp(str(file)) for file in files}
        self._own = [file for file in self._all if not Path(file).is_relative_to(_UTILS)]
        self._all_seen_at = time.monotonic()

    def changed(self) -> bool:
        now = time.monotonic()
        due = now - self._all_seen_at > SHARED_HEADER_SECONDS
        if any(_stamp(file) != self._all[file] for file in (self._all if due else self._own)):
            return True
        if due:
            self._all_seen_at = now
        return False


def _stamp(file: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
