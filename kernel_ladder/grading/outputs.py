"""A grade as its readers want it: a spreadsheet's row, a student's feedback, Gradescope's JSON."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kernel_ladder.grading.text import as_cell, printable
from utils.testing.scores import Item, Score, points_text

FEEDBACK, RESULTS = "feedback.txt", "results.json"  # in each submission's folder
GRADES, SEED, CLASS_PAGE, LEADERBOARD = "grades.csv", "seed.txt", "class.html", "leaderboard.html"
GRADEBOOK, FEEDBACK_ZIP = "gradebook.csv", "feedback.zip"
RESERVED_NAMES = (GRADES, SEED, CLASS_PAGE, LEADERBOARD, GRADEBOOK, FEEDBACK_ZIP)


@dataclass(frozen=True)
class Adjustment:
    reason: str
    points: float


@dataclass(frozen=True)
class Grade:
    submission: str
    scores: Sequence[Score]
    notes: Sequence[str]
    seed: int
    device: str
    on_top: frozenset[str] = frozenset()  # exercises that add to the score but not to the maximum
    adjustments: Sequence[Adjustment] = ()
    doubts: Sequence[str] = ()  # what a person must decide before the grade is final
    nickname: str = ""  # if it is on the leaderboard
    worded: Mapping[str, str] = field(default_factory=dict)  # details, as an earlier release's

    @property
    def earned(self) -> float:
        return round(sum(score.earned for score in self.scores), 2)

    @property
    def score(self) -> float:
        return round(self.earned + sum(each.points for each in self.adjustments), 2) or 0  # no -0

    @property
    def max_score(self) -> float:
        return round(sum(map(self.maximum_of, self.scores)), 2)

    @property
    def remarks(self) -> list[str]:
        changes = (
            f"{each.reason}: {round(each.points, 2):+g}" if each.points else each.reason
            for each in self.adjustments
        )
        return [*self.notes, *changes, *self.doubts]

    def maximum_of(self, score: Score) -> float:
        return 0 if score.exercise in self.on_top else score.maximum

    def details_of(self, score: Score) -> str:
        return printable(self.worded.get(score.exercise) or _details(score))


def grades_csv(exercises: Sequence[str], grades: Sequence[Grade]) -> str:
    """An exercise that this machine cannot grade has an empty cell."""
    is_adjusted = any(grade.score != grade.earned for grade in grades)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["submission", *exercises, *["adjustment"] * is_adjusted, "score", "max_score"])
    for grade in grades:
        cells = [points_text(score.earned) if score.graded else "" for score in grade.scores]
        totals = [*[grade.score - grade.earned] * is_adjusted, grade.score, grade.max_score]
        writer.writerow([as_cell(grade.submission), *cells, *map(points_text, totals)])
    # Without a byte-order mark, Excel garbles names beyond ASCII.
    return text.getvalue() if text.getvalue().isascii() else f"\ufeff{text.getvalue()}"


def feedback(grade: Grade) -> str:
    parts = [_summary(grade)]
    for score in grade.scores:
        points = _fraction(score.earned, score.maximum) if score.graded else "not graded"
        details = textwrap.indent(grade.details_of(score), "  ")
        parts.append(f"{score.exercise}: {points}\n{details}")
    return "\n\n".join(parts) + "\n"


def gradescope_results(grade: Grade) -> str:
    tests = [
        {
            "name": score.exercise if score.graded else f"{score.exercise} (not graded)",
            "score": round(score.earned, 2),
            "max_score": round(grade.maximum_of(score), 2),
            "output": grade.details_of(score),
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


def scores_as_written(results: str) -> tuple[list[Score], dict[str, str], frozenset[str]]:
    """From a `results.json`: each exercise's score, its details, and which were on top."""
    scores, details, on_top = [], {}, set()
    for test in json.loads(results)["tests"]:
        name, earned, maximum = test["name"].split()[0], test["score"], test["max_score"]
        if "status" in test and not maximum:
            on_top.add(name)
            maximum = sum(map(float, re.findall(r"(?m)^\S+ \S+ / (\S+)$", test["output"])))
        item = Item(name, round(maximum, 2), round(earned, 2) if "status" in test else None)
        scores.append(Score(name, (item,)))
        details[name] = str(test["output"])
    return scores, details, frozenset(on_top)


def what_can_be_earned(untouched: Grade) -> str:
    graded = sum(score.graded for score in untouched.scores)
    text = (
        f"The {untouched.device} grades {graded} of {len(untouched.scores)} exercises, "
        f"with a max_score of {points_text(untouched.max_score)}."
    )
    others = ", ".join(score.exercise for score in untouched.scores if not score.graded)
    return f"{text} It cannot run {others}." if others else text


def _summary(grade: Grade) -> str:
    lines = [
        f"{grade.submission}: {_fraction(grade.score, grade.max_score)}",
        f"Graded on the {grade.device}. For the same inputs: "
        f"ladder check EXERCISE --seed {grade.seed}",
        *grade.remarks,
    ]
    if grade.nickname:
        lines.append(f"On the speed leaderboard you are: {grade.nickname}")
    return printable("\n".join(lines))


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
