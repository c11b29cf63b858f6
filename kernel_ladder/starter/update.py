"""Carries out an update, so that it can be killed at any point and finished later.

The newer starter is stored first, as a zip that Python can run, since the starter's own `ladder`
is among the files being replaced. Then each file is staged, logged and renamed into place. So a
logged file is done exactly if its staged copy is gone, and no file is merged twice.
"""

import contextlib
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

from kernel_ladder.errors import CourseError
from kernel_ladder.roots import UNFINISHED_UPDATE
from kernel_ladder.starter.changes import Change, Outcome, changes_to
from kernel_ladder.starter.exercises import MANIFEST
from kernel_ladder.starter.generate import Files
from kernel_ladder.starter.original import ORIGINAL, original_of
from utils.files import replacing, write_atomically

_UPDATES = ".ladder/updates"
_ENTRY = "__main__.py"
_FINISH = """\
import sys
from pathlib import Path

import typer

from kernel_ladder.commands.update import update
from kernel_ladder.errors import CourseError

sys.argv.insert(1, f"--into={Path(sys.argv[0]).resolve().parents[1]}")
try:
    typer.run(update)
except (CourseError, OSError) as error:
    sys.exit(f"ladder: {error}")
"""


@dataclass(frozen=True)
class Journal:
    """One update's folder: what it did, and the student's files as it found them."""

    folder: Path

    @property
    def log(self) -> Path:
        return self.folder / "changes.txt"

    @property
    def yours(self) -> Path:
        return self.folder / "yours"

    @property
    def staged(self) -> Path:
        return self.folder / "staged"

    def done(self) -> dict[str, Outcome]:
        text = self.log.read_text(encoding="utf-8") if self.log.is_file() else ""
        entries = (line.split("\t") for line in text.split("\n")[:-1])
        return {name: Outcome(word) for word, name in entries if not (self.staged / name).exists()}

    def apply(self, change: Change, starter: Path) -> None:
        file, staged = starter / change.name, self.staged / change.name
        if change.holds_edits:
            write_atomically(self.yours / change.name, file.read_bytes())
        if change.content is not None:
            write_atomically(staged, change.content)
        with self.log.open("a", encoding="utf-8") as log:
            log.write(f"{change.outcome.value}\t{change.name}\n")
        if change.content is None:
            file.unlink()
            _prune(file.parent)
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(file)

    def tidy(self) -> None:
        """Forgets what was begun and not done, such as the half line that a full disk leaves."""
        lines = (f"{outcome.value}\t{name}\n" for name, outcome in self.done().items())
        write_atomically(self.log, "".join(lines))
        shutil.rmtree(self.staged, ignore_errors=True)


@contextlib.contextmanager
def alone_in(starter: Path) -> Iterator[None]:
    try:
        with filelock.FileLock(starter / _UPDATES / "lock", timeout=0):
            yield
    except filelock.Timeout:
        raise CourseError(f"Another `ladder update` is at work in {starter}.") from None


def begin(starter: Path, newer: Files) -> None:
    """Stores `newer`, which holds its own ORIGINAL, for `finish`."""
    _journals(starter)[1].folder.mkdir(parents=True)
    with replacing(starter / UNFINISHED_UPDATE) as partial, zipfile.ZipFile(partial, "w") as zipped:
        for name, data in {**newer, _ENTRY: _FINISH.encode()}.items():
            zipped.writestr(name, data)


def stored_update(starter: Path) -> Files:
    with zipfile.ZipFile(starter / UNFINISHED_UPDATE) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist() if name != _ENTRY}


def finish(starter: Path) -> Journal:
    """Does what is left of the stored update, to the files as they are now."""
    newer, journal = stored_update(starter), _journals(starter)[0]
    journal.tidy()
    for change in changes_to(starter, newer, journal.done()):
        journal.apply(change, starter)
    if not original_of(starter).has(MANIFEST, listed := (starter / MANIFEST).read_bytes()):
        write_atomically(journal.yours / MANIFEST, listed)
    for name in (ORIGINAL, MANIFEST):  # last, since they tell what the other files were
        write_atomically(journal.staged / name, newer[name])
        (journal.staged / name).replace(starter / name)
    journal.tidy()
    (starter / UNFINISHED_UPDATE).unlink()
    return journal


def _journals(starter: Path) -> tuple[Journal, Journal]:
    """The latest update's, and the next one's."""
    updates = starter / _UPDATES
    latest = max((int(path.name) for path in updates.glob("*") if path.name.isdigit()), default=0)
    return Journal(updates / str(latest)), Journal(updates / str(latest + 1))


def _prune(folder: Path) -> None:
    """An emptied folder would still import, as a package with nothing in it."""
    for each in (folder, *folder.parents):
        if any(path.name != "__pycache__" for path in each.iterdir()):
            return
        shutil.rmtree(each)
