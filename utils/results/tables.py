"""A section's figures as tables, for the terminal, the report and the docs alike."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Console
from rich.segment import Segments
from rich.table import Table as RichTable

from utils.results.comparisons import (
    Comparison,
    Trial,
    comparisons,
    counted_intensity,
    is_floor,
    milliseconds,
)
from utils.results.records import Clock, Record, Section, Target

_TRIALS_IN_FULL = 6  # With more, a trial gets one row and a variant one column.
_WIDTH_OF_A_LOG = 160
_LONGEST_LABEL = 32  # A longer cell is a sentence.
_CASES_ACROSS = 4  # With more, a grid has its cases down the side.
_MOST_DECIMALS = 9
NOTHING = "-"
COUNT_COLUMNS = ("loads", "stores", "sectors / request", "bank conflicts", "barriers", "MMAs")
CLOCKS: dict[Clock | None, str] = {
    "do_bench": "do_bench",
    "device": "device time",
    "wall": "wall clock",
    None: "the script's own clock",
}


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    def is_numeric(self, column: int) -> bool:
        cells = [row[column] for row in self.rows if row[column] not in ("", NOTHING)]
        return all(cell.lstrip("+-±≥≤ ")[:1].isdigit() and len(cell) < 20 for cell in cells)


def figure(value: float | None) -> str:
    """Three significant digits, and no exponent: 0.0192, 14.3, 2,870."""
    if value is None:
        return NOTHING
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.3g}")
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def ratio(value: float) -> str:
    if 0 < value < 0.0995:
        return f"{value:.{1 - math.floor(math.log10(value))}f}x"
    return f"{value:.2f}x" if value < 9.995 else f"{figure(value)}x"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} B" if unit == "B" else f"{figure(count)} {unit}"
        count /= 1024
    return f"{figure(count)} GiB"


def error_text(error: float | None) -> str:
    return NOTHING if error is None else f"{error:.1e}" if error else "0"


def tf32_text(records: Iterable[Record]) -> str:
    allowed = ", ".join(sorted({record.variant for record in records if record.tf32}))
    return f"TF32 is on for {allowed} only." if allowed else "TF32 is off on both sides."


def clocks_text(records: Iterable[Record]) -> str:
    return ", ".join(dict.fromkeys(CLOCKS[record.clock] for record in records if record.time_ms))


def count_cells(counts: Mapping[str, int]) -> list[str]:
    """The emulator's counts under `COUNT_COLUMNS`. Loads and stores are global memory's."""
    if not counts:
        return [NOTHING] * len(COUNT_COLUMNS)
    requests = counts["global_load_requests"] + counts["global_store_requests"]
    sectors = counts["global_load_sectors"] + counts["global_store_sectors"]
    return [
        size(counts["global_load_bytes"]),
        size(counts["global_store_bytes"]),
        f"{sectors / requests:.1f}" if requests else NOTHING,
        *(f"{counts[name]:,}" for name in ("bank_conflicts", "barriers", "tensor_core_ops")),
    ]


def comparison_table(comparison: Comparison) -> Table:
    if not comparison.timed:
        return _table_of_counts(comparison)
    if len(comparison.trials) > _TRIALS_IN_FULL:
        return _table_of_times(comparison)
    details = ["host µs", "graph ms"] if comparison.in_detail else []
    columns = ["ms", "spread", *details, comparison.rate_unit]
    if comparison.variants("ours"):
        columns += ["over best peer", "error"]

    def cells(trial: Trial, record: Record) -> list[str]:
        time = milliseconds(record)
        return [
            figure(time),
            f"{(record.spread_ms or 0) / time:.1%}",
            *([_host_us(record), figure(record.graph_ms)] if details else []),
            figure(comparison.rate(record)),
            _over_best_peer(trial, record) if record.role == "ours" else _kind_of_peer(record),
            error_text(record.error),
        ][: len(columns)]

    rows = [[cells(trial, each) for each in trial.records.values()] for trial in comparison.trials]
    table = _by_variant(comparison, columns, rows)
    return dataclasses.replace(table, title=f"{table.title} ({clocks_text(comparison.records)})")


def grid_table(comparison: Comparison, in_ms: bool) -> Table:
    """One figure for each variant and case: its time, or else its rate."""

    def cell(trial: Trial, variant: str) -> str:
        if (record := trial.records.get(variant)) is None:
            return NOTHING
        return figure(record.time_ms if in_ms else comparison.rate(record))

    unit, trials = "ms" if in_ms else comparison.rate_unit, comparison.trials
    grid = [
        ["", *comparison.variants()],
        *(
            [comparison.label(trial) or unit, *(cell(trial, v) for v in comparison.variants())]
            for trial in trials
        ),
    ]
    across = 1 < len(trials) <= _CASES_ACROSS
    columns, *rows = [*map(list, zip(*grid, strict=True))] if across else grid
    return Table(comparison.title + f" ({unit})" * (len(trials) > 1), columns, rows)


def steps_table(steps: Sequence[Comparison]) -> Table:
    """The times of several operators, with a row for each case."""
    if len(steps) == 1:
        return grid_table(steps[0], in_ms=True)
    variants = list(dict.fromkeys(name for step in steps for name in step.variants()))
    rows = []
    for step in steps:
        for trial in step.trials:
            times = {name: record.time_ms for name, record in trial.records.items()}
            case = f"{step.operator}, {' '.join(trial.words)}"
            rows.append([case, *(figure(times.get(name)) for name in variants)])
    return Table("Step by step (ms)", ["", *variants], rows)


def targets_table(targets: Iterable[Target], title: str = "Targets") -> Table:
    rows = [
        [target.what, *_goal_and_measured(target), "met" if target.met else "missed"]
        for target in targets
    ]
    return Table(title, ["what", "goal", "measured", "verdict"], rows)


def extra_tables(section: Section) -> list[Table]:
    """The tables that a profile script put in `section.data["tables"]`."""

    def text(cell: object) -> str:
        if isinstance(cell, float) or cell is None:
            return figure(cell)
        return f"{cell:,}" if type(cell) is int else str(cell)

    return [
        Table(table["title"], table["columns"], [[*map(text, row)] for row in table["rows"]])
        for table in section.data.get("tables", [])
    ]


def new_console() -> Console:
    """Prints text as it is, brackets and all, and does not squeeze tables into a log file."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_LOG
    return console


def print_table(table: Table, console: Console) -> None:
    """In a narrow terminal headers stack and sentences wrap, but no name or figure is broken."""
    columns = [[row[index] for row in table.rows] for index in range(len(table.columns))]
    widths = [max(map(len, cells), default=0) for cells in columns]
    natural = sum(
        max(len(name), width) + 2 for name, width in zip(table.columns, widths, strict=True)
    )
    narrow = natural > console.width
    drawn = RichTable(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1 - narrow, 0, 0)
    )
    least = 0
    for index, (name, width) in enumerate(zip(table.columns, widths, strict=True)):
        header = name.replace(" ", "\n") if narrow else name
        justify: Any = "right" if table.is_numeric(index) else "left"
        drawn.add_column(header, justify=justify, no_wrap=width <= _LONGEST_LABEL)
        least += max(min(width, _LONGEST_LABEL), *map(len, header.split("\n"))) + 1
    for row in table.rows:
        drawn.add_row(*row)
    if table.title:
        console.print(table.title, style="bold")
    options = console.options.update(width=max(console.width, least))
    console.print(Segments(console.render(drawn, options)), crop=False)
    console.print()


def print_section(section: Section, console: Console) -> None:
    console.rule(section.title, align="left")
    tables = [*map(comparison_table, comparisons(section.records)), *extra_tables(section)]
    if section.targets:
        tables.append(targets_table(section.targets))
    for table in tables:
        print_table(table, console)
    if any(record.time_ms for record in section.records):
        console.print(tf32_text(section.records))
    for note in section.notes:
        console.print(note)
    if not tables and not section.notes:
        console.print("No kernel of this section is written yet.")


def _goal_and_measured(target: Target) -> tuple[str, str]:
    """With the decimals that it takes to give the goal exactly, and to tell a near miss from it."""
    goal, measured = target.goal, target.measured
    if target.unit in ("x", "%"):
        decimals = 1 if target.unit == "x" and measured >= 10 else 2
    else:
        decimals = 0 if float(measured).is_integer() else len(figure(measured).partition(".")[2])
    while decimals < _MOST_DECIMALS and (
        dataclasses.replace(target, measured=round(measured, decimals)).met != target.met
    ):
        decimals += 1
    unit = target.unit.strip()
    unit = unit if unit in ("", "x", "%") else f" {unit}"
    exact = f"{goal:,.{_MOST_DECIMALS}f}".rstrip("0").rstrip(".")
    sign = "≥" if target.higher_is_better else "≤"
    return f"{sign} {exact}{unit}", f"{measured:,.{decimals}f}{unit}"


def _over_best_peer(trial: Trial, record: Record | None) -> str:
    peer = trial.fastest("peer")
    return ratio(milliseconds(peer) / milliseconds(record)) if peer and record else NOTHING


def _host_us(record: Record | None) -> str:
    return figure(1e3 * record.host_ms) if record and record.host_ms else NOTHING


def _kind_of_peer(record: Record) -> str:
    return "floor" if is_floor(record.variant) else "peer"


def _by_variant(comparison: Comparison, columns: list[str], cells: list[list[list[str]]]) -> Table:
    """One row for each variant of each trial. `cells` is indexed by trial, variant and column."""
    several = len(comparison.trials) > 1
    rows = [
        [*(["" if index else comparison.label(trial)] if several else []), variant, *row]
        for trial, trial_cells in zip(comparison.trials, cells, strict=True)
        for index, (variant, row) in enumerate(zip(trial.records, trial_cells, strict=True))
    ]
    return Table(comparison.title, [*(["case"] if several else []), "variant", *columns], rows)


def _table_of_times(comparison: Comparison) -> Table:
    variants = comparison.variants()
    rows = []
    for trial in comparison.trials:
        times = {variant: record.time_ms for variant, record in trial.records.items()}
        best = trial.fastest("ours")
        rate = figure(comparison.rate(best) if best else None)
        cells = [figure(times.get(variant)) for variant in variants]
        rows.append([comparison.label(trial), *cells, rate, _over_best_peer(trial, best)])
        if comparison.in_detail:
            pair = best, trial.fastest("peer")
            rows[-1] += [*map(_host_us, pair), *(figure(e.graph_ms if e else None) for e in pair)]
    columns = ["case", *variants, f"our {comparison.rate_unit}", "over best peer"]
    if comparison.in_detail:
        columns += ["our host µs", "peer's host µs", "our graph ms", "peer's graph ms"]
    return Table(f"{comparison.title} (ms, {clocks_text(comparison.records)})", columns, rows)


def _table_of_counts(comparison: Comparison) -> Table:
    rows = [
        [
            [
                *count_cells(record.counts),
                figure(counted_intensity(record)),
                error_text(record.error),
            ]
            for record in trial.records.values()
        ]
        for trial in comparison.trials
    ]
    return _by_variant(comparison, [*COUNT_COLUMNS, "FLOP / byte", "error"], rows)
