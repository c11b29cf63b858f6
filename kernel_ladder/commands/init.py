"""`ladder init`: a student's starter."""

from pathlib import Path
from typing import Annotated

import typer

from kernel_ladder.course_option import CourseOption
from kernel_ladder.roots import own_root
from kernel_ladder.starter.exercises import MANIFEST, exercises_of, through_of
from kernel_ladder.starter.generate import starter_of, write_starter
from kernel_ladder.starter.original import original_of


def init(
    directory: Annotated[
        Path, typer.Argument(help="A new or empty folder, or a starter that has lost some files.")
    ],
    through: Annotated[
        str | None,
        typer.Option(help="Give the lessons only up to this phase, topic or exercise."),
    ] = None,
    checkout: CourseOption = None,
) -> None:
    """Write a starter: the course with a task in place of each solution. Overwrites nothing."""
    root = own_root()
    written = write_starter(root, directory, through)
    if MANIFEST in written:
        typer.echo(f"Wrote a starter of {len(written)} files to {directory}.")
        if through:
            given = exercises_of(directory)
            count = f"{len(given)} of {len(exercises_of(root))}"
            typer.echo(f"It has {count} exercises, and ends with {given[-1].name}.")
        typer.echo("Go there and run `ladder check` to see the first exercise.")
        return
    if written:
        typer.echo(f"{directory} is a starter already. Put back: {', '.join(written)}")
    else:
        typer.echo(f"{directory} is a starter already, and lacks nothing. Nothing was changed.")
    original, current = original_of(directory), starter_of(root, through=through_of(directory))
    if not all(original.has(name, data) for name, data in current.items()):
        typer.echo(f"The course differs from it. To bring it up: ladder update --into {directory}")
