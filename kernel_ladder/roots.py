"""Which copy of the course a command works on: the one around the user, or the installed one."""

import os
import sys
from pathlib import Path

from kernel_ladder.errors import CourseError

# While a starter holds this file, some of its others are old and some new.
UNFINISHED_UPDATE = ".ladder/update.zip"

_PACKAGE = Path(__file__).resolve().parent
_BUNDLED = _PACKAGE / "course"
_LANDMARKS = ("utils/build/launcher.py", "utils/cuda/ladder/bind.cuh")


def own_root() -> Path:
    """The course that came with this package: inside a wheel, or the checkout around it."""
    return _BUNDLED if _BUNDLED.is_dir() else _PACKAGE.parent


def course_root() -> Path:
    """The starter or checkout that holds the working directory, or else `own_root()`."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if all((folder / landmark).is_file() for landmark in _LANDMARKS):
            return folder
    return own_root()


def has_another_ladder(root: Path) -> bool:
    """Whether `root` holds a copy of this package that is not the one running."""
    package = root / _PACKAGE.name
    return (package / "cli.py").is_file() and package.resolve() != _PACKAGE


def is_checkout(root: Path) -> bool:
    """Whether `root` looks like the full course. A student's folder can be made to."""
    has_grader = (root / _PACKAGE.name / "commands/grade.py").is_file()
    return has_grader and not (root / "exercises.json").exists()


def require_checkout(root: Path) -> None:
    if not is_checkout(root):
        raise CourseError(
            f"{root} is a starter, or no course at all. Name the top folder of your checkout of "
            "the full course with --course."
        )


def is_installed(root: Path) -> bool:
    """Whether `root` lies in site-packages, where nothing may be written."""
    return root == _BUNDLED


def use_course(root: Path) -> None:
    """Makes `utils`, `final` and the phases come from `root`, here and in child processes."""
    sys.path[:] = [str(root), *(entry for entry in sys.path if entry != str(root))]
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([str(root), *inherited]))
    if is_installed(root):
        sys.dont_write_bytecode = True
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
