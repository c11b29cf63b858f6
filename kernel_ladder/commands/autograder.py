"""`ladder autograder`: the zip to upload to Gradescope."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from kernel_ladder.commands.grade import (
    MemoryLimit,
    Only,
    OnTop,
    Points,
    Tests,
    TimeLimit,
    TotalTimeLimit,
)
from kernel_ladder.course_option import CourseOption
from kernel_ladder.errors import CourseError
from kernel_ladder.grading.tasks import Limits
from kernel_ladder.roots import own_root

# By default Gradescope ends a run, with a zero for all of it, at 768 MB or after ten minutes.
MEGABYTES, TOTAL_SECONDS = 640, 480


def autograder(
    out: Annotated[Path, typer.Option(dir_okay=False, help="The zip to write.")] = Path(
        "autograder.zip"
    ),
    only: Only = None,
    points: Points = None,
    tests: Tests = None,
    extra_credit_on_top: OnTop = False,
    time_limit: TimeLimit = Limits.seconds,
    total_time_limit: TotalTimeLimit = TOTAL_SECONDS,
    memory_limit: MemoryLimit = MEGABYTES,
    checkout: CourseOption = None,
) -> None:
    """Make a Gradescope autograder. It holds no solutions and needs no GPU."""
    from kernel_ladder.grading.course import Course
    from kernel_ladder.grading.gradescope import write_autograder
    from kernel_ladder.grading.outputs import what_can_be_earned
    from kernel_ladder.grading.pools import LocalPool
    from kernel_ladder.grading.session import open_session

    if out.suffix != ".zip":
        raise CourseError(f"--out must end in .zip, which {out} does not.")
    course = Course.load(own_root(), only or (), points, tests, extra_credit_on_top)
    limits = Limits(time_limit, memory_limit, total_time_limit)
    # A fault in the private tests should show now, and not in Gradescope's log.
    typer.echo("Finding out what can be graded without a GPU ...", err=True)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with (
        tempfile.TemporaryDirectory(prefix="ladder-") as scratch,
        open_session(course, Path(scratch), LocalPool(1), limits, isolated=False) as session,
    ):
        typer.echo(what_can_be_earned(session.untouched_grade()))
    write_autograder(course, points, only or (), limits, out)
    typer.echo(f"Wrote {out}. Upload it under Configure Autograder, on Ubuntu 22.04 or later.")
