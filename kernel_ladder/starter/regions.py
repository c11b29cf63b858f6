"""Finds the marked solutions in a source file, and replaces each by its task."""

import ast
import re
from dataclasses import dataclass
from pathlib import PurePath

from kernel_ladder.errors import CourseError

SOURCE_SUFFIXES = (".py", ".cu", ".cuh")

_MARK = re.compile(r"\s*(?://|#)\s*(?:BEGIN|END)[ _]SOLUTION", re.IGNORECASE)
_BEGIN = re.compile(r"(\s*)(//|#) BEGIN SOLUTION ([a-z][a-z0-9_]*):(.*)")
_END = re.compile(r"\s*(?://|#) END SOLUTION\s*")


@dataclass(frozen=True)
class Region:
    exercise: str
    indent: str
    comment: str  # "//" or "#"
    task: tuple[str, ...]  # the lines that describe it, without their comment signs
    begin: int  # the lines of the two marks, counted from 0
    end: int

    def solution(self, text: str) -> list[str]:
        return text.split("\n")[self.begin + len(self.task) : self.end]


def find_regions(text: str, file: PurePath) -> list[Region]:
    """A mistyped mark is an error, since it would otherwise hand a solution to the class."""
    lines = text.split("\n")
    marks = [number for number, line in enumerate(lines) if _MARK.match(line)]
    regions = []
    for begin, end in zip(marks[::2], [*marks[1::2], None], strict=False):
        opening = _BEGIN.fullmatch(lines[begin])
        if opening is None:
            raise CourseError(f"{file}:{begin + 1}: expected `BEGIN SOLUTION name: the task`.")
        if end is None or not _END.fullmatch(lines[end]):
            raise CourseError(f"{file}:{begin + 1}: this region has no `END SOLUTION`.")
        indent, comment, exercise, first_line = opening.groups()
        task = [first_line.strip()]
        # The task goes on while comments are indented. A plain comment belongs to the solution.
        for line in lines[begin + 1 : end]:
            if not line.startswith(f"{indent}{comment}  "):
                break
            task.append(line.removeprefix(f"{indent}{comment}"))
        regions.append(Region(exercise, indent, comment, tuple(task), begin, end))
    return regions


def without_solutions(text: str, file: PurePath) -> str:
    """`text` as a student receives it."""
    regions = find_regions(text, file)
    if not regions:
        return text
    lines = text.split("\n")
    tree = ast.parse(text, str(file)) if file.suffix == ".py" else None
    for region in reversed(regions):
        lines[region.begin : region.end + 1] = _task_lines(region, tree)
    if tree is None:
        includes = (n for n, line in enumerate(lines, start=1) if line.startswith("#include"))
        lines.insert(max(includes, default=0), "#include <ladder/exercise.cuh>")
        return "\n".join(lines)
    lines.insert(_end_of_imports("\n".join(lines)), "from utils.exercise import NOT_WRITTEN_YET")
    return "\n".join(lines)


def _task_lines(region: Region, tree: ast.Module | None) -> list[str]:
    start = f"{region.indent}{region.comment}"
    placeholder = f'{region.indent}NOT_WRITTEN_YET("{region.exercise}")'
    lines = [f"{start} BEGIN EXERCISE {region.exercise}: {region.task[0]}".rstrip()]
    lines += [f"{start}{line}" for line in region.task[1:]]
    if tree is None:
        lines.append(f"{placeholder};")
    elif _in_function(region, tree):  # anywhere else it would raise when the module is imported
        lines.append(placeholder)
    return [*lines, f"{start} END EXERCISE"]


def _in_function(region: Region, tree: ast.Module) -> bool:
    return any(
        node.lineno <= region.begin < (node.end_lineno or 0)
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    )


def _end_of_imports(text: str) -> int:
    """The number of lines that the opening docstring and imports take."""
    end = 0
    for node in ast.parse(text).body:
        if not isinstance(node, ast.Import | ast.ImportFrom | ast.Expr):
            break
        end = node.end_lineno or end
    return end
