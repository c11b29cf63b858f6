"""The climb: every phase's attention on the one shape that they all measure."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from final.report.blocks import Block, Chart
from final.report.sentences import listing
from utils.results import Results, plots
from utils.results.comparisons import Trial, counted_intensity, milliseconds, precision, traffic
from utils.results.plot_style import (
    FAINT_INK,
    PEER_GREY,
    new_figure,
    phase_colour,
    plain_log_ticks,
    styled,
)
from utils.results.records import Record
from utils.results.tables import Table, figure, ratio, size

TIMED_SHAPE = {"B": 4, "H": 8, "N": 2048, "D": 64}
COUNTED_SHAPE = {"B": 1, "H": 1, "N": 128, "D": 64}
# Later phases time earlier ones as their peers, so the libraries are picked by name.
_LIBRARIES = ("PyTorch", "SDPA", "FlashAttention-2", "cuDNN")


@dataclass(frozen=True)
class Step:
    section: str
    record: Record

    @property
    def ours(self) -> bool:
        return self.record.variant not in _LIBRARIES

    @property
    def phase(self) -> str:
        return f"phase {self.section.partition('_')[0].removeprefix('phase')}"

    @property
    def label(self) -> str:
        name = f"{self.record.variant}, {precision(self.record.dtype)}"
        return f"{self.phase}: {name}" if self.ours else name

    @property
    def colour(self) -> str:
        return phase_colour(self.section) if self.ours else PEER_GREY

    @property
    def ms(self) -> float:
        return milliseconds(self.record)


def steps_of(results: Results) -> list[Step]:
    """In the course's order. A library that several phases timed has the last one's time."""
    shape = TIMED_SHAPE if results.on_gpu else COUNTED_SHAPE
    found = {}
    for section in results.sections:
        for record in section.records:
            step = Step(section.name, record)
            on_ladder = (record.operator, record.shape) == ("attention", shape)
            if on_ladder and record.dtype != "bfloat16" and step.ours == (record.role == "ours"):
                found[step.label] = step
    return list(found.values())


def timed_climb(results: Results) -> Iterator[Block]:
    steps = sorted(steps_of(results), key=lambda step: -step.ms)
    ours = [step for step in steps if step.ours]
    if not ours or len(steps) < 2:
        return
    first, last = ours[0], ours[-1]
    sentence = f"Attention takes {figure(first.ms)} ms in {_named(first)}"
    if len(ours) > 1:
        sentence += (
            f" and {figure(last.ms)} ms in {_named(last)}: **{ratio(first.ms / last.ms)} as fast**"
        )
    sentence += "."
    # Sorted slowest first, so each phase is left with its fastest rung.
    peaks = sorted({step.phase: step for step in ours}.items())
    gains = [
        f"{phase} gains {ratio(below.ms / above.ms)}"
        + f" (in {precision(above.record.dtype)})" * (above.record.dtype != below.record.dtype)
        for (_, below), (phase, above) in itertools.pairwise(peaks)
    ]
    if len(gains) > 1:
        sentence += f" Over the phase before it, {listing(gains)}."
    if libraries := [step for step in steps if not step.ours]:
        best = libraries[-1]
        sentence += (
            f" The fastest library here, {best.record.variant} in {precision(best.record.dtype)},"
            f" takes {figure(best.ms)} ms; our best runs at {ratio(best.ms / last.ms)} its speed."
        )
    yield Chart("ladder", sentence, _ladder(steps, results.device))


def table(results: Results) -> Table | None:
    """The timed climb, for a terminal."""
    steps = sorted(steps_of(results), key=lambda step: -step.ms) if results.on_gpu else []
    base = next((step for step in steps if step.ours), None)
    if base is None:
        return None
    rows = [
        [step.label, figure(step.ms), figure(step.record.tflops), ratio(base.ms / step.ms)]
        for step in steps
    ]
    return Table(f"attention, {_shape_text(base)}", ["rung", "ms", "TFLOP/s", "speed-up"], rows)


def counted_climb(results: Results) -> Iterator[Block]:
    steps = [step for step in steps_of(results) if step.ours and traffic(step.record)]
    if not steps:
        return
    steps.sort(key=lambda step: (step.phase, -traffic(step.record)))
    first, least = steps[0], min(steps, key=lambda step: traffic(step.record))
    sentence = (
        f"For one small attention, the threads of {_named(first)} ask global memory for "
        f"{size(traffic(first.record))}"
    )
    if least is not first:
        low, high = (figure(counted_intensity(step.record)) for step in (first, least))
        sentence += (
            f", and those of {_named(least)} for **{size(traffic(least.record))}**. That moves the "
            f"work along the roofline's axis, from {low} to {high} FLOPs a byte"
        )
    sentence += f". The inputs and the output come to {size(least.record.bytes)}."
    scores = 4 * COUNTED_SHAPE["B"] * COUNTED_SHAPE["H"] * COUNTED_SHAPE["N"] ** 2
    fused = [step for step in steps if step.record.counts["global_store_bytes"] < scores]
    if fused and fused[0] is not first:
        before, after = (size(s.record.counts["global_store_bytes"]) for s in (first, fused[0]))
        sentence += (
            f" Stores fall from {before} to {after} in {fused[0].phase}, which never writes "
            "the N x N scores."
        )
    points = [plots.Point(step.label, step.colour, step.record) for step in steps]
    title = f"attention, {_shape_text(first)}, counted on the emulator"
    yield Chart("traffic", sentence, plots.counted_traffic(points, title))


def _named(step: Step) -> str:
    return f"{step.phase}'s `{step.record.variant}`"


def _shape_text(step: Step) -> str:
    return " ".join(Trial({"": step.record}).words[:-1])


@styled()
def _ladder(steps: list[Step], device: str) -> Figure:
    """`steps` come slowest first, and climb upwards."""
    chart = new_figure(
        1.5 + 0.33 * len(steps), f"Attention on the {device}, {_shape_text(steps[0])}"
    )
    axes = chart.add_subplot(xscale="log")
    base = next(step for step in steps if step.ours)
    speedups = [base.ms / step.ms for step in steps]
    left = 0.8 * min(speedups)
    rows, colours = range(len(steps)), [step.colour for step in steps]
    axes.barh(rows, [speedup - left for speedup in speedups], 0.72, left, color=colours)
    axes.set_yticks(rows, [step.label for step in steps])
    write = partial(axes.annotate, textcoords="offset points", va="center")
    in_margin = partial(write, xycoords=("axes fraction", "data"), ha="right", color=FAINT_INK)
    for row, step, speedup, tick in zip(rows, steps, speedups, axes.get_yticklabels(), strict=True):
        write(ratio(speedup), (speedup, row), (5, 0), fontweight="bold" if step.ours else "normal")
        in_margin(f"{figure(step.ms)} ms", (1, row), (62, 0))
        in_margin(f"{figure(step.record.tflops)} TFLOP/s", (1, row), (148, 0))
        if not step.ours:
            tick.set_color(FAINT_INK)
    axes.set_xlim(left, max(speedups) * (max(speedups) / left) ** 0.16)
    axes.set_xlabel(f"times as fast as {base.phase}'s {base.record.variant} (log scale)")
    axes.margins(y=0.02)
    plain_log_ticks(axes.xaxis, "x", most_decades=2)
    axes.tick_params(left=False)
    axes.grid(axis="x")
    if not all(step.ours for step in steps):
        key = Patch(color=PEER_GREY, label="a library, in the same run")
        axes.legend(handles=[key], loc="lower right")
    return chart
