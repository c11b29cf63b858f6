"""The chapters of an account of one run. A chapter whose data is missing yields nothing."""

from collections.abc import Iterator

from final.report import ladder, sentences
from final.report.blocks import Block, Chart, Folded, Heading, Headlines, Notice, Paragraph
from final.report.sentences import count
from utils import plots
from utils.comparisons import Comparison, comparisons, precision
from utils.plot_style import phase_colour
from utils.records import Section
from utils.results import Results
from utils.series_plots import series_plots
from utils.tables import (
    Table,
    comparison_table,
    error_text,
    extra_tables,
    ratio,
    targets_table,
    tf32_text,
)

# The ratios that open the account: (section, operator, what it is, the strongest peer, the usual).
_HEADLINES = (
    ("phase5_complete.flash_attention", "attention", "attention", "cuDNN", "FlashAttention-2"),
    (
        "final.transformer",
        "transformer",
        "the Transformer",
        "torch.compile + graph",
        "PyTorch FP32",
    ),
    ("final.snn", "snn", "the spiking network", "torch.compile", "PyTorch"),
)


def failures(results: Results) -> Iterator[Block]:
    for failure in results.failures:
        text = f"**{failure.name} failed**, so its figures are missing here."
        yield Notice(text, failure.message, alarming=True)


def headlines(results: Results) -> Iterator[Block]:
    if not results.on_gpu:
        return
    figures = []
    times = [step.ms for step in ladder.steps_of(results) if step.ours]
    if len(times) > 1:
        figures.append((ratio(max(times) / min(times)), "our fastest attention over our slowest"))
    for name, operator, what, strongest, usual in _HEADLINES:
        records = [
            record
            for section in results.sections
            for record in section.records
            if (section.name, record.operator) == (name, operator)
            and record.shape != ladder.TIMED_SHAPE  # which has the next chart to itself
        ]
        for comparison in comparisons(records):
            if over_strongest := comparison.mean_speedup_over(strongest):
                caption = f"{what} over {strongest}"
                if over_usual := comparison.mean_speedup_over(usual):
                    caption += f"; {ratio(over_usual)} over {usual}"
                figures.append((ratio(over_strongest), caption))
    if targets := results.targets:
        figures.append((f"{sum(each.met for each in targets)} of {len(targets)}", "targets met"))
    if figures:
        yield Headlines(figures)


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
        plots.Point(step.label, step.colour, step.record)
        for step in steps
        if step.ours or step.record.variant == "PyTorch"
    ]
    for section in results.sections:
        if not _is_model(section) and all(step.section != section.name for step in steps):
            points += _best_of_first_operator(section)
    if not points:
        return
    shares = {point.label: sentences.share_of_roof(point.record, ceilings) for point in points}
    near = [label for label, share in shares.items() if share >= 0.75]
    furthest = min(shares, key=lambda label: shares[label])
    sentence = (
        "The roofs are measured on this card: a large copy, and a large matrix product in each "
        f"precision. **{len(near)} of the {len(points)} points reach three quarters of theirs.** "
        f'The furthest below is "{furthest}", at {shares[furthest]:.1%}. A point counts only the '
        "bytes that must move, so attention's rungs stand above each other, and traffic that a "
        "kernel wastes shows as height that it lacks."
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
    yield targets_table([*missed, *met], title="")


def sections(results: Results) -> Iterator[Block]:
    heading = Heading("Phase by phase" if results.on_gpu else "Phase by phase, on the emulator")
    parts = (block for section in results.sections for block in _section(section, results))
    yield from _under(heading, parts)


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
    rows = [[*key, *(error_text(by.get(dtype)) for dtype in dtypes)] for key, by in worst.items()]
    yield Table("", ["section", "operator", *map(precision, dtypes)], rows)


def method(results: Results) -> Iterator[Block]:
    if results.on_gpu:
        yield Heading("Method and machine")
        records = (record for section in results.sections for record in section.records)
        yield Paragraph(
            "Operators are timed between CUDA events after warm-up, on random data, with the L2 "
            "cache flushed before each call. Models are timed by the host's clock around one "
            "synchronised call. Our kernels and their peers take turns in shuffled order in one "
            "process. A ratio over several cases is their geometric mean. "
            "A time is the median of repeated calls, "
            f"and its spread is their interquartile range. {tf32_text(records)} "
            "A floor is a peer that does only part of the work, such as a plain copy."
        )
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


def _is_model(section: Section) -> bool:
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
    yield from extras
    tables = [comparison_table(comparison) for comparison in compared]
    if results.on_gpu and tables:
        yield Folded(f"All {count(len(section.records), 'measurement')}", tables)
    else:
        yield from tables


def _charts(section: Section, compared: list[Comparison], results: Results) -> Iterator[Block]:
    ceilings = None if _is_model(section) else results.ceilings
    if ceilings and "ceilings" in section.data and (points := plots.section_points(section)):
        chart = plots.roofline(points, ceilings, "PyTorch's operators on the roofline")
        yield Chart(_name(section, "roofline"), sentences.about_bounds(points, ceilings), chart)
        return
    # A further operator on a single shape is read as quickly in its table.
    for comparison in compared[:1] + [each for each in compared[1:] if len(each.trials) > 1]:
        for plot in plots.comparison_plots(comparison):
            sentence = sentences.about(plot.shows, ceilings)
            yield Chart(_name(section, plot.name), sentence, plot.figure)


def _name(section: Section, chart: str) -> str:
    return plots.file_stem(f"{section.name.rpartition('.')[2]} {chart}")
