"""`ladder submit`: the zip that a student hands in."""

import zipfile
from pathlib import Path
from typing import Annotated

import typer

from kernel_ladder.errors import CourseError
from kernel_ladder.roots import course_root
from kernel_ladder.starter.exercises import MANIFEST, exercises_of, is_starter
from utils.files import replacing


def submit(
    out: Annotated[Path, typer.Option(help="The zip to write.")] = Path("submission.zip"),
) -> None:
    """Zip the files of your exercises, to hand in."""
    root = course_root()
    if not is_starter(root):
        raise CourseError(f"{Path.cwd()} is not in a starter. Go to yours and run this there.")
    if out.suffix != ".zip":
        raise CourseError(f"--out must end in .zip, which {out} does not.")
    exercises = exercises_of(root)
    files = sorted({file for e in exercises for file in e.files if (root / file).is_file()})
    with (
        replacing(out) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        for file in (MANIFEST, *files):  # the manifest tells the grader the starter's release
            archive.write(root / file, file)
    written = [exercise.name for exercise in exercises if not exercise.placeholder(root)]
    typer.echo(f"Wrote {out}, with {len(written)} of {len(exercises)} exercises written.")
    if written:
        typer.echo(f"They are: {', '.join(written)}")
    if missing := sorted({file for e in exercises for file in e.files} - set(files)):
        typer.echo(f"Missing, and so not handed in: {', '.join(missing)}")
    if conflicts := [place for exercise in exercises if (place := exercise.conflict(root))]:
        typer.echo(f"These hold a conflict from an update, and so fail: {', '.join(conflicts)}")
    typer.echo("Only the exercises' own files are handed in. No other file of yours is graded.")
