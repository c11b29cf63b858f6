"""Compares two runs, measurement by measurement: times on GPUs, traffic on the emulator."""

from dataclasses import dataclass

from matplotlib.figure import Figure

from utils.results import Results
from utils.results.comparisons import traffic, words
from utils.results.plot_style import OURS, RED, Bar, bar_chart
from utils.results.records import Record, geometric_mean
from utils.results.tables import Row, Table, figure, ratio, size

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
    def verdict(self) -> str:
        if self.after.time_ms is None:
            return "same" if self.gain == 1 else "less" if self.gain > 1 else "more"
        spreads = sum((each.spread_ms or 0) / _cost(each) for each in (self.before, self.after))
        if max(self.gain, 1 / self.gain) - 1 <= max(spreads, _LEAST_NOISE):
            return "same"
        return "faster" if self.gain > 1 else "slower"

    @property
    def label(self) -> str:
        return f"{self.after.operator} {self.after.variant}, {' '.join(words(self.after))}"


def measurements(results: Results) -> dict[tuple[str, ...], Record]:
    return {
        (section.name, record.operator, record.variant, *words(record)): record
        for section in results.sections
        for record in section.records
        if _cost(record)
    }


def between(earlier: Results, later: Results) -> list[Change]:
    before, after = measurements(earlier), measurements(later)
    return [Change(before[key], record) for key, record in after.items() if key in before]


def summary(changes: list[Change]) -> Table:
    rows: list[Row] = []
    for role, whose in (("ours", "our kernels"), ("peer", "the peers, as a control")):
        if own := [change for change in changes if change.after.role == role]:
            moved = [change.gain for change in own if change.verdict != "same"]
            better = sum(gain > 1 for gain in moved)
            counts = {"better": better, "worse": len(moved) - better, "same": len(own) - len(moved)}
            mean = ratio(geometric_mean(change.gain for change in own))
            rows.append({"": whose, **counts, "gain, geometric mean": mean})
    return Table.of("", rows)


def table(changes: list[Change]) -> Table:
    def amount(record: Record) -> str:
        return f"{figure(record.time_ms)} ms" if record.time_ms else size(traffic(record))

    rows = [[c.label, amount(c.before), amount(c.after), ratio(c.gain), c.verdict] for c in changes]
    return Table("", ["measurement", "other run", "this run", "gain", ""], rows)


def chart(changes: list[Change]) -> Figure | None:
    moved = [each for each in changes if each.after.role == "ours" and each.verdict != "same"]
    largest = sorted(moved, key=lambda change: min(change.gain, 1 / change.gain))[:_CHANGES_DRAWN]
    percents = sorted((100 / change.gain - 100, change.label) for change in largest)
    bars = [(label, [Bar(p, OURS[0] if p < 0 else RED, f"{p:+.0f}%")]) for p, label in percents]
    if not bars:
        return None
    unit = f"change in {'time' if moved[0].after.time_ms else 'traffic'}, %"
    return bar_chart("changes", "The largest changes", unit, bars)


def _cost(record: Record) -> float:
    return record.time_ms or traffic(record)
