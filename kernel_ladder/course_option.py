"""The option `--course`, as far as a command sees it. `cli.main` has obeyed it by then."""

from pathlib import Path
from typing import Annotated

import typer

from kernel_ladder import __version__
from kernel_ladder.roots import course_root, is_checkout, own_root


def _say_which(unused: Path | None) -> None:
    typer.echo(f"Using the course in {own_root()}, release {__version__}.", err=True)
    if (around := course_root()) != own_root() and is_checkout(around):
        typer.echo(f"To use the one you are in, if it is yours, add: --course {around}", err=True)


CourseOption = Annotated[
    Path | None,
    typer.Option(
        "--course",
        callback=_say_which,
        help="Your own checkout of the course, to use in place of the installed one.",
    ),
]
