"""The operators that are written in CUDA and in Triton, beside PyTorch's, in one chart."""

from collections.abc import Iterator, Mapping

from matplotlib.figure import Figure

from final.report.blocks import Block, Chart
from final.report.sentences import count
from utils.results import Results
from utils.results.comparisons import Trial, comparisons, milliseconds
from utils.results.plot_style import ORANGE, OURS, PALE_GREY, legend_below, new_figure, styled
from utils.results.records import Record, geometric_mean
from utils.results.tables import figure, ratio

_COLOURS = {"PyTorch": ORANGE, "Triton": OURS[2], "CUDA": OURS[0], "a plain copy": PALE_GREY}

_Sides = Mapping[str, Record]  # by the names in _COLOURS


def side_by_side(results: Results) -> Iterator[Block]:
    """Each operator on its first FP16 case."""
    operators: dict[str, _Sides] = {}
    for section in results.sections:
        for comparison in comparisons(section.records):
            halves = (trial for trial in comparison.trials if trial.first.dtype == "float16")
            if sides := next(filter(None, map(_sides, halves)), None):
                operators[comparison.operator] = sides
    if not operators:
        return

    def over(side: str, other: str) -> str:
        pairs = ((sides[side], sides[other]) for sides in operators.values())
        return ratio(geometric_mean(milliseconds(b) / milliseconds(a) for a, b in pairs))

    sentence = (
        f"Over {count(len(operators), 'operator')} in FP16, our fastest CUDA rung runs at "
        f"**{over('CUDA', 'Triton')}** the speed of our Triton twin, {over('CUDA', 'PyTorch')} "
        f"that of PyTorch and {over('CUDA', 'a plain copy')} that of a plain copy."
    )
    yield Chart("side_by_side", sentence, _chart(operators))


def _sides(trial: Trial) -> _Sides | None:
    others = dict(trial.records)
    triton = others.pop("triton", None)
    cuda, peer, copy = Trial(others).fastest("ours"), others.get("PyTorch"), others.get("copy")
    if triton and cuda and peer and copy:
        return dict(zip(_COLOURS, (peer, triton, cuda, copy), strict=True))
    return None


@styled()
def _chart(operators: Mapping[str, _Sides]) -> Figure:
    chart = new_figure(3.6, "PyTorch, Triton and CUDA side by side, FP16")
    axes = chart.add_subplot(ylabel="GB/s, taller is better")
    width, key = 0.9 / len(_COLOURS), []
    for index, (side, colour) in enumerate(_COLOURS.items()):
        rates = [sides[side].gigabytes_per_second or 0 for sides in operators.values()]
        shift = (index - (len(_COLOURS) - 1) / 2) * width
        places = [place + shift for place in range(len(operators))]
        bars = axes.bar(places, rates, 0.92 * width, color=colour)
        axes.bar_label(bars, [*map(figure, rates)], padding=2, fontsize=8)
        bars[0].set_label(side)
        key.append(bars[0])
    axes.set_xticks(range(len(operators)), list(operators))
    axes.margins(x=0.01, y=0.08)
    axes.tick_params(bottom=False)
    axes.grid(axis="y")
    legend_below(chart, key)
    return chart
