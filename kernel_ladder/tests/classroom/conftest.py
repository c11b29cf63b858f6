import contextlib
from pathlib import Path
from types import SimpleNamespace

import pytest

from kernel_ladder.grading.classroom.adjustments import Adjustments, read_adjustments
from kernel_ladder.grading.classroom.class_list import ClassList, Inputs
from kernel_ladder.grading.classroom.roster import read_gradebook
from kernel_ladder.grading.classroom.uploads import write_feedback_zip, write_gradebook
from kernel_ladder.grading.outputs import Grade
from kernel_ladder.grading.submissions import read_submission
from kernel_ladder.tests.classroom.platforms import as_csv, cells_of
from kernel_ladder.tests.teaching.conftest import ladder, solution  # noqa: F401
from utils.testing.scores import Item, Score

STARTER = {"phase/add.cu": b"0", "phase/other.cu": b"0"}


@pytest.fixture
def week(tmp_path):
    """All but the grading: each `add.cu` holds the points that it earns, out of 5."""

    def run(*paths, gradebook=None, column=None, adjustments=None, single=False):
        book, changes = None, Adjustments()
        if gradebook is not None:
            data = gradebook if isinstance(gradebook, bytes) else as_csv(gradebook).encode()
            (tmp_path / "export.csv").write_bytes(data)
            book = read_gradebook(tmp_path / "export.csv", column)
        if adjustments is not None:
            (tmp_path / "changes.toml").write_text(adjustments, encoding="utf-8")
            changes = read_adjustments(tmp_path / "changes.toml")
        grades = {}
        with contextlib.ExitStack() as opened:
            class_list = ClassList.of(
                Inputs(paths, single, book, changes), STARTER, Path("out"), {}, opened
            )
            for name, each in class_list.hand_ins.items():
                found = read_submission(each.listing or each.path, STARTER, STARTER)
                score = Score("add", (Item("test", 5, float(found.files.get("phase/add.cu", 0))),))
                notes = [*found.notes, found.refusal]
                grades[name] = class_list.adjusted(
                    Grade(name, [score], notes, 7, "", doubts=found.doubts)
                )
        done = SimpleNamespace(class_list=class_list, grades=grades, zip=tmp_path / "feedback.zip")
        done.scores = {name: grade.score for name, grade in grades.items()}
        done.no_feedback = write_feedback_zip(done.zip, class_list, grades.values())
        if book:
            done.file = tmp_path / "filled.csv"
            done.summary = write_gradebook(done.file, book, class_list, list(grades.values()), 5)
            done.cells = cells_of(done.file, book.separator)
            done.column = [row[book.column] for row in done.cells[1:]]
            done.lists = done.summary.lists
        return done

    return run
