"""Compares two runs, measurement by measurement: times on GPUs, traffic on the emulator."""

from collections.abc import Iterator
from dataclasses import dataclass

from matplotlib.figure import Figure

from final.report.blocks import Block, Chart, Folded, Heading, Notice, Paragraph
from final.report.sentences import count
from utils.results import Results
from utils.results.comparisons import Trial, traffic
from utils.results.plot_style import OURS, PEER_GREY, RED, new_figure, styled
from utils.results.records import Record, geometric_mean
from utils.results.tables import Table, figure, ratio, size

_LEAST_NOISE = 0.02  # Two runs of one binary differ by about this much, however steady each is.
_CHANGES_DRAWN = 16


@dataclass(frozen=True)
class Change:
    before: Record
    after: Record

    @property
    def gain(self) -> float:
        return _cost(self.before) / _cost(self.after)

    @property
    def significant(self) -> bool:
        if self.after.time_ms is None:
            return self.gain != 1
        spreads = sum((each.spread_ms or 0) / _cost(each) for each in (self.before, self.after))
        return max(self.gain, 1 / self.gain) - 1 > max(spreads, _LEAST_NOISE)

    @property
    def label(self) -> str:
        case = " ".join(Trial({"": self.after}).words)
        return f"{self.after.operator} {self.after.variant}, {case}"


def changes_between(earlier: Results, later: Results) -> list[Change]:
    before, after = _by_case(earlier), _by_case(later)
    return [Change(before[case], record) for case, record in after.items() if case in before]


def changes(earlier: Results, later: Results) -> Iterator[Block]:
    yield Heading("Against the other run")
    yield Paragraph(
        f"The other run is commit `{earlier.commit}` on the {earlier.device}, {earlier.date}."
    )
    if earlier.on_gpu != later.on_gpu:
        yield Notice(
            "One run has a GPU's times and one the emulator's counts: they do not compare."
        )
        return
    if earlier.device != later.device:
        yield Notice("The cards differ, so these changes are not the code's alone.")
    shared = changes_between(earlier, later)
    if any(change.before.clock != change.after.clock for change in shared):
        yield Notice("The runs used different clocks, so these changes are not the code's alone.")
    ours = [change for change in shared if change.after.role == "ours"]
    if not ours:
        yield Paragraph("The two runs have no measurement of our kernels in common.")
        return

    moved = [change for change in ours if change.significant]
    gains = sum(change.gain > 1 for change in moved)
    better, worse = ("are faster", "slower") if later.on_gpu else ("move fewer bytes", "more")
    sentence = (
        f"Of {count(len(ours), 'measurement')} in both runs, **{gains} {better} and "
        f"{len(moved) - gains} {worse}**; {len(ours) - len(moved)} did not change"
        f"{' by more than their spread' * later.on_gpu}. "
        f"The geometric mean gain is {ratio(geometric_mean(change.gain for change in ours))}."
    )
    if peers := [change.gain for change in shared if change.after.role == "peer"]:
        sentence += f" The peers, as a control, gained {ratio(geometric_mean(peers))}."
    yield Chart("changes", sentence, _chart(moved, later.on_gpu)) if moved else Paragraph(sentence)
    only_here, only_there = (len(_by_case(run)) - len(shared) for run in (later, earlier))
    if only_here or only_there:
        yield Paragraph(f"Left out: {only_here} only in this run, {only_there} only in the other.")
    yield Folded("Every measurement in both runs", [_table(shared, later.on_gpu)])


def _cost(record: Record) -> float:
    return record.time_ms or traffic(record)


def _by_case(results: Results) -> dict[tuple[str, ...], Record]:
    return {
        (section.name, record.operator, record.variant, record.shape_text, record.dtype): record
        for section in results.sections
        for record in section.records
        if _cost(record)
    }


def _table(shared: list[Change], timed: bool) -> Table:
    def row(change: Change) -> list[str]:
        costs = [_cost(change.before), _cost(change.after)]
        words = ("slower", "faster") if timed else ("more", "less")
        verdict = words[change.gain > 1] if change.significant else "same"
        amounts = [f"{figure(cost)} ms" if timed else size(cost) for cost in costs]
        return [change.label, *amounts, ratio(change.gain), verdict]

    return Table("", ["measurement", "other run", "this run", "gain", ""], [*map(row, shared)])


@styled()
def _chart(moved: list[Change], timed: bool) -> Figure:
    largest = sorted(moved, key=lambda change: min(change.gain, 1 / change.gain))[:_CHANGES_DRAWN]
    largest.sort(key=lambda change: change.gain)
    chart = new_figure(1.2 + 0.3 * len(largest), "The largest changes")
    axes = chart.add_subplot(xlabel=f"change in {'time' if timed else 'traffic'}, %")
    percents = [100 / change.gain - 100 for change in largest]
    colours = [OURS[0] if percent < 0 else RED for percent in percents]
    bars = axes.barh(range(len(largest)), percents, 0.7, color=colours)
    axes.bar_label(bars, [f"{percent:+.0f}%" for percent in percents], padding=4)
    axes.set_yticks(range(len(largest)), [change.label for change in largest], fontsize=9)
    axes.axvline(0, color=PEER_GREY, linewidth=1)
    axes.margins(x=0.2)
    axes.tick_params(left=False)
    return chart
