"""`ladder new`: an exercise that already passes, for an instructor to turn into their own."""

from pathlib import Path
from typing import Annotated

import typer

from kernel_ladder.errors import CourseError
from kernel_ladder.roots import course_root, is_installed, require_checkout
from kernel_ladder.starter.scaffold import write_lesson
from kernel_ladder.starter.syllabus import REWRITE, SYLLABUS


def new(
    name: Annotated[str, typer.Argument(help="The exercise's name, such as prefix_sum.")],
    phase: Annotated[
        str, typer.Option("--in", help="The phase that gets its folder, or `final`.")
    ] = "5",
    course: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Default: the checkout you are in."),
    ] = None,
) -> None:
    """Add an exercise to your checkout: a lesson, a kernel, its tests and a wrong variant."""
    root = course.resolve() if course else course_root()
    if is_installed(root):
        raise CourseError("Go to your checkout of the course, or name it with --course.")
    require_checkout(root)
    folder = write_lesson(root, name, phase)
    typer.echo(f"Wrote {folder}, and its row in {SYLLABUS}:")
    for file in sorted(folder.iterdir()):
        typer.echo(f"  {file.name}")
    typer.echo(f"It squares a vector. Make it your own, and try it there with: ladder check {name}")
    typer.echo(f"After a change to its exercises.toml, run: {REWRITE}")
