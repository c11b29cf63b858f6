"""Variants of the solutions that test the tests: wrong ones must lose points, right ones none.

A lesson's `variants.toml` lists `[[wrong]]` and `[[right]]` variants as small edits, so they follow
the solutions as these change. They give the solutions away, and never enter a starter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernel_ladder.errors import CourseError
from kernel_ladder.starter.contents import course_files_named
from kernel_ladder.starter.declarations import Exercise, read_tables

VARIANTS = "variants.toml"
SURVIVOR = "survivor"  # its third kind of table, which mutants.py reads
# Where release 0.1.0 asked instructors to put theirs.
_EARLIER_PLACE = "kernel_ladder/grading/bank/*.toml"


@dataclass(frozen=True)
class Variant:
    exercise: str
    name: str
    is_right: bool
    edits: Sequence[Sequence[str]]  # pairs of old and new text; every occurrence is replaced
    copy_of: str | None = None  # another solution to edit, in place of the exercise's own
    says: str = ""  # what the feedback must contain
    earns_nothing: bool = False
    by_nvcc: bool = False  # a wrong one that the emulator alone would pass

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


def read_variants(root: Path) -> list[Variant]:
    return [
        Variant(is_right={"right": True, "wrong": False}[kind], **fields)
        for path in (*course_files_named(root, VARIANTS), *sorted(root.glob(_EARLIER_PLACE)))
        for kind, entries in read_tables(path).items()
        if kind != SURVIVOR
        for fields in entries
    ]
