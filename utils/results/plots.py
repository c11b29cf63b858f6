"""The charts of one section. Which ones it gets follows from the shape of its records."""

import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from utils.files import write_atomically
from utils.results import plot_style as style
from utils.results.comparisons import Case, Comparison, comparisons, milliseconds, traffic, words
from utils.results.plot_style import OURS, XY, Bar, Colours, bar_chart, new_figure, styled
from utils.results.records import Record, Section
from utils.results.roofs import Ceilings, draw_roofline
from utils.results.series_plots import series_plots
from utils.results.tables import figure, size

_MOST_BARS = 45
_POINTS_OF_A_SWEEP = 4
_RUNGS_OF_A_LADDER = 6


class Point(NamedTuple):
    label: str
    colour: str
    record: Record


def save_plots(section: Section, out: Path, ceilings: Ceilings | None) -> list[Path]:
    charts = [chart for each in comparisons(section.records) for chart in comparison_plots(each)]
    if ceilings and (points := section_points(section)):
        charts.append(roofline(points, ceilings, section.title))
    files = {out / f"{chart.get_label()}.png": chart for chart in charts + series_plots(section)}
    for file, chart in files.items():
        write_atomically(file, style.render(chart, "png"))
    return list(files)


def comparison_plots(whole: Comparison) -> list[Figure]:
    if not whole.timed:
        points = [
            Point(f"{variant} {whole.label(case)}".strip(), OURS[0], record)
            for case in whole.cases
            for variant, record in case.items()
            if traffic(record)
        ]
        return [counted_traffic(f"{whole.operator} traffic", whole.title, points)] if points else []

    # A variant that ran alone has nothing to stand beside, unless it did so at every length.
    shown = Comparison(whole.operator, [c for c in whole.cases if len(c) > 1] or whole.cases)
    colours = style.variant_colours(_fastest_first(shown), shown.variants("peer"))
    sweeps = _sweeps(shown)
    swept = Comparison(shown.operator, [case for sweep in sweeps for case in sweep.cases])
    rest = Comparison(
        shown.operator, [c for c in shown.cases if len(c) > 1 and c not in swept.cases]
    )
    charts = []
    if len(rest.records) > _MOST_BARS:
        ladders = [Comparison(rest.operator, [case]) for case in rest.cases if _is_ladder(case)]
        for number, ladder in enumerate(ladders, start=1):
            charts.append(_times(ladder, colours))
            charts[-1].set_label(f"{charts[-1].get_label()}_ladder_{number}")
        rest = Comparison(rest.operator, [case for case in rest.cases if not _is_ladder(case)])
    if rest.cases:
        draw = _times if len(rest.cases) == 1 else _by_case
        charts.append((draw if len(rest.records) <= _MOST_BARS else _scatter)(rest, colours))
    if sweeps:
        charts.append(_scaling(swept, sweeps, colours))
    return charts


def section_points(section: Section) -> list[Point]:
    """For a roofline: each variant on its operator's largest case, a lone variant on every case."""
    points = []
    for colour, comparison in zip(itertools.cycle(OURS), comparisons(section.records)):
        named: dict[str, Record] = max(comparison.cases, key=lambda case: case.first.flops)
        if len(comparison.variants()) == 1:
            named = {comparison.label(case): case.first for case in comparison.cases}
        points += [
            Point(f"{comparison.operator} {name}".strip(), colour, record)
            for name, record in named.items()
            if record.tflops and record.bytes
        ]
    return points


def roofline(points: Sequence[Point], ceilings: Ceilings, title: str) -> Figure:
    places = [(label, colour, r.flops / r.bytes, r.tflops or 0) for label, colour, r in points]
    return draw_roofline("roofline", title, "FLOPs for each byte that must move", places, ceilings)


def counted_traffic(name: str, title: str, points: Sequence[Point]) -> Figure:
    """The emulator's view: the bytes that each kernel asks for, and its intensity."""

    def bar(colour: str, record: Record) -> Bar:
        text = f"{size(traffic(record))}, {figure(record.flops / traffic(record))} FLOPs a byte"
        return Bar(traffic(record) / 1024, colour, text)

    groups = [(label, [bar(colour, record)]) for label, colour, record in points]
    return bar_chart(name, title, "global loads and stores, KiB", groups)


def _times(comparison: Comparison, colours: Colours) -> Figure:
    times = sorted((milliseconds(record), record.variant) for record in comparison.records)
    groups = [(name, [Bar(ms, colours[name], f"{figure(ms)} ms")]) for ms, name in times]
    return bar_chart(comparison.operator, comparison.title, "ms, shorter is better", groups)


def _by_case(comparison: Comparison, colours: Colours) -> Figure:
    """An operator's rates, or a model's times."""
    is_model = comparison.records[0].clock == "wall"
    value = milliseconds if is_model else comparison.rate

    def bars(case: Case) -> list[Bar]:
        values = {name: value(case[name]) for name in comparison.variants() if name in case}
        return [Bar(x, colours[name], f"{name}: {figure(x)}") for name, x in values.items()]

    groups = [(comparison.label(case), bars(case)) for case in comparison.cases]
    unit = "ms, shorter is better" if is_model else f"{comparison.rate_unit}, longer is better"
    return bar_chart(comparison.operator, comparison.title, unit, groups)


@styled()
def _scaling(whole: Comparison, sweeps: Sequence[Comparison], colours: Colours) -> Figure:
    """A panel of throughput for each sweep. A lone sweep has its times beside it."""
    rows = math.ceil(len(sweeps) / 2)
    chart = new_figure(f"{whole.operator} scaling", whole.title, 1.1 + 2.6 * rows)

    def panel(place: int, sweep: Comparison, value: Callable[[Record], float], unit: str) -> Axes:
        axes = chart.add_subplot(rows, 2, place, xscale="log", xlabel="length N", ylabel=unit)
        style.draw_lines(axes, _lines(sweep, lambda each: (each.shape["N"], value(each))), colours)
        style.label_lengths(axes, [case.first.shape["N"] for case in sweep.cases])
        return axes

    top = 1.08 * max(map(whole.rate, whole.records))
    for place, sweep in enumerate(sweeps, start=1):
        title = " ".join(word for word in sweep.shared_words if word not in whole.shared_words)
        panel(place, sweep, whole.rate, whole.rate_unit).set(ylim=(0, top), title=title)
    if len(sweeps) == 1:
        axes = panel(2, whole, milliseconds, "ms")
        axes.set_yscale("log")
        style.plain_log_ticks(axes.yaxis)
    style.legend_below(chart)
    return chart


@styled()
def _scatter(comparison: Comparison, colours: Colours) -> Figure:
    """Too many cases for bars: each one's time against its work."""
    amount, unit = ("bytes", "GB") if comparison.memory_bound else ("flops", "GFLOP")
    title = f"{comparison.title}: {len(comparison.cases)} cases"
    chart = new_figure(comparison.operator, title, 4.8)
    axes = chart.add_subplot(xscale="log", yscale="log")
    axes.set(xlabel=f"work in one call, {unit}", ylabel="ms, lower is better")
    lines = _lines(comparison, lambda each: (getattr(each, amount) / 1e9, milliseconds(each)))
    style.draw_lines(axes, lines, colours, linestyle="none")
    axes.lines[0].set_zorder(3)  # ours
    style.plain_log_ticks(axes.xaxis)
    style.plain_log_ticks(axes.yaxis)
    style.legend_below(chart)
    return chart


def _lines(comparison: Comparison, point: Callable[[Record], XY]) -> dict[str, list[XY]]:
    return {
        name: [point(case[name]) for case in comparison.cases if name in case]
        for name in comparison.variants()
    }


def _is_ladder(case: Case) -> bool:
    return sum(record.role == "ours" for record in case.values()) >= _RUNGS_OF_A_LADDER


def _sweeps(comparison: Comparison) -> list[Comparison]:
    """The runs of cases that differ only in the length N and the batch size B."""
    runs: dict[tuple[str, ...], dict[int, Case]] = {}
    for case in comparison.cases:
        if {"B", "N"} <= case.first.shape.keys():
            rest = tuple(word for word in words(case.first) if not word.startswith(("N=", "B=")))
            runs.setdefault(rest, {})[case.first.shape["N"]] = case
    return [
        Comparison(comparison.operator, [run[length] for length in sorted(run)])
        for run in runs.values()
        if len(run) >= _POINTS_OF_A_SWEEP
    ]


def _fastest_first(comparison: Comparison) -> list[str]:
    """Our variants, by the cases that each wins, and then by its highest rate."""
    winners = [best.variant for case in comparison.cases if (best := case.fastest("ours"))]
    peaks = {each.variant: each for each in sorted(comparison.records, key=comparison.rate)}
    return sorted(
        comparison.variants("ours"),
        key=lambda name: (-winners.count(name), -comparison.rate(peaks[name])),
    )
