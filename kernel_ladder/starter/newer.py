"""Reads the starter that an update brings: a folder, a zip, or one made from the full course."""

import shutil
import tempfile
import time
from pathlib import Path

from kernel_ladder.errors import CourseError
from kernel_ladder.starter.contents import PACKAGE, starter_files
from kernel_ladder.starter.exercises import MANIFEST, exercises_of, is_starter, through_of
from kernel_ladder.starter.generate import Files, starter_of
from kernel_ladder.starter.original import ORIGINAL, Original, original_of


def newer_starter(source: Path, starter: Path, through: str | None) -> tuple[Files, float]:
    """Its files, and when it was made. A full course gives as much as `starter` has so far."""
    if source.is_file():
        with tempfile.TemporaryDirectory(prefix="ladder-") as scratch:
            return newer_starter(_unpacked(source, Path(scratch)), starter, through)
    if not is_starter(source):
        if not ((source / "utils").is_dir() and exercises_of(source)):
            raise CourseError(f"{source} is no starter: it has no {MANIFEST}.")
        return starter_of(source, through=through or through_of(starter)), time.time()
    if through:
        raise CourseError("--through needs the full course. A starter is taken as it is.")

    original = original_of(source)
    _require_untouched(source, original)
    # As they lie there, since an instructor may have mended the published starter by hand.
    names = {MANIFEST, *map(str, starter_files(source))}
    made = original.made
    if (source / ORIGINAL).is_file():
        names |= original.digests.keys()
    elif (source / PACKAGE.name / "commands/update.py").is_file():
        made = original_of(starter).made  # not 0.1.0's, but a copy without its hidden files
    present = sorted(name for name in names if (source / name).is_file())
    return {name: (source / name).read_bytes() for name in present}, made


def _unpacked(archive: Path, folder: Path) -> Path:
    try:
        shutil.unpack_archive(archive, folder, "zip")
    except Exception as error:  # zipfile has no one error for a damaged archive
        raise CourseError(f"{archive} is no folder and no readable zip: {error}") from None
    tops = [path.parent for path in folder.rglob(MANIFEST) if (path.parent / "utils").is_dir()]
    if len(tops) != 1:
        raise CourseError(f"{archive} should hold one starter, and holds {len(tops)}.")
    return tops[0]


def _require_untouched(source: Path, original: Original) -> None:
    for exercise in exercises_of(source):
        for file in exercise.files:
            if not (source / file).is_file():
                raise CourseError(f"The newer starter lacks {file}. Fetch it again.")
        as_made = all(original.has(file, (source / file).read_bytes()) for file in exercise.files)
        if not as_made and not exercise.placeholder(source):
            raise CourseError(
                f"The newer starter holds someone's answer to {exercise.name}. Name an untouched "
                "one, and your own with --into."
            )
