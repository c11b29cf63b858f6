"""Reads the syllabus's tables, which are the one place that orders the exercises."""

import re
from dataclasses import dataclass
from pathlib import Path

SYLLABUS = "docs/syllabus.md"

# | `exercise` | what you write | hours | points | speed points | notes |
_ROW = re.compile(r"^\| `(\w+)` \|[^|]*\| ([\d.]+) \| ([\d.]+) \|([\d. ]*)\|([^|]*)\|$", re.M)


@dataclass(frozen=True)
class Entry:
    exercise: str
    hours: float
    points: float
    speed_points: float
    extra_credit: bool


def read_syllabus(root: Path) -> list[Entry]:
    path = root / SYLLABUS
    text = path.read_text(encoding="utf-8") if path.is_file() else ""
    return [
        Entry(name, float(hours), float(points), float(speed.strip() or 0), "extra credit" in notes)
        for name, hours, points, speed, notes in _ROW.findall(text)
    ]
