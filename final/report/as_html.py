"""Writes blocks as HTML that needs no other file: each chart lies inside its `<img>`."""

import base64
import re
from collections.abc import Iterable
from html import escape

from final.report.blocks import Block, Chart, Folded, Heading, Headlines, Notice, Paragraph
from utils.results.plot_style import render
from utils.results.tables import Table

_VERDICTS = {"met": "good", "faster": "good", "missed": "bad", "slower": "bad"}


class Page:
    """Writes a page part by part, and remembers its headings for the table of contents."""

    def __init__(self) -> None:
        self._headings: list[Heading] = []

    def write(self, blocks: Iterable[Block]) -> str:
        return "\n".join(map(self._write, blocks))

    def contents(self) -> str:
        links = (
            f'<a class="level{heading.level}" href="#part{number}">{escape(heading.text)}</a>'
            for number, heading in enumerate(self._headings, start=1)
        )
        return f"<nav>{''.join(links)}</nav>"

    def _write(self, block: Block) -> str:
        if not isinstance(block, Heading):
            return _html(block)
        self._headings.append(block)
        return f'<a id="part{len(self._headings)}"></a>{_html(block)}'


def _html(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{escape(text)}</h{level}>"
        case Paragraph(text):
            return f"<p>{_inline(text)}</p>"
        case Notice(text, detail, alarming):
            lines = f"<pre>{escape(detail)}</pre>" if detail else ""
            kind = "notice alarming" if alarming else "notice"
            return f'<div class="{kind}"><p>{_inline(text)}</p>{lines}</div>'
        case Headlines(figures):
            tiles = (f"<li><b>{escape(value)}</b> {escape(text)}</li>" for value, text in figures)
            return f'<ul class="headlines">{"".join(tiles)}</ul>'
        case Chart(_, sentence, figure):
            image = base64.b64encode(render(figure, "svg")).decode()
            return (
                f"<figure><figcaption>{_inline(sentence)}</figcaption>"
                f'<div class="wide"><img alt="{escape(figure.get_suptitle())}" '
                f'src="data:image/svg+xml;base64,{image}"></div></figure>'
            )
        case Folded(summary, blocks):
            inside = "\n".join(map(_html, blocks))
            return f"<details><summary>{escape(summary)}</summary>{inside}</details>"
        case Table():
            return _table(block)


def _inline(text: str) -> str:
    coded = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
    return re.sub(r"\*\*(.+?)\*\*", r"<b>\1</b>", coded)


def _table(table: Table) -> str:
    numeric = [table.is_numeric(column) for column in range(len(table.columns))]

    def row(tag: str, cells: Iterable[str]) -> str:
        written = []
        for cell, is_number in zip(cells, numeric, strict=True):
            kind = "number" if is_number else _VERDICTS.get(cell)
            opening = f'{tag} class="{kind}"' if kind else tag
            written.append(f"<{opening}>{escape(cell)}</{tag}>")
        return f"<tr>{''.join(written)}</tr>"

    caption = f"<caption>{escape(table.title)}</caption>" if table.title else ""
    head = f"<thead>{row('th', table.columns)}</thead>" if any(table.columns) else ""
    body = "\n".join(row("td", cells) for cells in table.rows)
    return f'<div class="wide"><table>{caption}{head}<tbody>{body}</tbody></table></div>'
