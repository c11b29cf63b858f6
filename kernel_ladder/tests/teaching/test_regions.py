from pathlib import PurePath

import pytest

from kernel_ladder.errors import CourseError
from kernel_ladder.starter.regions import without_solutions
from utils.build.errors import NotWrittenYet

CUDA = """\
#include <ladder/bind.cuh>
void f() {
  // BEGIN SOLUTION add: Add them,
  //   all of them.
  // The trick is to add.
  sum = a + b;
  // END SOLUTION
}
"""

PYTHON = '''\
"""A module."""
from __future__ import annotations

# BEGIN SOLUTION area: Helpers may go here.
PI = 3.14
# END SOLUTION

def area(r):
    # BEGIN SOLUTION area: The area of a circle.
    return PI * r * r
    # END SOLUTION
'''


def test_the_task_stays_and_the_solution_goes_with_its_comments():
    assert without_solutions(CUDA, PurePath("f.cu")).splitlines() == [
        "#include <ladder/bind.cuh>",
        "#include <ladder/exercise.cuh>",
        "void f() {",
        "  // BEGIN EXERCISE add: Add them,",
        "  //   all of them.",
        '  NOT_WRITTEN_YET("add");',
        "  // END EXERCISE",
        "}",
    ]


def test_a_python_exercise_imports_and_then_names_its_own_line():
    text, names = without_solutions(PYTHON, PurePath("area.py")), {}
    assert "PI" not in text
    exec(compile(text, "area.py", "exec"), names)
    with pytest.raises(NotWrittenYet) as raised:
        names["area"](1)
    assert raised.value.file.name == "area.py"
    assert text.splitlines()[raised.value.line - 1] == '    NOT_WRITTEN_YET("area")'


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("  // END SOLUTION\n", "", 3),
        ("// BEGIN SOLUTION add:", "// BEGIN SOLUTION:", 3),
        ("// BEGIN SOLUTION", "//begin solution", 3),
        ("// BEGIN SOLUTION", "// BEGN SOLUTION", 7),
        ("// The trick is to add.", "// BEGIN SOLUTION inner: Nested.", 3),
    ],
)
def test_a_mistyped_mark_stops_the_starter(old, new, line):
    with pytest.raises(CourseError, match=f"f.cu:{line}: "):
        without_solutions(CUDA.replace(old, new), PurePath("f.cu"))
