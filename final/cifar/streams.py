"""Two ways to keep the card busy: replaying work as a CUDA graph, and forking it to a stream."""

import contextlib
from collections.abc import Callable, Iterator

import torch

from utils.garbage import collector_paused


class Replayed:
    """Runs `work` for real the first time and captures it; after that, replays the graph.

    `work` must be the same at every call, and touch only buffers that stay where they are.
    """

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, work: Callable[[], object]) -> None:
        if self._graph is not None:
            self._graph.replay()
        elif not self._enabled:
            work()
        else:
            # The real run builds the kernels and lets the libraries set up: a capture forbids that.
            stream = torch.cuda.Stream(priority=-1)  # ahead of what is forked from it
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                work()
            stream.synchronize()
            graph = torch.cuda.CUDAGraph()
            # Thread-local, since NCCL's watchdog thread makes calls that a capture would refuse.
            with (
                collector_paused(),
                torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
            ):
                work()
            self._graph = graph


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
