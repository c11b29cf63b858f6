"""Variants of the solutions that test the tests: wrong ones must lose points, right ones none.

Each TOML file here lists `[[wrong]]` and `[[right]]` variants as small edits, so they follow the
solutions as these change. They give the solutions away, and never enter a starter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.policy import tomllib
from kernel_ladder.starter.exercises import Exercise


@dataclass(frozen=True)
class Variant:
    exercise: str
    name: str
    is_right: bool
    edits: Sequence[Sequence[str]]  # pairs of old and new text; every occurrence is replaced
    copy_of: str | None = None  # another solution to edit, in place of the exercise's own
    says: str = ""  # what the feedback must contain
    earns_nothing: bool = False

    def __str__(self) -> str:
        return f"{self.exercise}: {self.name}"

    def files(self, root: Path, exercise: Exercise) -> dict[str, str]:
        files = {
            file: (root / (self.copy_of or file)).read_text(encoding="utf-8")
            for file in exercise.files
        }
        for old, new in self.edits:
            if not any(old in text for text in files.values()):
                raise CourseError(f"{self}: the solution no longer holds {old!r}.")
            files = {file: text.replace(old, new) for file, text in files.items()}
        return files


def read_bank() -> list[Variant]:
    return [
        Variant(is_right={"right": True, "wrong": False}[kind], **fields)
        for path in sorted(Path(__file__).parent.glob("*.toml"))
        for kind, entries in tomllib.loads(path.read_text(encoding="utf-8")).items()
        for fields in entries
    ]
