"""Grades a class into one folder, and picks up where an interrupted run stopped.

Each submission's raw results are kept in its `record.json`. Grades are always worked out from
these, so a change of points needs no new run.
"""

import contextlib
import dataclasses
import hashlib
import json
import secrets
import shutil
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from kernel_ladder.errors import CourseError
from kernel_ladder.grading import outputs
from kernel_ladder.grading.course import Course
from kernel_ladder.grading.outputs import Grade
from kernel_ladder.grading.pools import Pool
from kernel_ladder.grading.rubric import Rubric, survey_task
from kernel_ladder.grading.sandbox import Sandbox
from kernel_ladder.grading.submissions import Submission, read_submission, unique_names
from kernel_ladder.grading.tasks import Limits, Result, Task
from kernel_ladder.starter.contents import PACKAGE
from utils.files import write_atomically

GRADES, SEED, RECORD = "grades.csv", "seed.txt", "record.json"
SURVEY_LIMITS = Limits(seconds=900, megabytes=8192)


@dataclass(frozen=True)
class Session:
    course: Course
    rubric: Rubric
    sandbox: Sandbox
    pool: Pool
    out: Path
    seed: int

    def grade(self, paths: Sequence[Path]) -> Generator[tuple[str, Grade | Exception], None, None]:
        """Yields each submission as it is finished, or with the error that the grader met."""
        editable = {file for exercise in self.course.exercises for file in exercise.files}
        pending: dict[str, Submission] = {}
        batches: dict[str, list[Task]] = {}
        for name, path in zip(unique_names(paths, (GRADES, SEED)), paths, strict=True):
            try:
                submission = read_submission(name, path, self.course.starter, editable)
            except OSError as error:
                yield name, error
                continue
            record = self._load_record(name)
            if record and record["inputs"] == self._digest_of(submission):
                yield name, self._publish(record)
            elif tasks := self.rubric.tasks(submission.files):
                pending[name], batches[name] = submission, tasks
            else:
                yield name, self._publish(self._save_record(submission, {}))

        timed = any(task.trial for tasks in batches.values() for task in tasks)
        for name, results in self.pool.run(self.sandbox, batches, self.seed, timed):
            if isinstance(results, Exception):
                yield name, results
            else:
                yield name, self._publish(self._save_record(pending[name], results))

    def write_grades(self) -> None:
        """A row for everyone graded into this folder with these tests, a late submission too."""
        names = sorted(path.parent.name for path in self.out.glob(f"*/{RECORD}"))
        grades = [self._publish(record) for record in filter(None, map(self._load_record, names))]
        columns = [exercise.name for exercise in self.course.exercises]
        write_atomically(self.out / GRADES, outputs.grades_csv(columns, grades))

    def _digest_of(self, submission: Submission) -> str:
        inputs = sorted(submission.files.items()), submission.notes, submission.refusal
        return hashlib.sha256(repr((inputs, self.seed, self.sandbox.limits)).encode()).hexdigest()

    def _save_record(self, submission: Submission, results: dict[str, Result]) -> dict[str, Any]:
        refusal = [f"Refused: {submission.refusal}."] if submission.refusal else []
        record = {
            "submission": submission.name,
            "source": str(submission.path),
            "course": self.course.digest,
            "inputs": self._digest_of(submission),
            "seed": self.seed,
            "device": self.rubric.device,
            "isolated": self.sandbox.isolated,
            "notes": [*refusal, *submission.notes],
            "results": {name: dataclasses.asdict(result) for name, result in results.items()},
        }
        write_atomically(self.out / submission.name / RECORD, json.dumps(record, indent=2))
        return record

    def _load_record(self, name: str) -> dict[str, Any] | None:
        """A submission's record, if it was graded with these tests on this kind of device."""
        try:
            record = json.loads((self.out / name / RECORD).read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):
            return None
        current = record["course"] == self.course.digest and record["device"] == self.rubric.device
        return record if current else None

    def _publish(self, record: dict[str, Any]) -> Grade:
        results = {name: Result(**fields) for name, fields in record["results"].items()}
        scores = [self.rubric.score(each, results.get(each.name)) for each in self.course.exercises]
        name, notes, seed = record["submission"], record["notes"], record["seed"]
        grade = Grade(name, scores, notes, seed, record["device"], self.course.on_top)
        write_atomically(self.out / name / "feedback.txt", outputs.feedback(grade))
        write_atomically(self.out / name / "results.json", outputs.gradescope_results(grade))
        return grade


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
        shutil.rmtree(starter, ignore_errors=True)
        stack.callback(shutil.rmtree, starter, ignore_errors=True)
        course.lay_out(starter)
        unseen = tuple(path.resolve() for path in (course.root, PACKAGE, out, *hidden))
        sandbox = Sandbox(starter, limits, unseen, isolated)
        seed = _settle_seed(out, seed)
        session = Session(course, survey(course, sandbox, pool, seed), sandbox, pool, out, seed)
        stack.callback(session.write_grades)
        yield session


def survey(course: Course, sandbox: Sandbox, pool: Pool, seed: int) -> Rubric:
    task = survey_task(course.exercises, course.has_private_tests)
    generous = dataclasses.replace(sandbox, limits=SURVEY_LIMITS)
    ((_, results),) = pool.run(generous, {task.name: [task]}, seed, timed=False)
    if isinstance(results, Exception):
        raise CourseError(f"The grader cannot run here. {results}")
    return Rubric.of(course.exercises, results[task.name], course.trials, course.policy)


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
