"""The trusted side of grading: the starter with any private tests, and the points' policy."""

import functools
import hashlib
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.policy import Policy, read_policy
from kernel_ladder.grading.rubric import PRIVATE_TESTS
from kernel_ladder.grading.tasks import PREBUILT
from kernel_ladder.grading.trials import TRIALS, Trial
from kernel_ladder.starter.exercises import Exercise, exercises_of, select
from kernel_ladder.starter.generate import Files, starter_of, write_files
from kernel_ladder.starter.syllabus import read_syllabus
from utils.emulator.build import build_runtime, find_compiler


@dataclass(frozen=True)
class Course:
    root: Path
    starter: Files
    exercises: Sequence[Exercise]  # those to be graded
    policy: Policy
    trials: Mapping[str, Trial]
    on_top: frozenset[str]  # those that stay out of the maximum

    @staticmethod
    def load(
        root: Path,
        only: Sequence[str] = (),
        points: Path | None = None,
        private_tests: Path | None = None,
        extra_credit_on_top: bool = False,
    ) -> "Course":
        exercises = exercises_of(root)
        names = [exercise.name for exercise in exercises]
        starter = starter_of(root, with_grader=True)
        extra_credit = (entry.exercise for entry in read_syllabus(root) if entry.extra_credit)
        return Course(
            root,
            starter | (_read_private_tests(private_tests) if private_tests else {}),
            select(exercises, only) if only else exercises,
            read_policy(points, names, TRIALS) if points else Policy(),
            TRIALS,
            frozenset(extra_credit if extra_credit_on_top else ()),
        )

    def lay_out(self, folder: Path) -> None:
        """Writes the starter, with the emulator built once here and not by every worker."""
        write_files(self.starter, folder)
        (folder / PREBUILT).mkdir()
        shutil.copy(build_runtime(find_compiler()), folder / PREBUILT)

    @property
    def has_private_tests(self) -> bool:
        return any(name.startswith(f"{PRIVATE_TESTS}/") for name in self.starter)

    @functools.cached_property
    def digest(self) -> str:
        """Changes whenever the same submission could fare differently. Points do not enter."""
        digest = hashlib.sha256(repr([exercise.name for exercise in self.exercises]).encode())
        for name, data in sorted(self.starter.items()):
            if not name.endswith(".md"):
                digest.update(name.encode() + hashlib.sha256(data).digest())
        return digest.hexdigest()


def _read_private_tests(folder: Path) -> Files:
    if not any(folder.rglob("test_*.py")):
        raise CourseError(f"--tests takes a folder with test_*.py files, and {folder} has none.")
    names = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {
        f"{PRIVATE_TESTS}/{name}": (folder / name).read_bytes()
        for name in names
        if not any(part.startswith((".", "__pycache__")) for part in name.parts)
    }
