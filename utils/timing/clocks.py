"""The card's clock and the wall clock: warmed up, in turns with the peers, as median and spread."""

import contextlib
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import torch

from utils.results.records import Clock

Work = Callable[[], object]

WARM_UP_CALLS = 3
MIN_SAMPLES, MAX_SAMPLES = 7, 100
SECONDS_EACH = 0.1
HEAD_START_CYCLES = (800_000, 1_600_000, 6_400_000)  # about 0.4, 0.8 and 3.2 ms


@dataclass(frozen=True)
class Timing:
    median_ms: float
    spread_ms: float  # the interquartile range
    samples: int
    clock: Clock | None = None
    host_ms: float | None = None
    graph_ms: float | None = None

    @staticmethod
    def of(samples_ms: list[float], clock: Clock | None = None) -> "Timing":
        if len(samples_ms) == 1:
            return Timing(samples_ms[0], 0.0, 1, clock)
        lower, median, upper = statistics.quantiles(samples_ms, n=4)
        return Timing(median, upper - lower, len(samples_ms), clock)


@dataclass(frozen=True)
class Within:
    """Work that needs a context, such as `sdpa_kernel`. A user would enter that once, around many
    calls, so the clocks enter it before they start."""

    context: Callable[[], contextlib.AbstractContextManager[object]]
    work: Work

    def __call__(self) -> object:
        with self.context():
            return self.work()


@contextlib.contextmanager
def hoisted(work: Work) -> Iterator[Work]:
    """The bare call, inside its context if it has one."""
    if isinstance(work, Within):
        with work.context():
            yield work.work
    else:
        yield work


def l2_flush() -> Work:
    """A call that leaves nothing of use in the L2 cache."""
    properties = torch.cuda.get_device_properties(torch.cuda.current_device())
    return torch.empty(4 * properties.L2_cache_size, dtype=torch.uint8, device="cuda").zero_


def time_on_device(
    work: Mapping[str, Work], seconds_each: float = SECONDS_EACH
) -> dict[str, Timing]:
    """Times kernels between CUDA events, with a cold L2 cache and the host's time hidden."""
    flush = l2_flush()
    return _interleave(work, lambda call: device_ms(call, before=flush), seconds_each, "device")


def time_by_wall_clock(
    work: Mapping[str, Work], seconds_each: float = SECONDS_EACH
) -> dict[str, Timing]:
    """Times models as their user would: the host's clock around one synchronised call.

    An untimed call comes first, or each variant would pay for the caches that the last one emptied.
    """

    def sample(call: Work) -> float:
        call()
        return wall_clock_ms(call)

    return _interleave(work, sample, seconds_each, "wall")


def device_ms(call: Work, before: Work = lambda: None) -> float:
    """The card's time for `call`. The card spins while the host queues it, to hide Python's time.

    If the spin ends first, the call is repeated behind a longer one. No spin can hide a host that
    waits for the card, so such a call's time includes the host's.
    """
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for cycles in HEAD_START_CYCLES:
        torch.cuda._sleep(cycles)
        before()
        start.record()
        call()
        stop.record()
        queued_in_time = not start.query()
        stop.synchronize()
        if queued_in_time:
            break
    return start.elapsed_time(stop)


def wall_clock_ms(call: Work) -> float:
    _synchronize()
    started = time.perf_counter()
    call()
    _synchronize()
    return 1e3 * (time.perf_counter() - started)


def _interleave(
    work: Mapping[str, Work], sample: Callable[[Work], float], seconds_each: float, clock: Clock
) -> dict[str, Timing]:
    """Takes turns in shuffled order, so that heat, clocks and neighbours treat all alike."""

    def turn(name: str) -> float:
        with hoisted(work[name]) as call:
            return sample(call)

    with torch.no_grad():
        warm_ms = [min(turn(name) for _ in range(WARM_UP_CALLS)) for name in work]
        affordable = int(1e3 * seconds_each / max(statistics.mean(warm_ms), 1e-3))
        samples: dict[str, list[float]] = {name: [] for name in work}
        order, shuffler = list(work), random.Random(0)
        for _ in range(min(max(affordable, MIN_SAMPLES), MAX_SAMPLES)):
            shuffler.shuffle(order)
            for name in order:
                samples[name].append(turn(name))
    return {name: Timing.of(times, clock) for name, times in samples.items()}


def _synchronize() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
