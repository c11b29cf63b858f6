"""What goes back to the platform: its gradebook with one column filled in, and the feedback."""

import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernel_ladder.grading.classroom import canvas
from kernel_ladder.grading.classroom.gradebook import Gradebook, Row, number_in
from kernel_ladder.grading.classroom.roll import Roll
from kernel_ladder.grading.outputs import Grade, feedback
from utils.files import replacing, write_atomically
from utils.testing.scores import points_text

ABSENT, UNKNOWN, UNDECIDED = "Handed in nothing", "Not on the roster", "Left for you to decide"
KEPT, REPLACED, CAPPED = "Left as it was", "Had another grade", "Cut to the maximum"
DRAFTS = "Graded, though only a draft"


@dataclass
class Filling:
    scale: str
    filled: int = 0
    lists: dict[str, list[str]] = field(default_factory=dict)  # of people, by what befell them

    def name(self, heading: str, who: object) -> None:
        self.lists.setdefault(heading, []).append(str(who))


def write_gradebook(
    path: Path, gradebook: Gradebook, roll: Roll, grades: Sequence[Grade], max_score: float
) -> Filling:
    """A cell is filled in only where both the row and the grade are certain."""
    filling = Filling(f"out of {points_text(max_score)}")
    by_name = {grade.submission: grade for grade in grades}
    scores: dict[Row, tuple[float, float]] = {}
    for name, place in roll.places.items():
        grade = by_name.get(name)
        doubts = [place.doubt] if place.doubt else grade.doubts if grade else ["It has no grade."]
        if not place.rows and not place.doubt:
            filling.name(UNKNOWN, name)
        elif doubts:
            filling.name(UNDECIDED, f"{name}: {' '.join(doubts)}")
        elif grade:
            scores |= dict.fromkeys(place.rows, (grade.score, grade.max_score))
    for row, terms in roll.terms_of_absent.items():
        if terms.score is not None or terms.points:
            scores[row] = (terms.score or max(terms.points, 0), max_score)

    claimed = {row for place in roll.places.values() for row in (*place.rows, *place.rows_in_doubt)}
    maximum = gradebook.maximum if roll.intake.adjustments.scale else None
    cells = {}
    for row in gradebook.roster:
        if row not in scores:
            if row not in claimed and not row.is_test_student:
                filling.name(ABSENT, f"{row}: {row.stays}" if row.stays else row)
        elif row.stays:
            filling.name(KEPT, f"{row}: {row.stays}")
        else:
            score, out_of = scores[row]
            scaled = score * maximum / out_of if maximum and out_of else score
            cells[row.line] = _cell(gradebook, row, round(scaled, 2), filling)
    if maximum and max_score and maximum != max_score:
        filling.scale = f"scaled from {points_text(max_score)} to {points_text(maximum)} points"
    filling.filled = len(cells)
    write_atomically(path, gradebook.filled(cells))
    return filling


def _cell(gradebook: Gradebook, row: Row, score: float, filling: Filling) -> float:
    maximum = gradebook.maximum
    if maximum is not None and score > maximum and not gradebook.takes_more_than_maximum:
        filling.name(CAPPED, f"{row}: {points_text(score)}")  # Moodle would skip it unannounced
        score = maximum
    if (old := gradebook.cell(row)) not in ("", "-") and number_in(old) != score:
        filling.name(REPLACED, f"{row}: {old}, now {points_text(score)}")
    if row.is_draft:
        filling.name(DRAFTS, row)
    return score


def write_feedback_zip(path: Path, roll: Roll, grades: Collection[Grade]) -> list[str]:
    """Returns those whom the platform takes no feedback for. One in doubt gets none yet."""
    unreachable = []
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        for grade in grades:
            student = roll.students.get(grade.submission)
            if not (student and student.feedback_entry):
                unreachable.append(grade.submission)
            elif not grade.doubts:
                entry = student.feedback_entry.encode(errors="replace").decode()
                archive.writestr(entry, canvas.feedback_file(entry, feedback(grade).encode()))
    return unreachable
