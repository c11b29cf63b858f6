"""Writes the starter: the course with each solution replaced by its task."""

from pathlib import Path, PurePosixPath

from kernel_ladder.errors import CourseError
from kernel_ladder.starter.contents import course_folders, starter_files
from kernel_ladder.starter.exercises import MANIFEST, exercises_of, is_starter, manifest_text
from kernel_ladder.starter.regions import SOURCE_SUFFIXES, find_regions, without_solutions
from utils.files import write_atomically

Files = dict[str, bytes]  # by their path from the course's root


def starter_of(root: Path, with_grader: bool = False) -> Files:
    """Every file of the starter, in memory, so that a fault in one leaves nothing half written."""
    # First, so that an interrupted `ladder init` leaves a folder that a second one completes.
    files = {MANIFEST: manifest_text(exercises_of(root)).encode()}
    folders = course_folders(root)
    for file, source in starter_files(root, with_grader).items():
        files[str(file)] = _content(file, source, may_hold_exercises=file.parts[0] in folders)
    return files


def write_starter(root: Path, target: Path) -> list[str]:
    """Writes the files that `target` lacks, and returns them. It never replaces one."""
    if target.exists() and not target.is_dir():
        raise CourseError(f"{target} is a file. Name a new or empty folder.")
    in_use = target.is_dir() and any(not path.name.startswith(".") for path in target.iterdir())
    if in_use and not is_starter(target):
        raise CourseError(f"{target} is not empty, and is no starter. Name a new or empty folder.")
    missing = {
        name: data for name, data in starter_of(root).items() if not (target / name).exists()
    }
    write_files(missing, target)
    return list(missing)


def write_files(files: Files, target: Path) -> None:
    for name, data in files.items():
        write_atomically(target / name, data)  # half a file would pass for the student's own


def _content(file: PurePosixPath, source: Path, may_hold_exercises: bool) -> bytes:
    if file.suffix not in SOURCE_SUFFIXES:
        return source.read_bytes()
    text = source.read_text(encoding="utf-8")
    if not may_hold_exercises and find_regions(text, file):
        raise CourseError(
            f"{file} has a solution region, but exercises belong in a phase or final."
        )
    return without_solutions(text, file).encode()
