"""Joins a student's changes to a file with the course's, through `git merge-file`."""

import difflib
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from kernel_ladder.errors import CourseError

_LABELS = ("yours", "as handed out", "the update")
_MOST_CONFLICTS = 127  # git exits with their number, and with more for an error
# Its groups: the opening mark, what stands before its words, the exercise, the lines within.
_REGION = re.compile(
    rb"^(([ \t]*(?://|#)) BEGIN EXERCISE (\w+)[^\n]*\n)(.*?)(?=^[ \t]*(?://|#) END EXERCISE)",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Merged:
    text: bytes
    has_conflicts: bool  # each is marked in the text, with both sides


def merge(mine: bytes, base: bytes, newer: bytes) -> Merged:
    """All three have plain line ends. An empty `base` stands for one that is not known.

    The answers are taken out for the merge, if the update leaves them their places, so that no
    line of one is matched with a line of the course's or ends up in a conflict.
    """
    if _places(mine) == _places(newer) == _places(base or newer):
        course_lines = {*base.split(b"\n"), *newer.split(b"\n")}
        frames, answers = zip(
            *(_without_answers(text, course_lines) for text in (mine, base, newer)), strict=True
        )
        merged = _merge_file(*frames)
        if all(blank in merged.text for blank in answers[0]):
            text = merged.text
            for blank, answer in answers[0].items():
                text = text.replace(blank, answer)
            return Merged(text, merged.has_conflicts)
    return _merge_file(mine, base, newer)


def _places(text: bytes) -> list[tuple[bytes, bytes]]:
    return [(region[2], region[3]) for region in _REGION.finditer(text)]


def _without_answers(text: bytes, course_lines: set[bytes]) -> tuple[bytes, dict[bytes, bytes]]:
    """`text` with a numbered blank in each region, and what each blank stands for."""
    answers: dict[bytes, bytes] = {}

    def blank_out(region: re.Match[bytes]) -> bytes:
        task, answer = region[1], region[4]
        while answer.startswith(region[2] + b"  "):
            line, _, rest = answer.partition(b"\n")
            if line not in course_lines:
                break
            task, answer = task + line + b"\n", rest
        blank = b"\x01answer %d\n" % len(answers)
        answers[blank] = answer
        return task + blank

    return _REGION.sub(blank_out, text), answers


def _merge_file(mine: bytes, base: bytes, newer: bytes) -> Merged:
    if shutil.which("git") is None:
        raise CourseError(
            "Merging your changes with the update's needs the program git, though no repository. "
            "Install it and run this again."
        )
    with tempfile.TemporaryDirectory(prefix="ladder-") as scratch:
        for label, text in zip(_LABELS, (mine, base, newer), strict=True):
            Path(scratch, label).write_bytes(text)
        command = ["git", "merge-file", "--stdout", *_LABELS]
        done = subprocess.run(command, cwd=scratch, capture_output=True)
    if not 0 <= done.returncode <= _MOST_CONFLICTS or (done.returncode and not done.stdout):
        raise CourseError(f"git merge-file failed: {done.stderr.decode(errors='replace').strip()}")
    if done.returncode and base and (joined := _side_by_side(mine, base, newer)) is not None:
        return Merged(joined, has_conflicts=False)
    return Merged(done.stdout, done.returncode > 0)


def _side_by_side(mine: bytes, base: bytes, newer: bytes) -> bytes | None:
    """Both sides' edits, if no two concern one line or one gap between lines.

    git also takes edits of neighbouring lines for a conflict, such as of two imports.
    """
    lines = base.split(b"\n")
    edits: set[tuple[int, int, tuple[bytes, ...]]] = set()
    for side in (mine.split(b"\n"), newer.split(b"\n")):
        steps = difflib.SequenceMatcher(None, lines, side, autojunk=False).get_opcodes()
        edits |= {(i, j, tuple(side[k:m])) for kind, i, j, k, m in steps if kind != "equal"}
    merged: list[bytes] = []
    previous = (-1, 0)
    for start, end, new_lines in sorted(edits):
        if start < previous[1] or (start, end) == previous:
            return None
        merged += [*lines[previous[1] : start], *new_lines]
        previous = (start, end)
    return b"\n".join([*merged, *lines[previous[1] :]])
