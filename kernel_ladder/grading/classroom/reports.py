"""Writes what a finished run gives the instructor, and says what still needs a look."""

from collections.abc import Iterator, Mapping, Sequence

from kernel_ladder.grading import outputs
from kernel_ladder.grading.classroom import pages, uploads
from kernel_ladder.grading.outputs import Grade
from kernel_ladder.grading.records import Record
from kernel_ladder.grading.session import Session
from kernel_ladder.grading.text import counted, few_of
from kernel_ladder.starter.exercises import is_starter

MOST_NAMED = 10  # on the terminal; the page names everyone

UNCLAIMED = "Files of an unknown student"
NO_ANSWER = "Given 0, since no answer was found in what they handed in"
UNANSWERED = "Counted, though nobody has answered them. If they were not due, grade with --only"
RESUBMITTED = "Other files than were graded before. If those were the newer, grade them again"
LEFT_OUT = (
    "Left out, since graded with other tests or on another device. Grade them again, or go back "
    "to the earlier options"
)
OF_ANOTHER_RELEASE = "As another release graded them. Grade them again to use this one's tests"
EARLIER = "Graded earlier into this folder, and not in this download"
NOT_DATED = "Taken as on time, since nothing tells when they handed in. Give days_late if not"
NO_WAY_BACK = f"Not in {outputs.FEEDBACK_ZIP}, since the platform has no place for it"


class Reports:
    def __init__(
        self, session: Session, failed: Sequence[str], before: Mapping[str, Record]
    ) -> None:
        """`failed` are those whom the grader failed on. Any grade of theirs is out of date.

        `before` are the records as this run found them.
        """
        self._session, self._out, self._class_list = session, session.out, session.class_list
        self._grades = session.grades()
        self._final = [grade for grade in self._grades if grade.submission not in failed]
        graded = {grade.submission for grade in self._grades}
        self._lists: dict[str, list[str]] = {
            UNCLAIMED: list(self._class_list.unclaimed),
            uploads.UNDECIDED: _doubts(self._grades),
            NO_ANSWER: self._without_an_answer(),
            UNANSWERED: self._unanswered_exercises(),
            RESUBMITTED: [
                f"{name}, before from {old.source}"
                for name, old in before.items()
                if old.files
                and old.files != session.records[name].files
                and old.exercises == session.records[name].exercises
            ],
            LEFT_OUT: sorted(session.records.keys() - graded),
            OF_ANOTHER_RELEASE: [grade.submission for grade in self._grades if grade.worded],
            EARLIER: self._class_list.not_in_this_download(),
            NOT_DATED: self._class_list.unknown_lateness(),
        }

    @property
    def lists(self) -> dict[str, list[str]]:
        """What needs a look, by the reason."""
        return {heading: entries for heading, entries in self._lists.items() if entries}

    @property
    def undecided(self) -> int:
        """How many grades are missing from the grades or from the gradebook."""
        withheld = self._lists[uploads.UNDECIDED] if self._class_list.inputs.gradebook else ()
        return len(self._class_list.unclaimed) + len(withheld)

    def write(self) -> Iterator[str]:
        """Yields a line for each file. The gradebook comes first, since it matters most."""
        yield from self._gradebook()
        yield from self._feedback()
        # Gradescope's copy of the course is a starter, with no class and no solutions to compare.
        if self._grades and not is_starter(self._session.course.root):
            yield from self._pages()

    def _without_an_answer(self) -> list[str]:
        return [
            grade.submission
            for grade in self._final
            if not (grade.score or grade.doubts or self._session.records[grade.submission].results)
        ]

    def _unanswered_exercises(self) -> list[str]:
        """Of a class. One student who skips an exercise tells nothing of what was due."""
        if len(self._grades) < 2:
            return []
        records = [self._session.records[grade.submission] for grade in self._grades]
        return [
            score.exercise
            for score in self._grades[0].scores
            if score.graded and not any(score.exercise in record.results for record in records)
        ]

    def _gradebook(self) -> Iterator[str]:
        path = self._out / outputs.GRADEBOOK
        if gradebook := self._class_list.inputs.gradebook:
            max_score = self._session.untouched_grade().max_score
            summary = uploads.write_gradebook(
                path, gradebook, self._class_list, self._final, max_score
            )
            self._lists |= {uploads.UNDECIDED: [], **summary.lists}
            yield (
                f"Wrote {path}, to import into {gradebook.platform}: "
                f"{counted(summary.filled, 'grade')} under {gradebook.title!r}, {summary.scale}."
            )
        elif path.exists():
            yield f"{path} is from an earlier run. Give --gradebook to bring it up to date."

    def _feedback(self) -> Iterator[str]:
        if student := next(filter(None, self._class_list.students.values()), None):
            path = self._out / outputs.FEEDBACK_ZIP
            self._lists[NO_WAY_BACK] = uploads.write_feedback_zip(
                path, self._class_list, self._final
            )
            yield f"Wrote {path}, to upload to {student.platform}."

    def _pages(self) -> Iterator[str]:
        records = self._session.records
        matches = pages.similar_solutions(self._session.course, self._grades, records)
        has_board = pages.write_pages(self._out, self._grades, records, matches, self.lists)
        alike = f", with {counted(len(matches), 'pair')} of similar solutions" if matches else ""
        yield f"Wrote {self._out / outputs.CLASS_PAGE}{alike}."
        if has_board:
            yield f"Wrote {self._out / outputs.LEADERBOARD}, which has nicknames only."
        if matches is None:
            yield pages.NO_COPYDETECT
        elif copiers := [n for m in matches if not m.right.names for n in m.left.names]:
            yield f"Like the published solutions: {few_of([*dict.fromkeys(copiers)])}."


def as_lines(lists: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for heading, entries in lists.items():
        yield f"{heading} ({len(entries)}):"
        yield from (f"  {entry}" for entry in entries[:MOST_NAMED])
        if len(entries) > MOST_NAMED:
            yield f"  and {len(entries) - MOST_NAMED} more, named in {outputs.CLASS_PAGE}"


def _doubts(grades: Sequence[Grade]) -> list[str]:
    return [f"{grade.submission}: {' '.join(grade.doubts)}" for grade in grades if grade.doubts]
