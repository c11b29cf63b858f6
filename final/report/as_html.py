"""Turns the parts of an account from Markdown into HTML."""

import itertools
from collections.abc import Iterable

from markdown_it import MarkdownIt

_VERDICTS = {"met": "good", "faster": "good", "missed": "bad", "slower": "bad"}


class Page:
    """Writes a page part by part, and remembers its headings for the table of contents."""

    def __init__(self) -> None:
        self._markdown = MarkdownIt().enable("table")
        self._links: list[str] = []

    def write(self, blocks: Iterable[str]) -> str:
        tokens, folds = self._markdown.parse("\n\n".join(blocks)), 0
        for token, inside in itertools.pairwise(tokens):
            if token.type == "html_block":
                folds += token.content.count("<details>") - token.content.count("</details>")
            elif token.type == "td_open" and inside.content in _VERDICTS:
                token.attrs["class"] = _VERDICTS[inside.content]
            elif token.type == "heading_open" and not folds:
                token.attrs["id"] = anchor = f"part{len(self._links) + 1}"
                title = self._markdown.renderInline(inside.content)
                self._links.append(f'<a class="{token.tag}" href="#{anchor}">{title}</a>')
        return self._markdown.renderer.render(tokens, self._markdown.options, {})

    def contents(self) -> str:
        return f"<nav>{''.join(self._links)}</nav>"
