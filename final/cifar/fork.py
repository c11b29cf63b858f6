"""Keeps the card busy by running work beside the main stream."""

import contextlib
from collections.abc import Iterator

import torch


class Fork:
    """A second stream for work that nothing waits for soon. In a graph it becomes a branch."""

    def __init__(self, enabled: bool) -> None:
        self._stream = torch.cuda.Stream() if enabled else None

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Work queued in here follows all that was queued before, and overlaps what comes next."""
        if self._stream is None:
            yield
            return
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield

    def join(self) -> None:
        if self._stream is not None:
            torch.cuda.current_stream().wait_stream(self._stream)
