"""Writes blocks as Markdown, and collects the charts that it links to."""

from collections.abc import Iterable

from final.report.blocks import Block, Chart, Folded, Heading, Headlines, Notice, Paragraph
from utils.results.plot_style import render
from utils.results.tables import Table


def as_markdown(blocks: Iterable[Block], images: dict[str, bytes]) -> str:
    """Each chart's SVG goes into `images`, under the relative path that the text gives it."""
    return "\n\n".join(_block(block, images) for block in blocks)


def _block(block: Block, images: dict[str, bytes]) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {text}"
        case Paragraph(text):
            return text
        case Notice(text, detail, _):
            return f"> {text}" + (f"\n\n```text\n{detail}\n```" if detail else "")
        case Headlines(figures):
            return "\n".join(f"- **{value}** {caption}" for value, caption in figures)
        case Chart(name, sentence, figure):
            images[f"figures/{name}.svg"] = render(figure, "svg")
            return f"{sentence}\n\n![{figure.get_suptitle()}](figures/{name}.svg)"
        case Folded(summary, blocks):
            inside = as_markdown(blocks, images)
            return f"<details><summary>{summary}</summary>\n\n{inside}\n\n</details>"
        case Table():
            return _table(block)


def _table(table: Table) -> str:
    def row(cells: Iterable[str]) -> str:
        escaped = (cell.replace("|", r"\|").replace("<", r"\<") for cell in cells)
        return f"| {' | '.join(escaped)} |"

    rule = ["--:" if table.is_numeric(column) else "---" for column in range(len(table.columns))]
    title = [f"**{table.title}**", ""] if table.title else []
    return "\n".join([*title, row(table.columns), row(rule), *map(row, table.rows)])
