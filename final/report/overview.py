"""The tables and charts that span a run's sections."""

import itertools

from matplotlib.figure import Figure

from final.report import ladder
from utils.results import Results, plots
from utils.results.comparisons import Case, comparisons, precision, speedup, words
from utils.results.plot_style import ORANGE, OURS, PALE_GREY, PEER_GREY, Bar, bar_chart
from utils.results.tables import Row, Table, error_text, figure, ratio

TECHNIQUES = "Hopper attention, technique by technique"
_SIDES = {"PyTorch": ORANGE, "Triton": OURS[2], "CUDA": OURS[0], "a plain copy": PALE_GREY}


def roofline(results: Results) -> Figure | None:
    """The climb, and the best of each other topic. No one roof applies to a model."""
    points = [
        step._replace(label=f"phase 1: {step.label}") if step.record.role == "peer" else step
        for step in ladder.steps(results)
        if step.record.role == "ours" or step.record.variant == "PyTorch"
    ]
    for section in results.sections:
        is_topic = section.name.startswith("phase") and "." in section.name
        for main in comparisons(section.records)[:1] if is_topic else []:
            ours = (each for each in main.records if each.role == "ours" and each.tflops)
            best = max((each for each in ours if each.bytes), key=main.rate, default=None)
            if best and main.operator != "attention":
                colour = ladder.PHASE_COLOURS.get(ladder.phase_of(section.name), PEER_GREY)
                points.append(
                    plots.Point(f"{main.operator}, {precision(best.dtype)}", colour, best)
                )
    title = f"Every phase on the {results.device}'s roofline"
    return plots.roofline(points, results.ceilings, title) if points and results.ceilings else None


def losses(results: Results) -> Table:
    rows = []
    for section in results.sections:
        for index, comparison in enumerate(comparisons(section.records)):
            pairs = comparison.pairs()
            lost = [pair for pair in pairs if round(speedup(*pair), 2) < 1]  # 1.00x is a tie
            if lost:
                ours, peer = min(lost, key=lambda pair: speedup(*pair))
                what = f"{section.title.partition(':')[0]}: {comparison.operator}"
                worst = ratio(speedup(ours, peer)), peer.variant, " ".join(words(ours))
                rows.append([what, f"{len(lost)} of {len(pairs)}", *worst])
            if index == 0 and len(lost) == len(comparison.cases) > 1:
                break
    return Table("", ["operator", "cases lost", "worst speed", "against", "at"], rows)


def errors(results: Results) -> Table:
    rows: list[Row] = []
    dtypes = sorted({record.dtype for record in results.records}, reverse=True)
    for section in results.sections:
        checked = comparisons(record for record in section.records if record.error is not None)
        for index, comparison in enumerate(checked):
            rising = sorted(comparison.records, key=lambda record: record.error or 0)
            worst = {record.dtype: error_text(record.error) for record in rising}
            names = {"section": "" if index else section.title, "operator": comparison.operator}
            rows.append(names | {precision(dtype): worst.get(dtype) for dtype in dtypes})
    return Table.of("", rows)


def technique_gains(results: Results) -> Table:
    rows = [
        {"technique": after}
        | {steps.label(case): ratio(speedup(case[after], case[before])) for case in steps.cases}
        for steps in comparisons(each for each in results.records if each.operator == TECHNIQUES)
        for before, after in itertools.pairwise(steps.variants())
    ]
    return Table.of("", rows)


def side_by_side(results: Results) -> Figure | None:
    """Each operator that is written in CUDA and in Triton, on its first FP16 case."""
    groups: dict[str, list[Bar]] = {}
    for comparison in comparisons(each for each in results.records if each.dtype == "float16"):
        for case in comparison.cases:
            cuda = Case({name: case[name] for name in case if name != "triton"}).fastest("ours")
            sides = case.get("PyTorch"), case.get("triton"), cuda, case.get("copy")
            bars = [
                Bar(rate, colour, f"{side}: {figure(rate)}")
                for (side, colour), record in zip(_SIDES.items(), sides, strict=True)
                if record and (rate := record.gigabytes_per_second)
            ]
            if len(bars) == len(_SIDES):
                groups.setdefault(comparison.operator, bars)
    title, unit = "PyTorch, Triton and CUDA side by side, FP16", "GB/s, longer is better"
    return bar_chart("side_by_side", title, unit, list(groups.items())) if groups else None
