"""Draws a roofline, of measured points or of modelled ones."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from utils.results import plot_style as style
from utils.results.plot_style import INK, new_figure, styled
from utils.results.records import geometric_mean
from utils.results.tables import figure

Ceilings = Mapping[str, float]
Place = tuple[str, str, float, float]  # a label, a colour, FLOPs a byte, TFLOP/s

_COMPUTE_ROOFS = {"fp32_flops": "FP32", "fp16_flops": "FP16 tensor cores"}


@styled()
def draw_roofline(
    name: str, title: str, axis: str, points: Sequence[Place], ceilings: Ceilings
) -> Figure:
    chart = new_figure(name, title, 5.6)
    axes = chart.add_subplot(xscale="log", yscale="log")
    labels, colours, intensities, speeds = zip(*points, strict=True)
    places = list(zip(intensities, speeds, strict=True))
    bandwidth = ceilings["bytes_per_second"] / 1e12
    peaks = {name: ceilings[roof] / 1e12 for roof, name in _COMPUTE_ROOFS.items()}
    ridge = max(peaks.values()) / bandwidth
    left, right = min(*intensities, 1) / 2, max(*intensities, ridge) * 40  # room for labels
    for unit, peak in peaks.items():
        axes.plot([peak / bandwidth, right], [peak, peak], color=INK, linewidth=1.2)
        corner = peak / bandwidth, peak
        style.note(axes, f"{unit}, {figure(peak)} TFLOP/s", corner, (-8, 2), "right")
    axes.plot([left, ridge], [left * bandwidth, ridge * bandwidth], color=INK, linewidth=1.2)
    between_roofs = geometric_mean(peaks.values())
    on_slope = between_roofs / bandwidth, between_roofs
    style.note(axes, f"memory, {figure(bandwidth)} TB/s", on_slope, (-8, 2), "right")
    axes.scatter(intensities, speeds, s=70, c=colours, edgecolors="white", zorder=3)
    axes.margins(y=0.12)
    axes.set(xlim=(left, right), xlabel=axis, ylabel="TFLOP/s")
    axes.grid()
    style.plain_log_ticks(axes.xaxis)
    style.plain_log_ticks(axes.yaxis)
    style.label_points(chart, labels, places)
    return chart
