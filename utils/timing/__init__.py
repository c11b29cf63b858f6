"""Measures work: the clocks, a benchmark beside its peers, and the roofline."""

from utils.timing.clocks import (
    WARM_UP_CALLS,
    Timing,
    Within,
    Work,
    device_ms,
    time_by_wall_clock,
    time_on_device,
    wall_clock_ms,
)

__all__ = [
    "WARM_UP_CALLS",
    "Timing",
    "Within",
    "Work",
    "device_ms",
    "time_by_wall_clock",
    "time_on_device",
    "wall_clock_ms",
]
