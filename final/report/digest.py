"""The short account that docs/performance.md holds. The report has all the rest."""

from collections.abc import Iterator

from final.report import chapters, headlines, sentences
from final.report.account import provenance
from final.report.blocks import Block, Chart, Heading, Paragraph
from utils.results import Results, plots
from utils.results.comparisons import Comparison, comparisons
from utils.results.records import Section
from utils.results.tables import Table, extra_tables, grid_table, steps_table

TECHNIQUES = "Hopper attention, technique by technique"

# What each lesson points to: an operator's name, or how the title of a script's own table begins.
TABLES = {
    "phase5_complete.flash_attention": ("attention", TECHNIQUES),
    "phase5_complete.gemm": ("linear", "linear_tiles"),
    "phase5_complete.feed_forward": ("swiglu", "swiglu_gate", "mlp", "Where the time"),
    "phase5_complete.norms": ("layer_norm",),
    "phase5_complete.activations": ("gelu",),
    "final.snn": ("Time for one image", "Accuracy against"),
    "final.cnn": ("MNIST CNN",),
    "final.cifar": ("cifar_epoch", "cifar_step", "Convolutions", "Test accuracy"),
}

_CARDS = (
    "Only Hopper cards have been run. The kernels are also compiled for the T4 (sm_75) and the "
    "A100 (sm_80). Those builds are tested on a Hopper card, under the older cards' shared-memory "
    "limits, but no T4 or A100 has run or timed them."
)


def digest(results: Results) -> Iterator[Block]:
    yield Heading("Performance", level=1)
    yield Paragraph(
        f"Every figure is from one `ladder run` on {provenance(results)}, which "
        "the solutions' `docs/results.json` holds. `ladder report docs/results.json` renders all "
        "of it: every shape, spread and error. `python -m final.report.publish` writes this page."
    )
    yield Paragraph(_CARDS)
    yield from chapters.failures(results)
    if table := headlines.table(results):
        yield table
    for chapter in (chapters.climb, chapters.roofline, chapters.targets, chapters.losses):
        yield from chapter(results)
    yield Heading("Topic by topic")
    for section in results.sections:
        yield from _topic(section, results)
    yield from chapters.method(results)


def _topic(section: Section, results: Results) -> Iterator[Block]:
    compared = comparisons(section.records)
    yield Heading(section.title, level=3)
    if compared and compared[0].variants("ours"):
        yield _opening(section, compared[0], results)
    if section.name == "phase3_tiled" and compared[1:]:
        yield steps_table(compared[1:])
    for name in TABLES.get(section.name, ()):
        yield from tables_named(name, section)
    if section.notes:
        yield Paragraph(" ".join(section.notes))


def _opening(section: Section, main: Comparison, results: Results) -> Block:
    """The Transformer has too many cases for a table, so it gets its chart."""
    ceilings = None if chapters.is_model(section) else results.ceilings
    if section.name == "final.transformer" and (drawn := plots.comparison_plots(main)):
        return Chart(drawn[0].name, sentences.about(drawn[0].shows, ceilings), drawn[0].figure)
    return Paragraph(sentences.about(main.contested() or main, ceilings))


def tables_named(name: str, section: Section) -> list[Table]:
    compared = [each for each in comparisons(section.records) if each.operator == name]
    grids = [grid_table(each, in_ms=chapters.is_model(section)) for each in compared]
    return grids or [table for table in extra_tables(section) if table.title.startswith(name)]
