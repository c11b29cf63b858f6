"""The card's time for a call that is replayed from a CUDA graph, with no host in it."""

import contextlib
import functools
import statistics
import warnings

import torch

from utils.operators.cuda_graphs import collector_paused
from utils.timing.clocks import HEAD_START_CYCLES, Work, device_ms, hoisted, l2_flush


def waits_for_the_card(work: Work) -> bool:
    """Whether the call returns only after earlier work has ended. No graph can hold such a call.

    It runs on the stream that captures, and so lets libraries set up what a capture forbids.
    """
    torch.cuda.synchronize()
    with hoisted(work) as call, torch.cuda.stream(_capture_stream(torch.cuda.current_device())):
        for cycles in HEAD_START_CYCLES:
            spun = torch.cuda.Event()
            torch.cuda._sleep(cycles)
            spun.record()
            call()
            returned_first = not spun.query()
            torch.cuda.synchronize()
            if returned_first:
                return False
    return True


def graph_ms(work: Work, replays: int) -> float | None:
    """The median replay, each with a cold L2 cache. None if the call cannot be captured."""
    with hoisted(work) as call:
        graph = _capture(call)
    if graph is None:
        return None
    flush = l2_flush()
    return statistics.median(device_ms(graph.replay, before=flush) for _ in range(replays))


def _capture(call: Work) -> torch.cuda.CUDAGraph | None:
    device = torch.cuda.current_device()
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
    stream = _capture_stream(device)
    capture = torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local")
    # The call has just run, so whatever it raises here is the capture's doing.
    with contextlib.suppress(Exception), warnings.catch_warnings():
        # A call that launches on a stream of its own leaves the graph empty, and seems free.
        warnings.filterwarnings("error", "The CUDA Graph is empty")
        # A capture that fails to end does not leave its stream, so the stream is also set here.
        with collector_paused(), torch.cuda.stream(stream), capture:
            call()
        return graph

    graph.reset()
    # Unless PyTorch has seen to it, its allocator still serves the capture, and frees nothing.
    with contextlib.suppress(RuntimeError):
        torch._C._cuda_endAllocateToPool(device, pool)
        torch._C._cuda_releasePool(device, pool)
    # The random generator refuses to draw until a capture has ended well.
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=stream):
        torch.cuda._sleep(1)
    torch.cuda.empty_cache()
    return None


@functools.cache
def _capture_stream(device: int) -> torch.cuda.Stream:
    """One for all captures, as cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)
