"""`ladder autograder`: the zip to upload to Gradescope."""

from pathlib import Path
from typing import Annotated

import typer

from kernel_ladder.commands.grade import Only, OnTop, Points, Tests
from kernel_ladder.roots import own_root


def autograder(
    out: Annotated[Path, typer.Option(dir_okay=False, help="The zip to write.")] = Path(
        "autograder.zip"
    ),
    only: Only = None,
    points: Points = None,
    tests: Tests = None,
    extra_credit_on_top: OnTop = False,
) -> None:
    """Make a Gradescope autograder. It holds no solutions and needs no GPU."""
    from kernel_ladder.grading.course import Course
    from kernel_ladder.grading.gradescope import write_autograder

    course = Course.load(own_root(), only or (), points, tests, extra_credit_on_top)
    write_autograder(course, points, only or (), out)
    typer.echo(f"Wrote {out}, which grades {len(course.exercises)} exercises.")
    typer.echo("Upload it under Configure Autograder, on an Ubuntu 22.04 image or a later one.")
