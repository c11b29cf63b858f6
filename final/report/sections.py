"""The tables and charts of one section."""

import itertools
from collections.abc import Sequence

from matplotlib.figure import Figure

from utils.results import Results, plots
from utils.results.comparisons import Comparison, clocks, comparisons, precision, speedup, words
from utils.results.records import Record, Section, geometric_mean
from utils.results.series_plots import series_plots
from utils.results.tables import Row, Table, comparison_table, figure, ratio

_MOST_CASES_IN_A_GRID = 8
_CASES_ACROSS = 4  # With more, a grid has its cases down the side.


def charts(section: Section, results: Results) -> list[Figure]:
    points = plots.section_points(section)
    if "ceilings" in section.data and results.ceilings and points:
        return [plots.roofline(points, results.ceilings, "PyTorch's operators on the roofline")]
    # The chart by batch size shows the same times as the records' own would.
    drawn = _main(section) if results.on_gpu and "by_batch" not in section.data else []
    return [chart for each in drawn for chart in plots.comparison_plots(each)] + series_plots(
        section
    )


def measurements(section: Section) -> list[Table]:
    return [comparison_table(comparison) for comparison in comparisons(section.records)]


def speedups(section: Section) -> Table:
    """Our fastest rung against each peer."""
    rows = []
    for comparison in comparisons(section.records):
        # FP32 and the 16-bit types have different roofs, so a mean over both would mean nothing.
        kinds: dict[tuple[bool, str], list[tuple[Record, Record]]] = {}
        for peer in comparison.variants("peer"):
            for pair in comparison.pairs(peer):
                wide = pair[0].dtype == "float32" and not comparison.memory_bound
                kinds.setdefault((wide, peer), []).append(pair)
        rows += [_speedup_row(kinds[kind]) for kind in sorted(kinds, key=lambda kind: kind[0])]
    return Table.of(f"Our fastest rung over each peer ({clocks(section.records)})", rows)


def grids(section: Section) -> list[Table]:
    """One figure for each variant and case: a model's time, or an operator's rate."""
    return [_grid(each) for each in _main(section) if len(each.cases) <= _MOST_CASES_IN_A_GRID]


def steps(section: Section) -> list[Table]:
    """The further operators, which ran on a single shape each."""
    main = _main(section)
    further = [e for e in comparisons(section.records) if e not in main and e.variants("ours")]
    return [_steps(list(alike)) for _, alike in itertools.groupby(further, key=Comparison.variants)]


def _main(section: Section) -> list[Comparison]:
    compared = comparisons(section.records)
    return compared[:1] + [each for each in compared[1:] if len(each.cases) > 1]


def _speedup_row(pairs: Sequence[tuple[Record, Record]]) -> Row:
    def mean(records: Sequence[Record], field: str, scale: float = 1) -> float | None:
        values = [getattr(record, field) for record in records]
        return scale * geometric_mean(values) if all(values) else None

    ours, peers = zip(*pairs, strict=True)
    gains = [speedup(*pair) for pair in pairs]
    our_graph, peers_graph = mean(ours, "graph_ms"), mean(peers, "graph_ms")
    return {
        "operator": ", ".join([ours[0].operator, *dict.fromkeys(precision(r.dtype) for r in ours)]),
        "peer": peers[0].variant,
        "speed": ratio(geometric_mean(gains)),
        "worst": ratio(min(gains)),
        "best": ratio(max(gains)),
        "cases": len(pairs),
        "in a graph": ratio(peers_graph / our_graph) if our_graph and peers_graph else None,
        "our host µs": mean(ours, "host_ms", 1e3),
        "peer's host µs": mean(peers, "host_ms", 1e3),
    }


def _steps(alike: Sequence[Comparison]) -> Table:
    operators = ", ".join(step.operator for step in alike)
    timed_by = clocks([record for step in alike for record in step.records])
    return Table.of(f"{operators} ({timed_by}), in ms", [*map(_step_row, alike)])


def _step_row(step: Comparison) -> Row:
    (case,) = step.cases
    times = {name: figure(case[name].time_ms) for name in step.variants()}
    return {"": f"{step.operator}, {' '.join(words(case.first))}", **times}


def _grid(comparison: Comparison) -> Table:
    in_ms = comparison.records[0].clock == "wall"
    unit, names = "ms" if in_ms else comparison.rate_unit, comparison.variants()
    grid = [["", *names]]
    for case in comparison.cases:
        values = {name: r.time_ms if in_ms else comparison.rate(r) for name, r in case.items()}
        grid.append([comparison.label(case) or unit, *(figure(values.get(n)) for n in names)])
    if len(comparison.cases) <= _CASES_ACROSS:
        grid = [list(column) for column in zip(*grid, strict=True)]
    return Table(f"{comparison.title}, in {unit}", grid[0], grid[1:])
