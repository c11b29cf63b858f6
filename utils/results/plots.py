"""The charts of one section. Which ones it gets follows from the shape of its records."""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from utils.files import write_atomically
from utils.results import tables
from utils.results.comparisons import (
    Comparison,
    comparisons,
    counted_intensity,
    milliseconds,
    traffic,
)
from utils.results.plot_style import (
    INK,
    MARKERS,
    OURS,
    finish_bars,
    finish_log_log,
    label_lengths,
    label_points,
    legend_below,
    new_figure,
    note,
    plain_log_ticks,
    render,
    styled,
    variant_colours,
)
from utils.results.records import Record, Section
from utils.results.series_plots import series_plots

Ceilings = Mapping[str, float]
Colours = Mapping[str, str]

_MOST_BARS = 45
_INCHES_A_BAR = 0.22
_COMPUTE_ROOFS = {"fp32_flops": "FP32", "fp16_flops": "FP16 tensor cores"}


@dataclass(frozen=True)
class Plot:
    name: str  # fit for a file
    figure: Figure
    shows: Comparison


@dataclass(frozen=True)
class Point:
    label: str
    colour: str
    record: Record


def save_plots(section: Section, out: Path, ceilings: Ceilings | None) -> list[Path]:
    figures = {
        plot.name: plot.figure
        for comparison in comparisons(section.records)
        for plot in comparison_plots(comparison)
    }
    if ceilings and (points := section_points(section)):
        figures["roofline"] = roofline(points, ceilings, section.title)
    figures |= series_plots(section)
    for name, figure in figures.items():
        write_atomically(out / f"{name}.png", render(figure, "png"))
    return [out / f"{name}.png" for name in figures]


def comparison_plots(comparison: Comparison) -> list[Plot]:
    if not comparison.timed:
        points = [
            Point(f"{variant} {comparison.label(trial)}".strip(), OURS[0], record)
            for trial in comparison.trials
            for variant, record in trial.records.items()
            if traffic(record)
        ]
        name = file_stem(f"{comparison.operator} traffic")
        return [Plot(name, counted_traffic(points, comparison.title), comparison)] if points else []
    if not comparison.contested() and not comparison.sweeps():
        return []

    comparison = comparison.contested() or comparison
    colours = variant_colours(_fastest_first(comparison), comparison.variants("peer"))
    sweeps = comparison.sweeps()
    swept = [trial for sweep in sweeps for trial in sweep.trials]
    plots = []
    if others := [trial for trial in comparison.trials if trial not in swept]:
        rest = Comparison(comparison.operator, others)
        draw = _times if len(others) == 1 else _rates if len(rest.records) <= _MOST_BARS else _cloud
        plots.append(Plot(file_stem(comparison.operator), draw(rest, colours), rest))
    if swept:
        whole = Comparison(comparison.operator, swept)
        plots.append(Plot(file_stem(f"{whole.operator} scaling"), _scaling(whole, colours), whole))
    return plots


def section_points(section: Section) -> list[Point]:
    """For a roofline: each variant on its operator's largest case, a lone variant on every case."""
    points = []
    for colour, comparison in zip(itertools.cycle(OURS), comparisons(section.records)):
        if len(comparison.variants()) == 1:
            named = {comparison.label(trial): trial.first for trial in comparison.trials}
        else:
            named = max(comparison.trials, key=lambda trial: trial.first.flops).records
        points += [
            Point(f"{comparison.operator} {name}".strip(), colour, record)
            for name, record in named.items()
            if record.tflops and record.bytes
        ]
    return points


@styled()
def roofline(points: Sequence[Point], ceilings: Ceilings, title: str) -> Figure:
    figure = new_figure(5.6, title)
    axes = figure.add_subplot(xscale="log", yscale="log")
    bandwidth = ceilings["bytes_per_second"] / 1e12
    intensities = [point.record.flops / point.record.bytes for point in points]
    ridge = max(ceilings[roof] for roof in _COMPUTE_ROOFS) / 1e12 / bandwidth
    left, right = min(*intensities, 1) / 2, max(*intensities, ridge) * 8
    for roof, name in _COMPUTE_ROOFS.items():
        peak = ceilings[roof] / 1e12
        axes.plot([peak / bandwidth, right], [peak, peak], color=INK, linewidth=1.2)
        note(
            axes,
            f"{name}, {tables.figure(peak)} TFLOP/s",
            (peak / bandwidth, peak),
            (-8, 2),
            "right",
        )
    axes.plot([left, ridge], [left * bandwidth, ridge * bandwidth], color=INK, linewidth=1.2)
    on_slope = ceilings["fp32_flops"] / 1e12 / bandwidth / 3
    slope = f"memory, {tables.figure(bandwidth)} TB/s"
    note(axes, slope, (on_slope, on_slope * bandwidth), (-8, 2), "right")
    speeds = [point.record.tflops or 0 for point in points]
    colours = [point.colour for point in points]
    axes.scatter(intensities, speeds, s=70, c=colours, edgecolors="white", zorder=3)
    axes.margins(y=0.08)
    axes.set(xlim=(left, right), xlabel="FLOPs for each byte that must move", ylabel="TFLOP/s")
    finish_log_log(axes)
    label_points(
        figure, [point.label for point in points], list(zip(intensities, speeds, strict=True))
    )
    return figure


@styled()
def counted_traffic(points: Sequence[Point], title: str) -> Figure:
    """The emulator's view: the bytes that each kernel asks for, and its intensity."""
    figure = new_figure(1.3 + 1.4 * _INCHES_A_BAR * len(points), title)
    asked, intensity = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    rows, colours = range(len(points)), [point.colour for point in points]
    bytes_asked = [traffic(point.record) for point in points]
    unit, scale = ("MiB", 2**20) if max(bytes_asked) >= 2**21 else ("KiB", 2**10)
    bars = asked.barh(rows, [count / scale for count in bytes_asked], 0.7, color=colours)
    asked.bar_label(bars, [tables.size(count) for count in bytes_asked], padding=4)
    asked.set_yticks(rows, [point.label for point in points])
    asked.set_xlabel(f"global loads and stores, {unit}")
    finish_bars(asked, room=0.25)

    intensities = [counted_intensity(point.record) or 0 for point in points]
    intensity.scatter(intensities, rows, s=60, color=colours, zorder=3)
    for row, value in enumerate(intensities):
        note(intensity, tables.figure(value), (value, row), (8, -3.5), "left")
    if min(intensities) > 0:
        intensity.set(xscale="log", xlim=(min(intensities) / 2, max(intensities) * 4))
        plain_log_ticks(intensity.xaxis, most_decades=2)
    intensity.set_xlabel("intensity, FLOPs for each byte")
    intensity.tick_params(left=False)
    intensity.grid(axis="x")
    return figure


def file_stem(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower().replace("=", "")).strip("_")


@styled()
def _times(comparison: Comparison, colours: Colours) -> Figure:
    records = sorted(comparison.records, key=milliseconds)
    figure = new_figure(1.1 + 1.4 * _INCHES_A_BAR * len(records), comparison.title)
    axes = figure.add_subplot(xlabel="ms, shorter is better")
    names, times = [each.variant for each in records], [*map(milliseconds, records)]
    bars = axes.barh(names, times, 0.7, color=[colours[name] for name in names])
    axes.bar_label(bars, [f"{tables.figure(time)} ms" for time in times], padding=4)
    finish_bars(axes, room=0.12)
    return figure


@styled()
def _rates(comparison: Comparison, colours: Colours) -> Figure:
    order = comparison.variants()
    rows = len(comparison.records) + len(comparison.trials)
    figure = new_figure(0.9 + 0.8 * _INCHES_A_BAR * rows, comparison.title)
    axes = figure.add_subplot(xlabel=f"{comparison.rate_unit}, longer is better")
    row, centres = 0.0, []
    for trial in comparison.trials:
        names = [name for name in order if name in trial.records]
        rates = [comparison.rate(trial.records[name]) for name in names]
        positions = [row + index for index in range(len(names))]
        bars = axes.barh(positions, rates, 0.88, color=[colours[name] for name in names])
        labels = [f"{name}: {tables.figure(rate)}" for rate, name in zip(rates, names, strict=True)]
        axes.bar_label(bars, labels, padding=3, fontsize=9)
        centres.append(row + (len(names) - 1) / 2)
        row += len(names) + 0.9
    axes.set_yticks(centres, [comparison.label(trial) for trial in comparison.trials])
    finish_bars(axes, room=0.1 + 0.014 * max(map(len, order)))
    return figure


@styled()
def _scaling(comparison: Comparison, colours: Colours) -> Figure:
    """A panel of throughput for each sweep. A lone sweep has its times beside it."""
    sweeps = comparison.sweeps()
    rows = math.ceil(len(sweeps) / 2)
    figure = new_figure(1.1 + 2.6 * rows, comparison.title)
    markers = dict(zip(comparison.variants(), itertools.cycle(MARKERS)))
    lines = {}

    def panel(place: int, sweep: Comparison, value: Callable[[Record], float], unit: str) -> Axes:
        axes = figure.add_subplot(rows, 2, place, xscale="log", xlabel="length N", ylabel=unit)
        for name in sweep.variants():
            records = [trial.records[name] for trial in sweep.trials if name in trial.records]
            series = [record.shape["N"] for record in records], [*map(value, records)]
            (lines[name],) = axes.plot(*series, marker=markers[name], color=colours[name], ms=5)
            lines[name].set_label(name)
        label_lengths(axes, [trial.first.shape["N"] for trial in sweep.trials])
        axes.grid(True)
        return axes

    top = 1.08 * max(map(comparison.rate, comparison.records))
    for place, sweep in enumerate(sweeps, start=1):
        own_words = [word for word in sweep.shared_words if word not in comparison.shared_words]
        axes = panel(place, sweep, comparison.rate, comparison.rate_unit)
        axes.set_ylim(0, top)
        axes.set_title(" ".join(own_words), fontweight="normal", fontsize=10.5)
    if len(sweeps) == 1:
        axes = panel(2, sweeps[0], milliseconds, "ms")
        axes.set_yscale("log")
        plain_log_ticks(axes.yaxis)
    legend_below(figure, list(lines.values()))
    return figure


@styled()
def _cloud(comparison: Comparison, colours: Colours) -> Figure:
    """Too many cases for bars: each one's time against its work."""
    figure = new_figure(4.8, f"{comparison.title}: {len(comparison.trials)} cases")
    axes = figure.add_subplot(xscale="log", yscale="log", ylabel="ms, lower is better")
    amount, unit = ("bytes", "GB") if comparison.memory_bound else ("flops", "GFLOP")
    for variant, marker in zip(comparison.variants(), itertools.cycle(MARKERS)):
        records = [record for record in comparison.records if record.variant == variant]
        work = [getattr(record, amount) / 1e9 for record in records]
        times, layer = [*map(milliseconds, records)], 3 if records[0].role == "ours" else 2
        axes.plot(work, times, marker, label=variant, ms=5, color=colours[variant], zorder=layer)
    axes.set_xlabel(f"work in one call, {unit}")
    finish_log_log(axes)
    legend_below(figure, axes.get_lines())
    return figure


def _fastest_first(comparison: Comparison) -> list[str]:
    """Our variants, by how near each comes to the fastest of them in its best trial."""

    def lag(variant: str) -> float:
        return min(
            milliseconds(trial.records[variant]) / milliseconds(best)
            for trial in comparison.trials
            if variant in trial.records and (best := trial.fastest("ours"))
        )

    leader = comparison.leader()
    return sorted(comparison.variants("ours"), key=lambda name: (name != leader, lag(name)))
