"""The climb: every phase's attention on the one shape that they all measure."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from utils.results import Results
from utils.results.comparisons import clocks, milliseconds, precision, speedup, traffic, words
from utils.results.plot_style import FAINT_INK, PEER_GREY, Bar, bar_chart, plain_log_ticks, styled
from utils.results.plots import Point, counted_traffic
from utils.results.records import Record
from utils.results.tables import Table, figure, ratio

TIMED_SHAPE = {"B": 4, "H": 8, "N": 2048, "D": 64}
COUNTED_SHAPE = {"B": 1, "H": 1, "N": 128, "D": 64}
PHASE_COLOURS = {"2": "#7cc4e8", "3": "#17a085", "4": "#8a63d2", "5": "#1552b0"}
# Later phases time earlier ones as their peers, so the libraries are picked by name.
_LIBRARIES = ("PyTorch", "SDPA", "FlashAttention-2", "cuDNN")


def phase_of(section: str) -> str:
    return section.partition("_")[0].removeprefix("phase")


def steps(results: Results) -> list[Point]:
    """In the course's order. A library that several phases timed has the last one's time."""
    wanted = "attention", TIMED_SHAPE if results.on_gpu else COUNTED_SHAPE
    found = {}
    for section in results.sections:
        phase = phase_of(section.name)
        for record in section.records:
            if (record.operator, record.shape) != wanted or record.dtype == "bfloat16":
                continue
            name = f"{record.variant}, {precision(record.dtype)}"
            if record.role == "ours":
                colour = PHASE_COLOURS.get(phase, PEER_GREY)
                found[phase, name] = Point(f"phase {phase}: {name}", colour, record)
            elif record.variant in _LIBRARIES:
                found["", name] = Point(name, PEER_GREY, record)
    return list(found.values())


def gain(results: Results) -> str | None:
    """Our fastest attention over our slowest."""
    times = [r.time_ms for _, _, r in steps(results) if r.role == "ours" and r.time_ms]
    return ratio(max(times) / min(times)) if len(times) > 1 else None


def table(results: Results) -> Table:
    """The timed climb, for a terminal."""
    points, base = _slowest_first(results)
    if base is None:
        return Table("", [], [])
    rows = [
        [label, figure(record.time_ms), figure(record.tflops), ratio(speedup(record, base.record))]
        for label, _, record in points
    ]
    title = f"attention, {_shape(base.record)} ({clocks([base.record])})"
    return Table(title, ["rung", "ms", "TFLOP/s", "speed-up"], rows)


@styled()
def timed_chart(results: Results) -> Figure | None:
    points, base = _slowest_first(results)
    if base is None or len(points) < 2:
        return None
    points.reverse()
    gains = [speedup(point.record, base.record) for point in points]
    bars = [(p.label, [Bar(x, p.colour, ratio(x))]) for p, x in zip(points, gains, strict=True)]
    title = f"Attention on the {results.device}, {_shape(base.record)} ({clocks([base.record])})"
    chart = bar_chart("ladder", title, f"times as fast as {base.label} (log scale)", bars)
    (axes,) = chart.axes
    left = 0.8 * min(gains)
    axes.set(xscale="log", xlim=(left, max(gains) * (max(gains) / left) ** 0.16))
    plain_log_ticks(axes.xaxis, "x", most_decades=2)
    in_margin = partial(axes.annotate, xycoords=("axes fraction", "data"), color=FAINT_INK)
    in_margin = partial(in_margin, textcoords="offset points", ha="right", va="center")
    for row, (_, _, record) in zip(axes.get_yticks(), points, strict=True):
        in_margin(f"{figure(record.time_ms)} ms", (1, row), (62, 0))
        in_margin(f"{figure(record.tflops)} TFLOP/s", (1, row), (148, 0))
    if any(point.record.role == "peer" for point in points):
        key = Patch(color=PEER_GREY, label="a library, in the same run")
        axes.legend(handles=[key], loc="lower right")
    return chart


def counted_chart(results: Results) -> Figure | None:
    points = [point for point in steps(results) if traffic(point.record)]
    if not points:
        return None
    points.sort(key=lambda point: (point.label.partition(":")[0], -traffic(point.record)))
    title = f"attention, {_shape(points[0].record)}, counted on the emulator"
    return counted_traffic("traffic", title, points)


def _slowest_first(results: Results) -> tuple[list[Point], Point | None]:
    """The timed steps, and the slowest of ours, from which the gains count."""
    timed = (point for point in steps(results) if point.record.time_ms)
    points = sorted(timed, key=lambda point: -milliseconds(point.record))
    return points, next((point for point in points if point.record.role == "ours"), None)


def _shape(record: Record) -> str:
    return " ".join(words(record)[:-1])
