"""`ladder grade`: a class's submissions, to a spreadsheet and feedback."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.tasks import Limits
from kernel_ladder.roots import own_root

if TYPE_CHECKING:
    from kernel_ladder.grading.pools import Pool
    from kernel_ladder.grading.session import Session

SLURM_JOBS = 50

Only = Annotated[
    list[str] | None, typer.Option(help="Grade only this phase or exercise. May be repeated.")
]
Points = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="A TOML file that changes points.")
]
Tests = Annotated[
    Path | None, typer.Option(exists=True, file_okay=False, help="A folder of private tests.")
]
OnTop = Annotated[
    bool, typer.Option("--extra-credit-on-top", help="Leave extra credit out of max_score.")
]
TimeLimit = Annotated[float, typer.Option(min=1, help="Seconds for each exercise.")]
TotalTimeLimit = Annotated[
    float | None, typer.Option(min=1, help="Seconds for all of a submission's exercises.")
]
MemoryLimit = Annotated[int, typer.Option(min=512, help="Megabytes for each exercise.")]


def grade(
    submissions: Annotated[list[Path], typer.Argument(exists=True, help="Folders or zips.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="Where the grades go.")],
    only: Only = None,
    points: Points = None,
    tests: Tests = None,
    extra_credit_on_top: OnTop = False,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Default: the one in --out, else a fresh one.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Cores to use, or Slurm jobs at a time.")
    ] = None,
    time_limit: TimeLimit = Limits.seconds,
    total_time_limit: TotalTimeLimit = None,
    memory_limit: MemoryLimit = Limits.megabytes,
    sandbox: Annotated[bool, typer.Option(help="Use bubblewrap where it works.")] = True,
    slurm: Annotated[bool, typer.Option("--slurm", help="Grade as a Slurm job array.")] = False,
    sbatch: Annotated[
        list[str] | None, typer.Option(help="An sbatch option, as partition=gpu. May be repeated.")
    ] = None,
) -> None:
    """Grade submissions. Run it again to resume, or to apply new points."""
    from kernel_ladder.grading.course import Course
    from kernel_ladder.grading.outputs import what_can_be_earned
    from kernel_ladder.grading.sandbox import why_no_bubblewrap
    from kernel_ladder.grading.session import GRADES, few_of, open_session

    course = Course.load(own_root(), only or (), points, tests, extra_credit_on_top)
    pool = _pool(slurm, sbatch or [], jobs, out)
    paths = _distinct(submissions, out)
    if reason := why_no_bubblewrap() if sandbox else "--no-sandbox was given":
        typer.echo(f"Submitted code can reach your files and the network: {reason}.", err=True)

    typer.echo("Finding out what can be graded here ...", err=True)
    limits = Limits(time_limit, memory_limit, total_time_limit)
    with open_session(course, out, pool, limits, not reason, paths, seed) as session:
        typer.echo(what_can_be_earned(session.untouched_grade()), err=True)
        repriced = session.repriced()
        ungraded = _grade_with_progress(session, paths)
    typer.echo(f"Wrote {out / GRADES}: on the {session.rubric.device}, with seed {session.seed}.")
    if repriced:
        typer.echo(f"A change of points has changed the grades of {few_of(repriced)}.", err=True)
    if left_out := session.left_out():
        typer.echo(
            f"It leaves out {few_of(left_out)}: graded earlier with other tests or on another "
            "device. Grade them again, or go back to the earlier options.",
            err=True,
        )
    if ungraded:
        raise CourseError(f"The grader failed on {', '.join(ungraded)}. Run it again to retry.")


def _distinct(submissions: list[Path], out: Path) -> list[Path]:
    paths = {path.resolve(): path for path in submissions}
    paths.pop(out.resolve(), None)  # `ladder grade * --out grades` names it on the second run
    for real, path in paths.items():
        if real.is_dir() and real.parent == out.resolve():
            raise CourseError(
                f"{path} lies in {out}, where its feedback would be written among its own files. "
                "Name another folder with --out."
            )
    if not paths:
        raise CourseError(f"{out} is both the only submission and --out. Name another folder.")
    return list(paths.values())


def _pool(slurm: bool, sbatch: list[str], jobs: int | None, out: Path) -> "Pool":
    from kernel_ladder.grading.pools import LocalPool, SlurmPool
    from kernel_ladder.pipeline.workers import usable_cores

    if not slurm:
        if sbatch:
            raise CourseError("--sbatch needs --slurm.")
        return LocalPool(jobs or usable_cores())
    if bad := [option for option in sbatch if "=" not in option]:
        raise CourseError(f"--sbatch takes NAME=VALUE, such as partition=gpu, not {bad[0]!r}.")
    options = dict(option.lstrip("-").split("=", 1) for option in sbatch)
    return SlurmPool(out.resolve() / ".slurm", jobs or SLURM_JOBS, options)


def _grade_with_progress(session: "Session", paths: list[Path]) -> list[str]:
    """Returns the submissions that the grader failed on."""
    from rich.progress import MofNCompleteColumn, Progress

    from utils.testing.scores import points_text

    ungraded = []
    with (
        Progress(*Progress.get_default_columns(), MofNCompleteColumn()) as progress,
        contextlib.closing(session.grade(paths)) as finished,
    ):
        bar = progress.add_task("Grading", total=len(paths))
        for name, outcome in finished:
            if isinstance(outcome, Exception):
                ungraded.append(name)
                line = f"{name}: not graded. {outcome}"
            else:
                fraction = f"{points_text(outcome.score)} / {points_text(outcome.max_score)}"
                line = "  ".join([f"{name}: {fraction}", *outcome.notes])
            progress.console.out(line, highlight=False)
            progress.advance(bar)
    return ungraded
