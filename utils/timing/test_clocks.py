import pytest
import torch

from utils.build.errors import NotWrittenYet
from utils.checking import Mismatch
from utils.results.records import Record, Target, geometric_mean, speedups
from utils.timing import clocks
from utils.timing.benchmark import Workload, measure


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_function_ties_with_itself_on_a_machine_that_drifts(names, monkeypatch):
    """A simulated clock: the first calls are very slow, and later ones slow down steadily."""
    now, calls = 0.0, 0

    def work():
        nonlocal now, calls
        calls += 1
        now += 1.0 if calls <= 2 else 1e-3 * (1 + calls / 50)

    monkeypatch.setattr(clocks.time, "perf_counter", lambda: now)
    found = clocks.time_by_wall_clock(dict.fromkeys(names, work))
    assert found["a"].median_ms == pytest.approx(found["b"].median_ms, rel=0.02)
    assert found["a"].median_ms < 10


@pytest.mark.parametrize(
    ("host_ms", "calls", "reported_ms"),
    [(0.1, 1, 0.02), (0.6, 2, 0.02), (2.0, 3, 0.02), (5.0, 3, 1.82)],
)
def test_a_slow_host_stays_out_of_the_cards_time(host_ms, calls, reported_ms, monkeypatch):
    """A simulated card at 2 GHz, whose one kernel takes 0.02 ms."""
    now = card_free_at = 0.0
    made = []

    def queue(milliseconds):
        nonlocal card_free_at
        card_free_at = max(card_free_at, now) + milliseconds
        return card_free_at

    class Event:
        def record(self):
            self.at = queue(0)

        def query(self):
            return self.at <= now

        def synchronize(self):
            nonlocal now
            now = max(now, self.at)

        def elapsed_time(self, later):
            return later.at - self.at

    def call():
        nonlocal now
        now += host_ms
        made.append(queue(0.02))

    monkeypatch.setattr(torch.cuda, "Event", lambda enable_timing: Event())
    monkeypatch.setattr(torch.cuda, "_sleep", lambda cycles: queue(cycles / 2e6))
    assert clocks.device_ms(call) == pytest.approx(reported_ms)
    assert len(made) == calls


@pytest.mark.gpu
def test_device_timing_gives_each_variant_the_same_number_of_samples(device):
    x = torch.randn(1 << 20, device=device)
    found = clocks.time_on_device({"a": x.sin, "b": x.sin})
    assert found["a"].samples == found["b"].samples >= clocks.MIN_SAMPLES
    assert found["a"].median_ms > 0


def workload(device):
    return Workload("copy", {"N": 4}, torch.float32, device, flops=0, bytes=32)


def test_a_wrong_variant_is_never_timed(device):
    def refuse(output):
        raise Mismatch("wrong")

    with pytest.raises(Mismatch):
        measure(workload(device), {"ours": list}, {}, refuse, timer=pytest.fail)


def test_the_emulator_reports_no_time_and_leaves_out_what_is_not_written():
    def unwritten():
        raise NotWrittenYet("kernel.cu", 3)

    ours = {"done": list, "to do": unwritten}
    (record,) = measure(workload(torch.device("cpu")), ours, {"peer": list}, lambda output: 0.5)
    assert (record.variant, record.device, record.error) == ("done", "emulator", 0.5)
    assert record.time_ms is None


def test_speedups_pair_records_of_the_same_case():
    def record(variant, size, time_ms):
        return Record("copy", variant, "ours", {"N": size}, "float32", "card", 0, 0, time_ms)

    records = [record("a", 1, 1), record("a", 2, 1), record("a", 3, 1)]
    ratios = speedups([*records, record("b", 2, 8), record("b", 1, 2)], "a", "b")
    assert ratios == [2, 8]
    assert geometric_mean(ratios) == pytest.approx(4)


def test_a_target_knows_its_direction():
    assert not Target("speed-up", 0.9, 1.0).met
    assert Target("time", 0.9, 1.0, higher_is_better=False).met
