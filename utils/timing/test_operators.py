"""An operator's three times. Without a GPU, Triton's own `do_bench` runs on a simulated card."""

import contextlib
import types

import pytest
import torch

from utils.timing import Within, graphs, operators, time_on_device
from utils.timing.benchmark import Workload, measure
from utils.timing.operators import time_closely, time_operators

FLUSH_MS = 0.09


class Card:
    """One stream at 2 GHz. Times are in ms, and `heat` slows each kernel more than the last."""

    def __init__(self):
        self.now = self.free_at = self.heat = 0.0
        self.captured = None

    def queue(self, milliseconds):
        if self.captured is not None:
            self.captured.append(milliseconds)
        else:
            start = max(self.free_at, self.now)
            self.free_at = start + milliseconds * (1 + self.heat * start)
        return self.free_at

    def synchronize(self):
        assert self.captured is None, "a capture was ruined"
        self.now = max(self.now, self.free_at)

    def operator(self, host_ms, kernel_ms, waits=False):
        def call():
            self.now += host_ms
            self.queue(kernel_ms)
            if waits:
                self.synchronize()

        return call


@pytest.fixture
def card(monkeypatch):
    testing, card = pytest.importorskip("triton.testing"), Card()

    class Event:
        def __init__(self, enable_timing=False):
            self.synchronize = card.synchronize

        def record(self):
            self.at = card.queue(0)

        def query(self):
            return self.at <= card.now

        def elapsed_time(self, later):
            return later.at - self.at

    class Graph:
        def replay(self):
            card.queue(sum(self.kernels))

        def reset(self):
            self.kernels = None

    @contextlib.contextmanager
    def capture(graph, pool=None, stream=None, capture_error_mode=None):
        card.captured = graph.kernels = []
        try:
            yield
        finally:
            card.captured = None

    cuda = {
        "Event": Event,
        "CUDAGraph": Graph,
        "graph": capture,
        "graph_pool_handle": object,
        "current_device": int,
        "stream": contextlib.nullcontext,
        "synchronize": card.synchronize,
        "_sleep": lambda cycles: card.queue(cycles / 2e6),
    }
    for name, fake in cuda.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    driver = types.SimpleNamespace(
        get_device_interface=lambda: torch.cuda,
        get_empty_cache_for_benchmark=object,
        clear_cache=lambda cache: card.queue(FLUSH_MS),
    )
    monkeypatch.setattr(testing.runtime, "driver", types.SimpleNamespace(active=driver))
    monkeypatch.setattr(graphs, "_capture_stream", lambda device: None)
    for module in ("graphs", "clocks"):
        monkeypatch.setattr(f"utils.timing.{module}.l2_flush", lambda: lambda: card.queue(FLUSH_MS))
    monkeypatch.setattr(operators.time, "perf_counter", lambda: card.now / 1e3)
    return card


def times_of(timing):
    return timing.median_ms, timing.host_ms, timing.graph_ms


def test_the_headline_hides_only_as_much_of_the_host_as_the_flush_takes(card):
    found = time_operators({"lean": card.operator(0.01, 0.02), "heavy": card.operator(0.3, 0.02)})
    assert times_of(found["lean"]) == pytest.approx((0.02, 0.01, 0.02))
    assert times_of(found["heavy"]) == pytest.approx((0.3, 0.3, 0.02), abs=FLUSH_MS + 1e-9)
    assert found["heavy"].graph_ms == pytest.approx(0.02)
    assert found["heavy"].clock == "do_bench"


def test_a_long_kernel_stays_out_of_the_hosts_time(card):
    (found,) = time_operators({"a": card.operator(0.01, 14)}).values()
    assert times_of(found) == pytest.approx((14, 0.01, 14))


@pytest.mark.parametrize("timer", [time_operators, time_closely] * 5)  # each shuffles anew
def test_a_long_kernel_ties_with_itself_on_a_card_that_heats_up(card, timer):
    card.heat = 1e-4  # a tenth slower after each second
    found = timer(dict.fromkeys("abc", card.operator(0.01, 14)))
    times = [timing.median_ms for timing in found.values()]
    assert min(times) > 14.3
    assert max(times) == pytest.approx(min(times), rel=0.002)


def test_a_peer_does_not_pay_for_its_context(card):
    entered = []

    @contextlib.contextmanager
    def costly():
        card.now += 1
        entered.append(True)
        yield
        entered.pop()

    def call():
        assert entered
        card.operator(0.01, 0.02)()

    work = {"peer": Within(costly, call)}
    assert times_of(time_operators(work)["peer"]) == pytest.approx((0.02, 0.01, 0.02))
    assert time_on_device(work)["peer"].median_ms == pytest.approx(0.02)
    work["peer"]()


def test_a_call_that_waits_for_the_card_is_never_captured(card):
    (found,) = time_operators({"a": card.operator(0.01, 1, waits=True)}).values()
    assert times_of(found) == (pytest.approx(1), None, None)


def test_a_failed_capture_gives_its_memory_back_and_costs_only_its_own_column(card, monkeypatch):
    def refuses():
        if card.captured is not None:
            raise RuntimeError("operation not permitted when stream is capturing")
        card.operator(0.01, 0.02)()

    released = []
    for name in ("_cuda_endAllocateToPool", "_cuda_releasePool"):
        monkeypatch.setattr(torch._C, name, lambda *pool: released.append(pool), raising=False)
    found = time_operators({"refuses": refuses, "next": card.operator(0.01, 0.02)})
    assert times_of(found["refuses"]) == (pytest.approx(0.02), pytest.approx(0.01), None)
    assert found["next"].graph_ms == pytest.approx(0.02)
    assert len(released) == 2 and released[0] == released[1]


def test_a_very_slow_call_is_made_only_as_often_as_do_bench_needs(card):
    (found,) = time_operators({"a": card.operator(0, 2000)}, rounds=1).values()
    assert times_of(found) == (pytest.approx(2000), None, None)
    assert card.now < 9 * 2000


@pytest.mark.gpu
def test_a_record_has_all_three_times(device):
    pytest.importorskip("triton")
    x = torch.randn(512, 512, device=device)
    workload = Workload("product", {"N": 512}, x.dtype, device, 0, 0)
    (record,) = measure(workload, {}, {"cuBLAS": lambda: x @ x}, lambda output: 0.0)
    assert record.clock == "do_bench"
    assert min(record.time_ms, record.host_ms, record.graph_ms) > 0


@pytest.mark.gpu
def test_a_ruined_capture_leaves_the_process_as_it_was(device):
    def ruins():
        torch.ones(2**26, device=device)
        torch.cuda.current_stream().synchronize()

    assert graphs.waits_for_the_card(ruins)
    torch.cuda.empty_cache()
    stream, reserved = torch.cuda.current_stream(), torch.cuda.memory_reserved()
    assert graphs.graph_ms(ruins, replays=3) is None
    assert torch.cuda.current_stream() == stream
    assert torch.cuda.memory_reserved() < reserved + 2**26
    x = torch.randn(1024, device=device)
    assert graphs.graph_ms(x.sin, replays=3) > 0
