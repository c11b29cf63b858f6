"""Grades a class into one folder, and picks up where an interrupted run stopped.

Each submission's raw results are kept in its `record.json`. Grades are always worked out from
these, so a change of points needs no new run.
"""

import contextlib
import dataclasses
import hashlib
import secrets
import shutil
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock

from kernel_ladder.errors import CourseError
from kernel_ladder.grading import outputs, private_tests
from kernel_ladder.grading.course import Course
from kernel_ladder.grading.outputs import Grade
from kernel_ladder.grading.pools import Pool
from kernel_ladder.grading.records import Record, read_records
from kernel_ladder.grading.rubric import Rubric, survey_task
from kernel_ladder.grading.sandbox import Sandbox
from kernel_ladder.grading.submissions import Submission, read_submission, unique_names
from kernel_ladder.grading.tasks import Limits, Result, Task
from kernel_ladder.starter.contents import PACKAGE
from utils.files import write_atomically

GRADES, SEED, FEEDBACK, RESULTS = "grades.csv", "seed.txt", "feedback.txt", "results.json"
SURVEY_LIMITS = Limits(seconds=900, megabytes=8192)


@dataclass(frozen=True)
class Session:
    course: Course
    rubric: Rubric
    sandbox: Sandbox
    pool: Pool
    out: Path
    seed: int
    records: dict[str, Record]  # all that `out` holds

    def grade(self, paths: Sequence[Path]) -> Generator[tuple[str, Grade | Exception], None, None]:
        """Yields each submission as it is finished, or with the error that the grader met."""
        earlier = {name: Path(record.source) for name, record in self.records.items()}
        pending: dict[str, Submission] = {}
        batches: dict[str, list[Task]] = {}
        for name, path in zip(unique_names(paths, earlier, (GRADES, SEED)), paths, strict=True):
            try:
                submission = read_submission(name, path, self.course.starter, self.course.editable)
            except OSError as error:
                yield name, error
                continue
            record = self.records.get(name)
            if record and self._is_current(record) and record.inputs == self._digest_of(submission):
                if record.source != (source := str(path.resolve())):  # it has been moved
                    record = self._keep(dataclasses.replace(record, source=source))
                yield name, self._publish(record)
            elif tasks := self.rubric.tasks(submission.files):
                pending[name], batches[name] = submission, tasks
            else:
                yield name, self._publish(self._keep(self._record_of(submission, {})))

        timed = any(task.speed_test for tasks in batches.values() for task in tasks)
        for name, results in self.pool.run(self.sandbox, batches, self.seed, timed):
            if isinstance(results, Exception):
                yield name, results
            else:
                yield name, self._publish(self._keep(self._record_of(pending[name], results)))

    def write_grades(self) -> None:
        """A row for everyone graded into this folder with these tests, a late submission too."""
        grades = [self._publish(record) for record in self._current_records()]
        columns = [exercise.name for exercise in self.course.exercises]
        write_atomically(self.out / GRADES, outputs.grades_csv(columns, grades))

    def untouched_grade(self) -> Grade:
        return self._grade_of(self._record_of(Submission("starter", self.course.root), {}))

    def left_out(self) -> list[str]:
        """Those who were graded with other tests or on another device, and so have no row."""
        return [name for name, record in self.records.items() if not self._is_current(record)]

    def repriced(self) -> list[str]:
        """Those whose grade, as it was last written, is not what the present points give."""
        return [
            record.submission
            for record in self._current_records()
            if (file := self.out / record.submission / RESULTS).is_file()
            and file.read_bytes() != outputs.gradescope_results(self._grade_of(record)).encode()
        ]

    def _is_current(self, record: Record) -> bool:
        return record.course == self.course.digest and record.device == self.rubric.device

    def _current_records(self) -> list[Record]:
        return [record for _, record in sorted(self.records.items()) if self._is_current(record)]

    def _notes_on(self, submission: Submission) -> list[str]:
        if submission.refusal:
            return [f"Refused: {submission.refusal}."]
        missing = [file for file in self.course.files if file in submission.missing]
        return [*submission.notes, *([f"Not handed in: {few_of(missing)}"] if missing else [])]

    def _digest_of(self, submission: Submission) -> str:
        inputs = sorted(submission.files.items()), self._notes_on(submission)
        return hashlib.sha256(repr((inputs, self.seed, self.sandbox.limits)).encode()).hexdigest()

    def _record_of(self, submission: Submission, results: dict[str, Result]) -> Record:
        return Record(
            submission=submission.name,
            source=str(submission.path.resolve()),
            exercises=[exercise.name for exercise in self.course.exercises],
            course=self.course.digest,
            inputs=self._digest_of(submission),
            seed=self.seed,
            device=self.rubric.device,
            isolated=self.sandbox.isolated,
            notes=self._notes_on(submission),
            results=results,
        )

    def _keep(self, record: Record) -> Record:
        record.save(self.out)
        self.records[record.submission] = record
        return record

    def _grade_of(self, record: Record) -> Grade:
        scores = [self.rubric.score(e, record.results.get(e.name)) for e in self.course.exercises]
        return Grade(
            record.submission, scores, record.notes, record.seed, record.device, self.course.on_top
        )

    def _publish(self, record: Record) -> Grade:
        grade, folder = self._grade_of(record), self.out / record.submission
        write_atomically(folder / FEEDBACK, outputs.feedback(grade))
        write_atomically(folder / RESULTS, outputs.gradescope_results(grade))
        return grade


def few_of(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


@contextlib.contextmanager
def open_session(
    course: Course,
    out: Path,
    pool: Pool,
    limits: Limits,
    isolated: bool,
    hidden: Sequence[Path] = (),
    seed: int | None = None,
) -> Iterator[Session]:
    """Lays out the starter and surveys it. `grades.csv` is written however the block ends."""
    starter = out.resolve() / ".starter"  # here, where a cluster's nodes can see it
    out.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(out / ".lock", timeout=0))
        except filelock.Timeout:
            raise CourseError(f"Another `ladder grade` is writing to {out}.") from None
        records = read_records(out)
        _refuse_to_drop_grades(records.values(), course, out)
        shutil.rmtree(starter, ignore_errors=True)
        stack.callback(shutil.rmtree, starter, ignore_errors=True)
        course.lay_out(starter)
        unseen = tuple(path.resolve() for path in (course.root, PACKAGE, out, *hidden))
        sandbox = Sandbox(starter, limits, unseen, isolated)
        seed = _settle_seed(out, seed)
        rubric = survey(course, sandbox, pool, seed)
        session = Session(course, rubric, sandbox, pool, out, seed, records)
        stack.callback(session.write_grades)
        yield session


def survey(course: Course, sandbox: Sandbox, pool: Pool, seed: int) -> Rubric:
    task = survey_task(course.exercises, course.has_private_tests)
    tasks = [task, private_tests.LISTING] if course.has_private_tests else [task]
    generous = dataclasses.replace(sandbox, limits=SURVEY_LIMITS)
    ((_, results),) = pool.run(generous, {task.name: tasks}, seed, timed=False)
    if isinstance(results, Exception):
        raise CourseError(f"The grader cannot run here. {results}")
    rubric = Rubric.of(course.exercises, results[task.name], course.policy)
    if listing := results.get(private_tests.LISTING.name):
        private_tests.check_markers(listing, course.starter, [e.name for e in course.all_exercises])
    return rubric


def _refuse_to_drop_grades(records: Iterable[Record], course: Course, out: Path) -> None:
    """Next week's `--only` with last week's `--out` would write over last week's grades."""
    graded = dict.fromkeys(name for record in records for name in record.exercises)
    wanted = {exercise.name for exercise in course.exercises}
    if dropped := [name for name in graded if name not in wanted]:
        raise CourseError(
            f"{out} holds grades for {few_of(dropped)}, which this run would write over. "
            "Name a new folder with --out, or include them with --only."
        )


def _settle_seed(out: Path, wanted: int | None) -> int:
    """The seed that was asked for, else the one that this folder began with, else a fresh one."""
    if wanted is None:
        try:
            return int((out / SEED).read_text())
        except FileNotFoundError:
            wanted = secrets.randbelow(10**9)
        except ValueError:
            raise CourseError(f"{out / SEED} should hold a number. Mend or delete it.") from None
    write_atomically(out / SEED, f"{wanted}\n")
    return wanted
