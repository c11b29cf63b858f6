"""Writes a new lesson's folder from the files in `templates/`."""

import keyword
import re
import tempfile
from pathlib import Path
from string import Template

from kernel_ladder.errors import CourseError
from kernel_ladder.starter.contents import course_folders
from kernel_ladder.starter.declarations import NAME, read_lessons
from kernel_ladder.starter.exercises import exercises_of, folder_named
from kernel_ladder.starter.syllabus import SYLLABUS, syllabus_text
from kernel_ladder.starter.through import EVERYTHING
from utils.files import write_atomically

_TEMPLATES = Path(__file__).parent / "templates"
_ORDER_STEP = 10


def write_lesson(root: Path, name: str, phase: str) -> Path:
    """It comes after the phase's other lessons. Returns its folder."""
    parent = folder_named(exercises_of(root), phase)
    if parent not in course_folders(root):
        raise CourseError(f"--in takes a phase or `final`, and {parent} lies inside one.")
    _require_free(root, name, parent)
    values = {"name": name, "parent": parent, "order": f"{_order_after(root, parent):.10g}"}
    with tempfile.TemporaryDirectory(prefix=".", dir=root / parent) as scratch:
        draft = Path(scratch, name)
        draft.mkdir()
        for template in _TEMPLATES.glob("*.template"):
            text = Template(template.read_text(encoding="utf-8")).substitute(values)
            (draft / template.stem.replace("NAME", name)).write_text(text, encoding="utf-8")
        folder = draft.rename(root / parent / name)
    write_atomically(root / SYLLABUS, syllabus_text(root, exercises_of(root)))
    return folder


def _require_free(root: Path, name: str, parent: str) -> None:
    if not NAME.fullmatch(name) or keyword.iskeyword(name):
        raise CourseError(
            f"{name!r} cannot name a Python package. Use small letters, digits and underscores."
        )
    taken = {EVERYTHING, "results", *(path.stem for path in (root / parent).iterdir())}
    for exercise in exercises_of(root):
        taken |= {exercise.name, *exercise.routes, *exercise.folder.split("/")}
    # Importing the folder would replace an operator of that name in its phase.
    exported = re.findall(r'"(\w+)"', (root / parent / "__init__.py").read_text(encoding="utf-8"))
    if name in taken or name in exported or re.fullmatch(r"phase\d+", name):
        raise CourseError(f"The course uses the name {name!r} already. Choose another.")


def _order_after(root: Path, parent: str) -> float:
    lessons = read_lessons(root)
    last = max((each.order for each in lessons if each.folder.split("/")[0] == parent), default=0)
    later = (lesson.order for lesson in lessons if lesson.order > last)
    return (last + next(later, last + 2 * _ORDER_STEP)) / 2
