"""The charts of what a profile script keeps in `Section.data`, one for each key that is known."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from utils.results import tables
from utils.results.plot_style import (
    MARKERS,
    ORANGE,
    OURS,
    finish_bars,
    finish_log_log,
    label_lengths,
    legend_below,
    new_figure,
    note,
    styled,
    variant_colours,
)
from utils.results.records import Section


def series_plots(section: Section) -> dict[str, Figure]:
    return {key: draw(section.data[key]) for key, draw in _CHARTS.items() if section.data.get(key)}


@styled()
def _peak_memory(peaks: Mapping[str, Mapping[str, float]]) -> Figure:
    figure = new_figure(3.6, "Memory that one call allocates")
    axes = figure.add_subplot(xscale="log", yscale="log")
    # Variants that allocate alike share a line, or one would hide the other.
    alike: dict[tuple[tuple[str, float], ...], list[str]] = {}
    for variant, by_length in peaks.items():
        alike.setdefault(tuple(by_length.items()), []).append(variant)
    # Nearly alike is common too, so the first line is the broadest.
    for (series, names), colour, marker, width in zip(
        alike.items(),
        itertools.cycle((ORANGE, *OURS)),
        itertools.cycle(MARKERS),
        itertools.chain([4.0], itertools.repeat(1.5)),
    ):
        lengths, mebibytes = [int(n) for n, _ in series], [count / 2**20 for _, count in series]
        label = ", ".join(names)
        axes.plot(
            lengths, mebibytes, f"{marker}-", c=colour, lw=width, ms=3 + 2 * width, label=label
        )
    axes.set(xlabel="sequence length N", ylabel="MiB")
    finish_log_log(axes)
    label_lengths(axes, sorted({int(length) for series in peaks.values() for length in series}))
    axes.legend()
    return figure


@styled()
def _breakdown(groups: Mapping[str, Mapping[str, float]]) -> Figure:
    names = [f"{group}: {part}" for group, parts in groups.items() for part in parts]
    times = [time for parts in groups.values() for time in parts.values()]
    palette = variant_colours(list(groups)[::-1], [])
    colours = [palette[group] for group, parts in groups.items() for _ in parts]
    figure = new_figure(1.1 + 0.3 * len(names), "Each part, timed alone")
    axes = figure.add_subplot(xlabel="ms")
    bars = axes.barh(names, times, 0.7, color=colours)
    axes.bar_label(bars, [f"{tables.figure(time)} ms" for time in times], padding=4)
    finish_bars(axes, room=0.14)
    return figure


@styled()
def _by_batch(times: Mapping[str, Mapping[str, float]]) -> Figure:
    """`times` has each variant's ms by batch size. The first variant is the baseline."""
    baseline, base = next(iter(times.items()))
    panels: dict[str, Callable[[str, float], float]] = {
        "latency, ms": lambda batch, ms: ms,
        f"speed-up over {baseline}": lambda batch, ms: base[batch] / ms,
        "efficiency, 1,000 images a second": lambda batch, ms: int(batch) / ms,
    }
    peers = [name for name in times if name.startswith(baseline)]
    ours = sorted(set(times) - set(peers), key=lambda name: (sum(times[name].values()), name))
    colours = variant_colours(ours, peers)
    figure = new_figure(4.0, "By batch size")
    for axes, (title, value) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for (name, series), marker in zip(times.items(), itertools.cycle(MARKERS)):
            values = [value(batch, ms) for batch, ms in series.items()]
            axes.plot(list(series), values, marker=marker, ms=5, color=colours[name], label=name)
        axes.set(xlabel="batch size", ylim=(0, None))
        axes.set_title(title, fontweight="normal", fontsize=10.5)
        axes.grid()
    legend_below(figure, axes.get_lines())
    return figure


@styled()
def _accuracy(by_timesteps: Mapping[str, float]) -> Figure:
    figure = new_figure(2.8, "Accuracy on the test images")
    axes = figure.add_subplot(xlabel="time steps T", ylabel="% correct")
    percents = [100 * share for share in by_timesteps.values()]
    axes.plot(list(by_timesteps), percents, marker="o", color=OURS[0])
    for place, percent in enumerate(percents):
        below_the_next = place == 0 and percent < max(percents[:2])
        note(axes, f"{percent:.2f}%", (place, percent), (0, -15 if below_the_next else 8), "center")
    axes.margins(x=0.08, y=0.25)
    axes.grid(axis="y")
    return figure


@styled()
def _spike_raster(raster: Mapping[str, Any]) -> Figure:
    """A neuron's spikes come as one integer, whose bit t is set if it fired at step t."""
    steps, layers = raster["timesteps"], raster["layers"]
    figure = new_figure(3.8, "When each neuron fires, for one image")
    (panels,) = figure.subplots(1, len(layers), sharey=True, squeeze=False)
    for axes, (layer, trains) in zip(panels, layers.items(), strict=True):
        fired = [[train >> step & 1 for step in range(steps)] for train in trains]
        extent = (0.5, steps + 0.5, 0, len(trains))
        axes.imshow(
            fired,
            _SPIKES,
            vmin=0,
            vmax=1,
            aspect="auto",
            interpolation="none",
            extent=extent,
            origin="lower",
        )
        axes.set(xlabel="time step", xticks=range(4, steps + 1, 4))
        axes.set_title(layer, fontweight="normal")
    panels[0].set(ylabel="neuron", ylim=(0, max(map(len, layers.values()))))
    return figure


_SPIKES = ListedColormap(["#eef1f5", OURS[0]])
_CHARTS: dict[str, Callable[[Any], Figure]] = {
    "peak_memory": _peak_memory,
    "breakdown": _breakdown,
    "by_batch": _by_batch,
    "accuracy_by_timesteps": _accuracy,
    "spike_raster": _spike_raster,
}
