"""How every chart looks, and how one becomes a file."""

import io
import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import matplotlib
from matplotlib.artist import Artist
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
PHASES = {
    "phase1": "#7b8794",
    "phase2": "#7cc4e8",
    "phase3": "#17a085",
    "phase4": "#8a63d2",
    "phase5": "#1552b0",
    "final": "#c8503c",
}
MARKERS = "osD^vP*X<>"
WIDTH_INCHES = 9.0
_CHARACTERS_A_LINE = 110

_STYLE: Any = {
    "font.size": 10.5,
    "text.color": INK,
    "text.parse_math": False,
    "axes.titlesize": 11.5,
    "axes.titleweight": "bold",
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
    "legend.frameon": False,
    "legend.fontsize": 10,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 150,
    "svg.hashsalt": "kernel-ladder",  # The same data gives the same file.
}


def styled() -> Any:
    """A decorator for functions that draw. It leaves the caller's own matplotlib settings alone."""
    return matplotlib.rc_context(_STYLE)


def new_figure(height_inches: float, title: str) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, height_inches))
    figure.suptitle(title, x=0.008, ha="left", fontsize=12, fontweight="bold")
    return figure


def phase_colour(section: str) -> str:
    return next((colour for name, colour in PHASES.items() if section.startswith(name)), INK)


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


def note(axes: Axes, text: str, at: tuple[float, float], by: tuple[float, float], ha: str) -> None:
    axes.annotate(text, at, by, textcoords="offset points", ha=ha, color=FAINT_INK, fontsize=9.5)


def label_lengths(axes: Axes, lengths: Sequence[int]) -> None:
    powers_of_two = [length for length in lengths if length & (length - 1) == 0]
    ticks = powers_of_two if len(powers_of_two) > 1 else lengths
    axes.set_xticks(ticks, [str(n) if n % 1024 else f"{n // 1024}K" for n in ticks])
    axes.minorticks_off()


def legend_below(figure: Figure, handles: Sequence[Artist]) -> None:
    longest = max(len(str(handle.get_label())) for handle in handles)
    columns = max(1, min(len(handles), _CHARACTERS_A_LINE // (longest + 7)))
    figure.legend(handles=handles, loc="outside lower center", ncols=columns, columnspacing=1.4)


def finish_bars(axes: Axes, room: float) -> None:
    """`room` is the share of the width that is kept free for the bars' labels."""
    axes.invert_yaxis()
    axes.margins(x=room, y=0.03)
    axes.tick_params(left=False)
    axes.grid(axis="x")


def finish_log_log(axes: Axes) -> None:
    plain_log_ticks(axes.xaxis)
    plain_log_ticks(axes.yaxis)
    axes.grid()


def label_points(
    figure: Figure, labels: Sequence[str], points: Sequence[tuple[float, float]]
) -> None:
    """Writes each label in the nearest free place beside its point. Call it on a finished chart."""
    (axes,) = figure.axes
    figure.draw_without_rendering()
    pixels = axes.transData.transform(points)
    taken = [Bbox.from_bounds(x - 5, y - 5, 10, 10) for x, y in pixels]
    taken += [text.get_window_extent() for text in axes.texts]
    spans = (line.get_window_extent() for line in axes.lines)
    taken += [span for span in spans if span.height < 1]  # level lines, which would strike it out
    # A point that hides another carries both names.
    names: dict[int, list[str]] = {}
    for label, pixel in zip(labels, pixels, strict=True):
        first = next(i for i, other in enumerate(pixels) if math.dist(pixel, other) < 3)
        names.setdefault(first, []).append(label)
    for index, shared in names.items():
        label, point = " and ".join(shared), points[index]
        text = axes.annotate(label, point, (0, 0), textcoords="offset points", va="center", size=9)
        text.set_in_layout(False)
        for rise, side in itertools.product((0, -9, 9, -18, 18, -27), (1, -1)):
            text.set(position=(7 * side, rise), ha="left" if side > 0 else "right")
            box = text.get_window_extent()
            if axes.bbox.x0 < box.x0 and box.x1 < axes.bbox.x1 and not box.count_overlaps(taken):
                break
        taken.append(box)


def render(figure: Figure, kind: Literal["png", "svg"]) -> bytes:
    file = io.BytesIO()
    with styled():
        figure.savefig(file, format=kind, metadata={"Date": None, "Creator": None})
    return file.getvalue()
