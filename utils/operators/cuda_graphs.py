"""Records GPU work as a CUDA graph, which one call then launches again with no Python between."""

import contextlib
import gc
from collections.abc import Callable, Iterator

import torch


@contextlib.contextmanager
def recording(stream: torch.cuda.Stream | None = None) -> Iterator[torch.cuda.CUDAGraph]:
    """Kernels launched inside do not run. They enter the graph, with the addresses they were given.

    Tensors made inside belong to the graph, and keep their addresses for as long as it lives.
    Without a `stream`, it records on a new one of the current GPU.
    """
    graph, stream = torch.cuda.CUDAGraph(), stream or torch.cuda.Stream()
    # "thread_local" lets other threads, a data loader's or NCCL's, go on using the GPU meanwhile.
    capture = torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local")
    with collector_paused(), torch.cuda.device(stream.device), capture:
        yield graph


class Replayed:
    """Runs `work` for real the first time and records it; after that, replays the graph.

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
            with recording(stream) as graph:
                work()
            self._graph = graph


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
