"""A grade as its readers want it: a spreadsheet's row, a student's feedback, Gradescope's JSON."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from utils.testing.scores import Score, points_text

# What a spreadsheet would run as a formula, or read as a number, a truth value or a date.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NOT_TEXT = re.compile(
    rf"\s*([=+\-@].*|[(.$]?\d[\d\s.,:/%e+\-)]*|true|false|{_MONTH}[ \-/]?\d+|\d+[ \-/]?{_MONTH})",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Grade:
    submission: str
    scores: Sequence[Score]
    notes: Sequence[str]
    seed: int
    device: str
    on_top: frozenset[str] = frozenset()  # exercises that add to the score but not to the maximum

    @property
    def score(self) -> float:
        return round(sum(score.earned for score in self.scores), 2)

    @property
    def max_score(self) -> float:
        return round(sum(map(self.maximum_of, self.scores)), 2)

    def maximum_of(self, score: Score) -> float:
        return 0 if score.exercise in self.on_top else score.maximum


def grades_csv(exercises: Sequence[str], grades: Sequence[Grade]) -> str:
    """An exercise that this machine cannot grade has an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["submission", *exercises, "score", "max_score"])
    for grade in grades:
        name = f"'{grade.submission}" if _NOT_TEXT.fullmatch(grade.submission) else grade.submission
        cells = [points_text(score.earned) if score.graded else "" for score in grade.scores]
        writer.writerow([name, *cells, points_text(grade.score), points_text(grade.max_score)])
    # Without a byte-order mark, Excel garbles names beyond ASCII.
    return text.getvalue() if text.getvalue().isascii() else f"\ufeff{text.getvalue()}"


def feedback(grade: Grade) -> str:
    parts = [_summary(grade)]
    for score in grade.scores:
        points = _fraction(score.earned, score.maximum) if score.graded else "not graded"
        parts.append(f"{score.exercise}: {points}\n{textwrap.indent(_details(score), '  ')}")
    return "\n\n".join(parts) + "\n"


def gradescope_results(grade: Grade) -> str:
    tests = [
        {
            "name": score.exercise if score.graded else f"{score.exercise} (not graded)",
            "score": round(score.earned, 2),
            "max_score": round(grade.maximum_of(score), 2),
            "output": _details(score),
            **({"status": "failed" if score.failures else "passed"} if score.graded else {}),
        }
        for score in grade.scores
    ]
    results = {
        "score": grade.score,
        "output": _summary(grade),
        "output_format": "text",  # by default, Gradescope would read a file's name as HTML
        "tests": tests,
        "extra_data": {"max_score": grade.max_score, "seed": grade.seed, "device": grade.device},
    }
    return json.dumps(results, indent=2) + "\n"


def what_can_be_earned(untouched: Grade) -> str:
    graded = sum(score.graded for score in untouched.scores)
    text = (
        f"The {untouched.device} grades {graded} of {len(untouched.scores)} exercises, "
        f"with a max_score of {points_text(untouched.max_score)}."
    )
    others = ", ".join(score.exercise for score in untouched.scores if not score.graded)
    return f"{text} It cannot run {others}." if others else text


def _summary(grade: Grade) -> str:
    return "\n".join(
        [
            f"{grade.submission}: {_fraction(grade.score, grade.max_score)}",
            f"Graded on the {grade.device}. For the same inputs: "
            f"ladder check EXERCISE --seed {grade.seed}",
            *grade.notes,
        ]
    )


def _details(score: Score) -> str:
    """A line for each test. A message that several share, a compiler's say, stands once."""
    lines, told = [], set()
    for item in score.items:
        points = "not graded" if item.earned is None else _fraction(item.earned, item.points)
        lines.append(f"{item.name}: {points}")
        cause = re.sub(r"^\[.*?\] ", "", item.message)
        if cause and (cause not in told or item.earned is None):
            lines.append(textwrap.indent(item.message, "    "))
        told.add(cause)
    return "\n".join(lines) or "None of its tests can be loaded on this machine."


def _fraction(earned: float, maximum: float) -> str:
    return f"{points_text(earned)} / {points_text(maximum)}"
