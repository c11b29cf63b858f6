"""Which exercises a course has, in the syllabus's order, and which files each lives in."""

import contextlib
import difflib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from kernel_ladder import __version__
from kernel_ladder.errors import CourseError
from kernel_ladder.starter.contents import course_folders, files_under
from kernel_ladder.starter.regions import SOURCE_SUFFIXES, find_regions
from kernel_ladder.starter.syllabus import read_syllabus

# A starter lists its exercises in this file, since a student may well delete the marks.
MANIFEST = "exercises.json"
_FORMAT = 1


@dataclass(frozen=True)
class Exercise:
    name: str
    files: tuple[str, ...]  # from the course's root; these are all that a student hands in

    @property
    def folder(self) -> str:
        return str(PurePosixPath(self.files[0]).parent)

    def lesson(self, root: Path) -> str:
        """The nearest README.md above its first file."""
        pages = [folder / "README.md" for folder in PurePosixPath(self.files[0]).parents]
        return str(next((page for page in pages if (root / page).is_file()), pages[0]))

    def placeholder(self, root: Path) -> str | None:
        """Where the first part that is still to be written stands, as file:line."""
        pattern = re.compile(rf'\s*NOT_WRITTEN_YET\("{self.name}"\)')
        for file in self.files:
            if not (root / file).is_file():
                return f"{file} (missing)"
            lines = (root / file).read_text(encoding="utf-8", errors="replace").split("\n")
            for number, line in enumerate(lines, start=1):
                if pattern.match(line):
                    return f"{file}:{number}"
        return None


def is_starter(root: Path) -> bool:
    return (root / MANIFEST).is_file()


def exercises_of(root: Path) -> list[Exercise]:
    if is_starter(root):
        return _read_manifest(root / MANIFEST)
    found: dict[str, dict[str, None]] = {entry.exercise: {} for entry in read_syllabus(root)}
    for folder in course_folders(root):
        for file in files_under(root, folder, SOURCE_SUFFIXES):
            for region in find_regions((root / file).read_text(encoding="utf-8"), file):
                found.setdefault(region.exercise, {})[str(file)] = None
    return [Exercise(name, tuple(files)) for name, files in found.items() if files]


def manifest_text(exercises: Iterable[Exercise]) -> str:
    listed = {exercise.name: exercise.files for exercise in exercises}
    manifest = {"format": _FORMAT, "release": __version__, "exercises": listed}
    return json.dumps(manifest, indent=2) + "\n"


def other_release(manifest: bytes) -> str | None:
    """The release that wrote this manifest, if it names one and that is not this one."""
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(manifest):
            case {"release": str(release)} if re.fullmatch(r"[\w.+-]{1,32}", release):
                return release if release != __version__ else None
    return None


def _read_manifest(path: Path) -> list[Exercise]:
    try:
        manifest = json.loads(path.read_text(encoding="utf-8"))
    except ValueError:
        manifest = None
    match manifest:
        case {"format": int(number)} if number != _FORMAT:
            raise CourseError(
                f"{path} has format {number}, and this `ladder` reads {_FORMAT}. "
                "Use the starter's own: run `python -m kernel_ladder` in its top folder."
            )
        case {"format": int(), "exercises": dict(listed)}:
            return [Exercise(name, tuple(files)) for name, files in listed.items()]
    raise CourseError(f"{path} is damaged. Copy it from a fresh starter.")


def select(exercises: Sequence[Exercise], names: Iterable[str]) -> list[Exercise]:
    """The exercises that `names` mean: each is an exercise, or a folder as `folder_named` takes."""
    chosen: set[Exercise] = set()
    for name in names:
        matches = [exercise for exercise in exercises if exercise.name == name]
        if not matches:
            folder = folder_named(exercises, name)
            matches = [e for e in exercises if PurePosixPath(e.folder).is_relative_to(folder)]
        chosen.update(matches)
    return [exercise for exercise in exercises if exercise in chosen]


def folder_named(exercises: Sequence[Exercise], name: str) -> str:
    """The folder that "3", "phase3", "phase3_tiled/", "final/snn", "final.snn" or "snn" means."""
    wanted = name.removeprefix("./").strip("/").replace(".", "/").lower()
    spellings: dict[str, str] = {}
    for exercise in exercises:
        parts = PurePosixPath(exercise.folder).parts
        for depth, part in enumerate(parts, start=1):
            folder = "/".join(parts[:depth])
            short = re.match(r"phase(\d+)_", part)
            for spelling in (folder, part, *((short[1], f"phase{short[1]}") if short else ())):
                spellings.setdefault(spelling, folder)
    if wanted in spellings:
        return spellings[wanted]
    phases = ", ".join(dict.fromkeys(exercise.folder.split("/")[0] for exercise in exercises))
    hint = suggestion(wanted, [*spellings, *(exercise.name for exercise in exercises)])
    raise CourseError(f"There is no phase or exercise {name!r}.{hint} The phases are: {phases}.")


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
