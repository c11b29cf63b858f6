"""The chapters of an account of one run. A chapter whose data is missing yields nothing."""

import dataclasses
import itertools
from collections.abc import Iterator

from final.report import ladder, sentences
from final.report.blocks import Block, Chart, Folded, Heading, Notice, Paragraph
from final.report.sentences import count
from final.report.side_by_side import side_by_side
from utils.results import Results, plots
from utils.results.comparisons import Comparison, comparisons, precision
from utils.results.plot_style import phase_colour
from utils.results.records import Section
from utils.results.series_plots import series_plots
from utils.results.tables import (
    Table,
    comparison_table,
    error_text,
    extra_tables,
    ratio,
    steps_table,
    targets_table,
    tf32_text,
)

_ROWS_IN_THE_OPEN = 10  # A longer table is folded.
_CLOCKS = {
    "do_bench": "**do_bench** is `triton.testing.do_bench`, which flushes the L2 cache before each "
    "call, and hides no more of the host's time than the flush takes. Host time is the host's "
    "clock over back-to-back calls that never wait for the card. Graph time is the card's time "
    "for one call that is replayed from a CUDA graph, with a cold L2 cache.",
    "device": "**Device time** is taken between CUDA events, with the L2 cache flushed before each "
    "call and all of the host's time hidden. A caller, or `do_bench`, may see longer times.",
    "wall": "The **wall clock** is the host's, around one synchronised call of a model, so those "
    "times depend on the processor too.",
}


def failures(results: Results) -> Iterator[Block]:
    for failure in results.failures:
        text = f"**{failure.name} failed**, so its figures are missing here."
        yield Notice(text, failure.message, alarming=True)


def climb(results: Results) -> Iterator[Block]:
    if results.on_gpu:
        yield from _under(Heading("The climb"), ladder.timed_climb(results))
    else:
        yield from _under(Heading("The climb, in bytes"), ladder.counted_climb(results))


def roofline(results: Results) -> Iterator[Block]:
    ceilings = results.ceilings
    if not ceilings:
        return
    steps = ladder.steps_of(results)
    points = [
        plots.Point("phase 1: " * (not step.ours) + step.label, step.colour, step.record)
        for step in steps
        if step.ours or step.record.variant == "PyTorch"
    ]
    for section in results.sections:
        elsewhere = (
            "phase5_complete",
            *(step.section for step in steps),
        )  # small calls, and the climb
        if not is_model(section) and section.name not in elsewhere:
            points += _best_of_first_operator(section)
    if not points:
        return
    shares = {point.label: sentences.share_of_roof(point.record, ceilings) for point in points}
    near = [label for label, share in shares.items() if share >= 0.75]
    furthest = min(shares, key=lambda label: shares[label])
    sentence = (
        "The roofs are measured on this card: a large copy, and a large matrix product in each "
        f"precision. **{len(near)} of the {len(points)} points reach three quarters of theirs.** "
        f'The furthest below is "{furthest}", at {shares[furthest]:.1%}. The points named for a '
        "phase are its attention. A point counts only the bytes that must move, so those stand "
        "above each other, and traffic that a kernel wastes shows as height that it lacks."
    )
    yield Heading("The roofline")
    title = f"Every phase on the {results.device}'s roofline"
    yield Chart("roofline", sentence, plots.roofline(points, ceilings, title))


def targets(results: Results) -> Iterator[Block]:
    every = results.targets
    met = [target for target in every if target.met]
    missed = [target for target in every if not target.met]
    if not every:
        return
    yield Heading("Targets")
    elsewhere = "" if "H100" in results.device else " They are set for an H100."
    yield Paragraph(f"**{len(met)} of {count(len(every), 'target')} met.**{elsewhere}")
    if missed:
        yield targets_table(missed, title="")
    if met:
        yield Folded("The targets that were met", [targets_table(met, title="")])


def losses(results: Results) -> Iterator[Block]:
    rows, contests = [], 0
    for section in results.sections:
        compared = comparisons(section.records)
        for comparison in compared:
            contests += len(comparison.contests())
            if lost := comparison.losses():
                worst, cases = lost[0], f"{len(lost)} of {len(comparison.contests())}"
                at = " ".join(worst.trial.words)
                what = f"{section.title.partition(':')[0]}: {comparison.operator}"
                rows.append([what, cases, ratio(worst.speedup), worst.peer, at])
                if comparison is compared[0] and len(lost) == len(comparison.trials) > 1:
                    break
    if not contests:
        return
    yield Heading("Losses")
    if not rows:
        yield Paragraph(f"No peer is faster in any of the {count(contests, 'case')}.")
        return
    yield Paragraph(
        "The operators on which a peer beats a phase's fastest rung. A phase that loses every case "
        "of its main operator has only that row."
    )
    yield Table("", ["operator", "cases lost", "worst speed", "against", "at"], rows)


def sections(results: Results) -> Iterator[Block]:
    heading = Heading("Phase by phase" if results.on_gpu else "Phase by phase, on the emulator")
    parts = (block for section in results.sections for block in _section(section, results))
    yield from _under(heading, parts)


def twins(results: Results) -> Iterator[Block]:
    yield from _under(Heading("CUDA against Triton"), side_by_side(results))


def checks(results: Results) -> Iterator[Block]:
    """The whole of a run in a few sentences."""
    yield Paragraph(
        f"**{count(results.checked, 'output')} in {count(len(results.sections), 'section')} "
        "passed their check.**"
    )
    for section in results.sections:
        if "accuracy_by_timesteps" in section.data:
            yield Paragraph(f"{section.title}: {' '.join(section.notes)}")


def errors(results: Results) -> Iterator[Block]:
    worst: dict[tuple[str, str], dict[str, float]] = {}
    for section in results.sections:
        for record in section.records:
            if record.error is not None:
                by_dtype = worst.setdefault((section.title, record.operator), {})
                by_dtype[record.dtype] = max(by_dtype.get(record.dtype, 0.0), record.error)
    if not worst:
        return
    dtypes = sorted({dtype for by_dtype in worst.values() for dtype in by_dtype}, reverse=True)
    yield Heading("Errors" if results.on_gpu else "Errors on the emulator")
    yield Paragraph(
        f"{count(results.checked, 'output')} passed a check first. A kernel may differ "
        "from FP64 by twice as much as plain PyTorch does in the same precision, plus a few units "
        "in the last place; in FP32 that floor grows with the square root of the sum's length. "
        "The table has the largest absolute difference over all shapes and rungs, so it grows "
        "with the size of the outputs. The spiking network's error is the share of its "
        "predictions that differ, and CIFAR-10's is relative."
    )
    rows = [
        ["" if index else title, operator, *(error_text(by.get(dtype)) for dtype in dtypes)]
        for title, group in itertools.groupby(worst.items(), key=lambda item: item[0][0])
        for index, ((_, operator), by) in enumerate(group)
    ]
    yield Table("", ["section", "operator", *map(precision, dtypes)], rows)


def method(results: Results) -> Iterator[Block]:
    if results.on_gpu:
        yield Heading("Method and machine")
        yield Paragraph(
            "Each of our outputs is checked before it is timed, on random data. "
            "Our kernels and their peers take turns in shuffled order in one "
            "process. A ratio over several cases is their geometric mean, and takes our fastest "
            "rung in each. "
            "A time is the median of repeated calls, "
            f"and its spread is their interquartile range. {tf32_text(results.records)} "
            "A floor is a peer that does only part of the work, such as a plain copy."
        )
        used = {record.clock for record in results.records}
        yield from (Paragraph(text) for clock, text in _CLOCKS.items() if clock in used)
    else:
        yield Heading("This machine")
        yield Paragraph(
            "The emulator runs the unchanged CUDA source on the CPU. Its loads and stores are the "
            "bytes that the threads ask for, before any cache. Its own speed means nothing, and is "
            "never shown."
        )
    facts = results.machine | {"Commit": results.commit, "Date": results.date}
    yield Table("", ["", ""], list(facts.items()))


def _under(heading: Heading, blocks: Iterator[Block]) -> list[Block]:
    body = list(blocks)
    return [heading, *body] if body else []


def is_model(section: Section) -> bool:
    """A model's time holds transfers and many kernels, so no one roof applies to it."""
    return section.name.startswith("final")


def _best_of_first_operator(section: Section) -> Iterator[plots.Point]:
    for comparison in comparisons(section.records)[:1]:
        leaders = [best for trial in comparison.trials if (best := trial.fastest("ours"))]
        if leaders and (best := max(leaders, key=comparison.rate)).bytes and best.flops:
            label = f"{comparison.operator}, {precision(best.dtype)}"
            yield plots.Point(label, phase_colour(section.name), best)


def _section(section: Section, results: Results) -> Iterator[Block]:
    compared, extras = comparisons(section.records), extra_tables(section)
    yield Heading(section.title, level=3)
    if not (compared or extras or section.notes):
        yield Paragraph("No kernel of this section is written yet.")
    if results.on_gpu:
        yield from _charts(section, compared, results)
    for key, figure in series_plots(section).items():
        yield Chart(_name(section, key), sentences.about_series(key, section.data[key]), figure)
    yield from map(Paragraph, section.notes)
    for table in extras:
        long = len(table.rows) > _ROWS_IN_THE_OPEN
        yield Folded(table.title, [dataclasses.replace(table, title="")]) if long else table
    tables = [comparison_table(comparison) for comparison in compared]
    if results.on_gpu and tables:
        yield Folded(f"All {count(len(section.records), 'measurement')}", tables)
    else:
        yield from tables


def _charts(section: Section, compared: list[Comparison], results: Results) -> Iterator[Block]:
    ceilings = None if is_model(section) else results.ceilings
    if ceilings and "ceilings" in section.data and (points := plots.section_points(section)):
        chart = plots.roofline(points, ceilings, "PyTorch's operators on the roofline")
        yield Chart(_name(section, "roofline"), sentences.about_bounds(points, ceilings), chart)
        return
    # A further operator on a single shape is read as quickly in a table.
    steps = [each for each in compared[1:] if len(each.trials) == 1]
    for comparison in (each for each in compared if each not in steps):
        if "by_batch" in section.data:  # whose chart shows these same times
            yield Paragraph(sentences.about(comparison, ceilings))
            continue
        for plot in plots.comparison_plots(comparison):
            sentence = sentences.about(plot.shows, ceilings)
            yield Chart(_name(section, plot.name), sentence, plot.figure)
    for _, alike in itertools.groupby(steps, key=Comparison.variants):
        yield steps_table(list(alike))


def _name(section: Section, chart: str) -> str:
    return plots.file_stem(f"{section.name.rpartition('.')[2]} {chart}")
