"""`ladder init`: a student's starter."""

from pathlib import Path
from typing import Annotated

import typer

from kernel_ladder import __version__
from kernel_ladder.roots import own_root
from kernel_ladder.starter.exercises import MANIFEST, other_release
from kernel_ladder.starter.generate import write_starter


def init(
    directory: Annotated[
        Path, typer.Argument(help="A new or empty folder, or a starter that has lost some files.")
    ],
) -> None:
    """Write a starter: the course with a task in place of each solution. Overwrites nothing."""
    written = write_starter(own_root(), directory)
    if MANIFEST in written:
        typer.echo(f"Wrote a starter of {len(written)} files to {directory}.")
        typer.echo("Go there and run `ladder check` to see the first exercise.")
    elif written:
        typer.echo(f"{directory} is a starter already. Put back: {', '.join(written)}")
    else:
        typer.echo(f"{directory} is a starter already, and lacks nothing. Nothing was changed.")
    if written and (release := other_release((directory / MANIFEST).read_bytes())):
        typer.echo(
            f"Those files are from release {__version__} and the starter from {release}, so they "
            f"may not fit together. If not, delete them and run release {release}'s `ladder init`."
        )
