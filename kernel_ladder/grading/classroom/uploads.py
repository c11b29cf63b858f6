"""What goes back to the platform: its gradebook with one column filled in, and the feedback."""

import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernel_ladder.grading.classroom import canvas
from kernel_ladder.grading.classroom.class_list import ClassList
from kernel_ladder.grading.classroom.gradebook import Gradebook, Row, number_in
from kernel_ladder.grading.outputs import Grade, feedback
from utils.files import replacing, write_atomically
from utils.testing.scores import points_text

ABSENT, UNKNOWN, UNDECIDED = "Handed in nothing", "Not on the roster", "Left for you to decide"
KEPT, REPLACED, CAPPED = "Left as it was", "Had another grade", "Cut to the maximum"
DRAFTS = "Graded, though only a draft"


@dataclass
class FillSummary:
    scale: str
    filled: int = 0
    lists: dict[str, list[str]] = field(default_factory=dict)  # of people, by what befell them

    def name(self, heading: str, who: object) -> None:
        self.lists.setdefault(heading, []).append(str(who))


def write_gradebook(
    path: Path,
    gradebook: Gradebook,
    class_list: ClassList,
    grades: Sequence[Grade],
    max_score: float,
) -> FillSummary:
    """A cell is filled in only where both the row and the grade are certain."""
    summary = FillSummary(f"out of {points_text(max_score)}")
    by_name = {grade.submission: grade for grade in grades}
    scores: dict[Row, tuple[float, float]] = {}
    for name, match in class_list.matches.items():
        grade = by_name.get(name)
        doubts = [match.doubt] if match.doubt else grade.doubts if grade else ["It has no grade."]
        if not match.rows and not match.doubt:
            summary.name(UNKNOWN, name)
        elif doubts:
            summary.name(UNDECIDED, f"{name}: {' '.join(doubts)}")
        elif grade:
            scores |= dict.fromkeys(match.rows, (grade.score, grade.max_score))
    for row, override in class_list.overrides_of_absent.items():
        if override.score is not None or override.points:
            scores[row] = (override.score or max(override.points, 0), max_score)

    claimed = {
        row for match in class_list.matches.values() for row in (*match.rows, *match.rows_in_doubt)
    }
    maximum = gradebook.maximum if class_list.inputs.adjustments.scale else None
    cells = {}
    for row in gradebook.roster:
        if row not in scores:
            if row not in claimed and not row.is_test_student:
                summary.name(ABSENT, f"{row}: {row.stays}" if row.stays else row)
        elif row.stays:
            summary.name(KEPT, f"{row}: {row.stays}")
        else:
            score, out_of = scores[row]
            scaled = score * maximum / out_of if maximum and out_of else score
            cells[row.line] = _cell(gradebook, row, round(scaled, 2), summary)
    if maximum and max_score and maximum != max_score:
        summary.scale = f"scaled from {points_text(max_score)} to {points_text(maximum)} points"
    summary.filled = len(cells)
    write_atomically(path, gradebook.filled(cells))
    return summary


def _cell(gradebook: Gradebook, row: Row, score: float, summary: FillSummary) -> float:
    maximum = gradebook.maximum
    if maximum is not None and score > maximum and not gradebook.takes_more_than_maximum:
        summary.name(CAPPED, f"{row}: {points_text(score)}")  # Moodle would skip it unannounced
        score = maximum
    if (old := gradebook.cell(row)) not in ("", "-") and number_in(old) != score:
        summary.name(REPLACED, f"{row}: {old}, now {points_text(score)}")
    if row.is_draft:
        summary.name(DRAFTS, row)
    return score


def write_feedback_zip(path: Path, class_list: ClassList, grades: Collection[Grade]) -> list[str]:
    """Returns those whom the platform takes no feedback for. One in doubt gets none yet."""
    unreachable = []
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        for grade in grades:
            student = class_list.students.get(grade.submission)
            if not (student and student.feedback_entry):
                unreachable.append(grade.submission)
            elif not grade.doubts:
                entry = student.feedback_entry.encode(errors="replace").decode()
                archive.writestr(entry, canvas.feedback_file(entry, feedback(grade).encode()))
    return unreachable
