"""`ladder update`: brings a starter up to a newer one, and keeps the student's work."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated

import typer

from kernel_ladder.errors import CourseError
from kernel_ladder.roots import (
    UNFINISHED_UPDATE,
    course_root,
    is_checkout,
    own_root,
    require_checkout,
)
from kernel_ladder.starter.changes import Outcome, changes_to
from kernel_ladder.starter.exercises import MANIFEST, is_starter, read_manifest
from kernel_ladder.starter.generate import Files
from kernel_ladder.starter.newer import newer_starter
from kernel_ladder.starter.original import ORIGINAL, Original, original_of
from kernel_ladder.starter.update import Journal, alone_in, begin, finish, stored_update

_FEW = 20  # files, which can all be named
_HEADINGS = {
    Outcome.MERGED: "Merged with your changes",
    Outcome.LEFT: "Left as you wrote them, since the update drops them or they are not UTF-8",
    Outcome.SET_ASIDE: "The course's own files, replaced or removed although you had changed them",
    Outcome.CONFLICT: "Conflicts. In each, keep the right lines from <<<<<<< to >>>>>>>",
}


def update(
    newer: Annotated[
        Path | None,
        typer.Argument(
            exists=True,
            help="A newer starter, as a folder or a zip. Default: the course of this `ladder`.",
        ),
    ] = None,
    into: Annotated[
        Path | None, typer.Option(help="The starter to update. Default: the one you are in.")
    ] = None,
    through: Annotated[
        str | None,
        typer.Option(help="From the full course: release it through this phase, or `all`."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Take a starter that is older, or drops exercises.")
    ] = False,
    course: Annotated[
        Path | None, typer.Option(help="For instructors: your own checkout, in place of NEWER.")
    ] = None,
) -> None:
    """Bring a starter up to a newer one. Your work is kept."""
    if course and newer:
        raise CourseError("Name either a newer starter or --course.")
    if course:
        require_checkout(newer := course)
    starter = (into or course_root()).resolve()
    if not is_starter(starter):
        where = f"{into} is no" if into else f"{Path.cwd()} is not in a"
        raise CourseError(f"{where} starter. Go to yours, or name it with --into.")
    with alone_in(starter):
        if (starter / UNFINISHED_UPDATE).is_file():
            if dry_run:
                raise CourseError("An update was interrupted. Finish it first, without --dry-run.")
            typer.echo("Finishing the update that was interrupted.")
            outcomes = _finish(starter)
            if newer or through:
                outcomes |= _update(starter, newer or _own_course(), through, dry_run, force)
        else:
            outcomes = _update(starter, newer or _own_course(), through, dry_run, force)
    if Outcome.CONFLICT in outcomes.values() and not dry_run:
        raise typer.Exit(1)


def _own_course() -> Path:
    """Inside another checkout, the mend is likelier there, and would be passed over."""
    if (around := course_root()) != own_root() and is_checkout(around):
        raise CourseError(
            f"You are in {around}, and this `ladder` came with {own_root()}. "
            "Name the one to update from with --course."
        )
    return own_root()


def _update(
    starter: Path, source: Path, through: str | None, dry_run: bool, force: bool
) -> dict[str, Outcome]:
    if source.resolve() == starter:
        raise CourseError("Name the newer starter, a folder or a zip: ladder update NEWER")
    typer.echo(f"Updating {starter} from {source.resolve()}.")
    files, made = newer_starter(source, starter, through)
    gained, lost = _gained_and_lost(starter, files)
    if not force and made < original_of(starter).made:
        raise CourseError(f"{source} is older than your starter. To go back to it, add --force.")
    if not force and lost:
        raise CourseError(f"The update drops {', '.join(lost)}. If that is meant, add --force.")
    changes, original = changes_to(starter, files), Original.of(files, made)
    if not changes and original.digests == original_of(starter).digests:
        typer.echo("It is up to date. Nothing was changed.")
        return {}
    if dry_run:
        _report({change.name: change.outcome for change in changes}, gained, None)
        return {}
    begin(starter, {**files, ORIGINAL: original.packed()})
    typer.echo(f"If this is interrupted, finish it with: python {UNFINISHED_UPDATE}", err=True)
    return _finish(starter)


def _finish(starter: Path) -> dict[str, Outcome]:
    gained, _ = _gained_and_lost(starter, stored_update(starter))
    journal = finish(starter)
    _report(journal.done(), gained, journal)
    return journal.done()


def _gained_and_lost(starter: Path, newer: Files) -> tuple[list[str], list[str]]:
    before = read_manifest((starter / MANIFEST).read_bytes(), starter / MANIFEST)
    after = read_manifest(newer[MANIFEST], f"The newer starter's {MANIFEST}")
    return [name for name in after if name not in before], [n for n in before if n not in after]


def _report(
    outcomes: Mapping[str, Outcome], gained: Collection[str], journal: Journal | None
) -> None:
    counts = Counter(outcomes.values())
    summary = ", ".join(f"{counts[each]} {each.value}" for each in Outcome if counts[each])
    typer.echo(f"Files: {summary or 'none changed'}.")
    if gained:
        typer.echo(f"New exercises: {', '.join(gained)}")
    others = [f"{name} ({each.value})" for name, each in outcomes.items() if each not in _HEADINGS]
    if len(others) <= _FEW:
        _list("From the update", others)
    else:
        _list("Among them, these lessons", [line for line in others if "/README.md" in line])
    for outcome, heading in _HEADINGS.items():
        _list(heading, [name for name in outcomes if outcomes[name] is outcome])
    if journal is None:
        typer.echo("This was a dry run. Nothing was changed.")
        return
    if counts.keys() & _HEADINGS.keys():
        typer.echo(f"Your files as they were before are in {journal.yours}.")
    typer.echo(f"Every change is listed in {journal.log}.")
    if "requirements.txt" in outcomes:
        typer.echo("The requirements have changed. Run: pip install -r requirements.txt")


def _list(heading: str, names: Collection[str]) -> None:
    if names:
        typer.echo("\n  ".join([f"{heading}:", *names]))
