"""What an account is made of. `as_html` and `as_markdown` each know how to write these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from matplotlib.figure import Figure

from utils.results.tables import Table


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str  # `code` and **bold** are the only marks


@dataclass(frozen=True)
class Notice:
    """Something that changes how the rest must be read."""

    text: str
    detail: str = ""  # shown as it is, line by line
    alarming: bool = False


@dataclass(frozen=True)
class Headlines:
    figures: Sequence[tuple[str, str]]  # each with its caption


@dataclass(frozen=True)
class Chart:
    """A chart never stands without the sentence that it supports."""

    name: str  # fit for a file
    sentence: str
    figure: Figure


@dataclass(frozen=True)
class Folded:
    summary: str
    blocks: Sequence[Block]


Block: TypeAlias = Heading | Paragraph | Notice | Headlines | Chart | Folded | Table
