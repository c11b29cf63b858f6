"""Decides what an update does to each file of a starter. Nothing is written here."""

import enum
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from kernel_ladder.errors import CourseError
from kernel_ladder.starter.exercises import MANIFEST, read_manifest
from kernel_ladder.starter.generate import Files
from kernel_ladder.starter.merge import merge
from kernel_ladder.starter.original import (
    ORIGINAL,
    Original,
    is_text,
    original_of,
    plain,
    styled_as,
)


class Outcome(enum.Enum):
    # The student had not changed the file.
    ADDED = "added"
    REPLACED = "replaced"
    REMOVED = "removed"
    # The student had.
    MERGED = "merged"
    CONFLICT = "conflict"
    SET_ASIDE = "set aside"  # the course's own file, which must work as the update has it
    LEFT = "left"  # an exercise's file, which the update drops or which is not text


@dataclass(frozen=True)
class Change:
    name: str
    outcome: Outcome
    content: bytes | None  # None if the file goes

    @property
    def holds_edits(self) -> bool:
        return self.outcome not in (Outcome.ADDED, Outcome.REPLACED, Outcome.REMOVED)


def changes_to(starter: Path, newer: Files, done: Collection[str] = ()) -> list[Change]:
    """Files that go come first, since a folder may be taking the place of one."""
    original = original_of(starter)
    manifests = ((starter / MANIFEST).read_bytes(), newer[MANIFEST])
    answers = {
        file
        for manifest in manifests
        for files in read_manifest(manifest, starter / MANIFEST).values()
        for file in files
    }
    # A copy by hand often lacks the hidden files, which says nothing of the course.
    dropped = [name for name in original.digests if name not in newer and name[0] != "."]
    changes = []
    for name in (*dropped, *(name for name in newer if name not in (MANIFEST, ORIGINAL, *done))):
        mine = (starter / name).read_bytes() if (starter / name).is_file() else None
        if change := _change(name, mine, newer.get(name), original, name in answers):
            changes.append(change)
    _require_room(starter, changes)
    return changes


def _change(
    name: str, mine: bytes | None, new: bytes | None, original: Original, is_answer: bool
) -> Change | None:
    if mine is None:
        return None if new is None else Change(name, Outcome.ADDED, new)
    if new is None:
        if original.has(name, mine):
            return Change(name, Outcome.REMOVED, None)
    elif original.has(name, new) or plain(mine) == plain(new):
        return None
    elif original.has(name, mine):
        return Change(name, Outcome.REPLACED, styled_as(mine, new))
    elif is_text(mine) and is_text(new):
        merged = merge(plain(mine), original.text(name) or b"", plain(new))
        text = styled_as(mine, merged.text)
        if not merged.has_conflicts:
            return Change(name, Outcome.MERGED, text) if merged.text != plain(mine) else None
        if is_answer or name.endswith(".md"):  # marks anywhere else could break `ladder` itself
            return Change(name, Outcome.CONFLICT, text)
    return Change(name, Outcome.LEFT, mine) if is_answer else Change(name, Outcome.SET_ASIDE, new)


def _require_room(starter: Path, changes: Collection[Change]) -> None:
    going = {change.name for change in changes if change.content is None}
    for name in (change.name for change in changes if change.outcome is Outcome.ADDED):
        above = (str(folder) for folder in PurePosixPath(name).parents)
        in_the_way = [each for each in above if (starter / each).is_file() and each not in going]
        if in_the_way or (starter / name).is_dir():
            raise CourseError(
                f"{starter / [*in_the_way, name][0]} is in the way of the update's {name}. "
                "Move it and run this again."
            )
