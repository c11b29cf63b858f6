"""How every chart looks, the bars and lines that charts are made of, and how one becomes a file."""

import io
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import Bbox

INK, FAINT_INK, PEER_GREY = "#1f2933", "#616e7c", "#a7b0ba"
# Our kernels are cool and the peers warm or grey, so that whose is whose needs no legend.
OURS = ("#1552b0", "#2f9fd8", "#17a085", "#8a63d2", "#8fd0c0", "#b9a6ea", "#9fd0ee")
PEERS = ("#7b8794", "#8c6239", "#3e4c59", "#d9b44a", "#b98b8b")
ORANGE, RED, PALE_GREY = "#e08a1e", "#c8503c", "#c3cad2"
# The peers that come back in chart after chart keep their colour.
_KNOWN_PEERS = {"PyTorch": ORANGE, "cuDNN": RED, "cuBLAS": RED, "SDPA": RED, "copy": PALE_GREY}
_MARKERS = "osD^vP*X<>"
_WIDTH_INCHES, _INCHES_A_BAR = 9.0, 0.2
_CHARACTERS_A_LINE = 110
# Of a label from its point, in typographic points, the nearest first.
_LABEL_OFFSETS = sorted(
    itertools.product((7, -7, 25, -25, 50, -50), range(-90, 91, 3)), key=lambda xy: math.hypot(*xy)
)
_FARTHEST_WITHOUT_A_LINE = 13

_STYLE: Any = {
    "font.size": 10.5,
    "text.color": INK,
    "text.parse_math": False,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.labelcolor": FAINT_INK,
    "axes.edgecolor": PEER_GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "xtick.color": PEER_GREY,
    "ytick.color": PEER_GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "grid.color": "#e7eaee",
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.fontsize": 10,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 150,
    "svg.hashsalt": "kernel-ladder",  # The same data gives the same file.
}


Colours = Mapping[str, str]
XY = tuple[Any, float]


class Bar(NamedTuple):
    length: float
    colour: str
    text: str  # at its end


def styled() -> Any:
    """A decorator for functions that draw. It leaves the caller's own matplotlib settings alone."""
    return matplotlib.rc_context(_STYLE)


def new_figure(name: str, title: str, height_inches: float) -> Figure:
    """`name`, made fit for a file, becomes the figure's label."""
    figure = Figure(figsize=(_WIDTH_INCHES, height_inches))
    figure.set_label(re.sub(r"[^a-z0-9]+", "_", name.lower().replace("=", "")).strip("_"))
    figure.suptitle(title, x=0.008, ha="left", fontsize=12, fontweight="bold")
    return figure


@styled()
def bar_chart(name: str, title: str, unit: str, groups: Sequence[tuple[str, list[Bar]]]) -> Figure:
    """Level bars from the top down. Each group of them has one label."""
    gap, row, middles = 0.45, 0.0, []
    height = 1.1 + _INCHES_A_BAR * sum(len(bars) + gap for _, bars in groups)
    figure = new_figure(name, title, height)
    axes = figure.add_subplot(xlabel=unit)
    for _, bars in groups:
        lengths, colours, texts = zip(*bars, strict=True)
        drawn = axes.barh([row + index for index in range(len(bars))], lengths, 0.92, color=colours)
        axes.bar_label(drawn, texts, padding=4, fontsize=9.5)
        middles.append(row + (len(bars) - 1) / 2)
        row += len(bars) + gap
    axes.set_yticks(middles, [label for label, _ in groups])
    axes.invert_yaxis()
    longest = max(len(bar.text) for _, bars in groups for bar in bars)
    axes.margins(x=0.03 + 0.015 * longest, y=0.03)
    axes.tick_params(left=False)
    axes.grid(axis="x")
    return figure


def draw_lines(axes: Axes, lines: Mapping[str, list[XY]], colours: Colours, **style: Any) -> None:
    """A line's colour and marker follow its name, from panel to panel."""
    markers = dict(zip(colours, itertools.cycle(_MARKERS)))
    for name, points in lines.items():
        xs, ys = zip(*points, strict=True)
        axes.plot(xs, ys, marker=markers[name], color=colours[name], label=name, **style)
    axes.grid(True)


def variant_colours(ours: Sequence[str], peers: Sequence[str]) -> dict[str, str]:
    known = {name: _KNOWN_PEERS[name] for name in peers if name in _KNOWN_PEERS}
    spare = PEERS if known else (ORANGE, RED, *PEERS)
    others = zip((name for name in peers if name not in known), itertools.cycle(spare))
    # The darkest blue is the first of ours alone.
    blues = itertools.chain(OURS[:1], itertools.cycle(OURS[1:]))
    return known | dict(others) | dict(zip(ours, blues, strict=False))


def plain_log_ticks(axis: Axis, suffix: str = "", most_decades: int = 3) -> None:
    """Labels a logarithmic axis 0.1, 1, 10, with 2 and 5 between where there is room."""
    low, high = axis.get_view_interval()
    steps = (1, 2, 5) if high / low < 10**most_decades else (1,)
    axis.set_major_locator(LogLocator(subs=steps, numticks=30))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}{suffix}"))
    axis.set_minor_locator(NullLocator())


def note(axes: Axes, text: str, at: XY, by: XY, ha: str) -> None:
    axes.annotate(text, at, by, textcoords="offset points", ha=ha, color=FAINT_INK, fontsize=9.5)


def label_lengths(axes: Axes, lengths: Sequence[int]) -> None:
    powers_of_two = [length for length in lengths if length & (length - 1) == 0]
    ticks = powers_of_two if len(powers_of_two) > 1 else lengths
    axes.set_xticks(ticks, [str(n) if n % 1024 else f"{n // 1024}K" for n in ticks])
    axes.minorticks_off()


def legend_below(figure: Figure) -> None:
    """One legend for the lines of all panels."""
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    columns = max(1, _CHARACTERS_A_LINE // (max(map(len, lines)) + 7))
    figure.legend(handles=list(lines.values()), loc="outside lower center", ncols=columns)


def label_points(figure: Figure, labels: Sequence[str], points: Sequence[XY]) -> None:
    """Writes each label in the nearest free place beside its point. Call it on a finished chart."""
    (axes,) = figure.axes
    figure.draw_without_rendering()
    pixels = axes.transData.transform(points)
    taken = [Bbox.from_bounds(x - 5, y - 5, 10, 10) for x, y in pixels]
    taken += [text.get_window_extent() for text in axes.texts]
    lines = [line.get_transform().transform_path(line.get_path()) for line in axes.lines]
    # A point that hides another carries both names.
    names: dict[int, list[str]] = {}
    for label, pixel in zip(labels, pixels, strict=True):
        first = next(i for i, other in enumerate(pixels) if math.dist(pixel, other) < 3)
        names.setdefault(first, []).append(label)
    for index, shared in names.items():
        label, point = " and ".join(shared), points[index]
        text = axes.annotate(label, point, (0, 0), textcoords="offset points", va="center", size=9)
        text.set_in_layout(False)
        for offset in _LABEL_OFFSETS:
            text.set(position=offset, ha="left" if offset[0] > 0 else "right")
            box = text.get_window_extent()
            is_inside = all(axes.bbox.contains(*corner) for corner in box.corners())
            is_struck_out = any(line.intersects_bbox(box, filled=False) for line in lines)
            if is_inside and not is_struck_out and not box.count_overlaps(taken):
                break
        taken.append(box)
        if math.hypot(*offset) > _FARTHEST_WITHOUT_A_LINE:
            leader = {"arrowstyle": "-", "color": PEER_GREY, "shrinkA": 1, "shrinkB": 4}
            axes.annotate("", point, offset, textcoords="offset points", arrowprops=leader)


def render(figure: Figure, kind: Literal["png", "svg"]) -> bytes:
    file = io.BytesIO()
    with styled():
        figure.savefig(file, format=kind, metadata={"Date": None, "Creator": None})
    return file.getvalue()
