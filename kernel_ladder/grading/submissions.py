"""Finds the editable files in a folder or a zip, however a student has packed them.

Nothing is ever unpacked to disk, and of a submission's other files only the manifest is read.
"""

import codecs
import errno
import functools
import io
import itertools
import lzma
import os
import re
import stat
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath

from kernel_ladder import __version__
from kernel_ladder.starter.exercises import MANIFEST, other_release

MAX_UNPACKED_BYTES = 200 * 2**20
MAX_SOURCE_BYTES = 2**20

_CLUTTER = re.compile(r"__MACOSX|__pycache__|site-packages|\.[^.].*")
# zipfile has no one error for a damaged or encrypted archive.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)

# A way to read each file's first MAX_SOURCE_BYTES + 1 bytes, by its path in the submission.
Listing = dict[PurePosixPath, Callable[[], bytes]]


class Refused(Exception):
    """A submission that cannot be graded, through its sender's fault."""


@dataclass
class Submission:
    name: str
    path: Path
    files: dict[str, str] = field(default_factory=dict)  # by their path in the course
    missing: set[str] = field(default_factory=set)  # editable files that it lacks, if it has any
    notes: list[str] = field(default_factory=list)
    refusal: str = ""


def unique_names(
    paths: Sequence[Path], earlier: Mapping[str, Path], reserved: Collection[str] = ()
) -> list[str]:
    """Each submission's own name, or with its folder's name in front where two would be equal.

    One of the `earlier` submissions keeps its name for as long as it lies where it did.
    """
    names = {source: name for name, source in earlier.items() if source.exists()}
    taken = {name.lower() for name in (*names.values(), *reserved)}
    spellings = {path.resolve(): _spellings(path) for path in paths if path.resolve() not in names}
    counts = Counter(name.lower() for pair in spellings.values() for name in pair)
    for source, pair in spellings.items():
        numbered = (f"{pair[0]}_{number}" for number in itertools.count(1))
        choices = itertools.chain((name for name in pair if counts[name.lower()] == 1), numbered)
        names[source] = next(name for name in choices if name.lower() not in taken)
        taken.add(names[source].lower())
    return [names[path.resolve()] for path in paths]


def read_submission(
    name: str, path: Path, starter: dict[str, bytes], editable: Collection[str]
) -> Submission:
    submission = Submission(name, path)
    try:
        listing = _list_folder(path) if path.is_dir() else _list_zip(path)
        matches = _match(listing, starter, editable)
        zips = [file for file in listing if file.suffix.lower() == ".zip"]
        if not matches and path.is_dir() and len(zips) == 1:  # as learning platforms hand them on
            listing = _list_zip(path / zips.pop())
            matches = _match(listing, starter, editable)
        for target, candidates in matches.items():
            _take(submission, target, {file: listing[file] for file in candidates}, starter[target])
        if zips and not submission.files:
            submission.notes.append(f"No work of its own was found, and {zips[0]} was not opened.")
        manifest = next((read for file, read in listing.items() if file.name == MANIFEST), None)
        if manifest and (release := other_release(manifest())):
            submission.notes.append(
                f"It was written in a starter of release {release}, and graded with {__version__}."
            )
    except Refused as refusal:
        return Submission(name, path, refusal=str(refusal))
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # the disk or the permissions, which are not the student's fault
        return Submission(name, path, refusal=f"it is no folder and no readable zip ({error})")
    if matches:
        submission.missing = {*editable} - {*matches}
    else:
        submission.notes.append("None of the exercises' files was found in this submission.")
    return submission


def decode(data: bytes) -> str:
    """Source text as any editor saves it, with plain line ends."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    else:
        encoding = "utf-8-sig"
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").read()


def _spellings(path: Path) -> list[str]:
    """A name for the submission, and a longer one to fall back on."""
    path = Path(os.path.abspath(path))  # so that `.` has a name, and a link keeps its own
    stem = path.stem if path.suffix.lower() == ".zip" else path.name
    names = (os.fsencode(name) for name in (stem, f"{path.parent.name}_{stem}"))
    return [name.decode(errors="replace").lstrip(".") or "submission" for name in names]


def _list_folder(root: Path) -> Listing:
    """Links are left out, since one could point at the solutions or at a classmate's work."""
    listing: Listing = {}
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not _CLUTTER.fullmatch(name)]
        for path in (Path(folder, name) for name in names if not _CLUTTER.fullmatch(name)):
            if stat.S_ISREG(path.lstat().st_mode):
                listing[PurePosixPath(path.relative_to(root))] = functools.partial(_read, path)
    return listing


def _read(path: Path, entry: zipfile.ZipInfo | None = None) -> bytes:
    if entry is None:
        with path.open("rb") as file:
            return file.read(MAX_SOURCE_BYTES + 1)
    with zipfile.ZipFile(path) as archive, archive.open(entry) as member:
        return member.read(MAX_SOURCE_BYTES + 1)


def _list_zip(path: Path) -> Listing:
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
    if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
        raise Refused(
            f"the zip unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB. "
            "`ladder submit` makes a small one"
        )
    listing: Listing = {}
    for entry in entries:
        name = PureWindowsPath(entry.filename)  # which takes either kind of slash
        if name.anchor or ".." in name.parts:
            raise Refused(f"the zip's entry {entry.filename!r} leads out of its folder")
        is_link = stat.S_ISLNK(entry.external_attr >> 16)
        if not (entry.is_dir() or is_link or any(map(_CLUTTER.fullmatch, name.parts))):
            listing[PurePosixPath(*name.parts)] = functools.partial(_read, path, entry)
    return listing


def _match(
    listing: Listing, course_files: Collection[str], editable: Collection[str]
) -> dict[str, list[PurePosixPath]]:
    """For each editable file, the submitted ones that can only mean it, the likeliest first.

    A file means the course's file whose path ends most like its own, so a top folder does no harm
    and neither do missing folders.
    """
    by_name: dict[str, list[str]] = {}
    for target in course_files:
        by_name.setdefault(PurePosixPath(target).name.lower(), []).append(target)
    ranked: dict[str, list[tuple[int, int, PurePosixPath]]] = {}
    for file in listing:
        likeness = {name: _shared_ending(file, name) for name in by_name.get(file.name.lower(), [])}
        best = [name for name, parts in likeness.items() if parts == max(likeness.values())]
        targets = [name for name in best if name in editable]
        if len(targets) == 1:
            ranked.setdefault(targets[0], []).append((-likeness[targets[0]], len(file.parts), file))
    return {target: [file for *_, file in sorted(files)] for target, files in ranked.items()}


def _shared_ending(file: PurePosixPath, target: str) -> int:
    ours, theirs = (reversed(path.lower().split("/")) for path in (str(file), target))
    return len(list(itertools.takewhile(bool, map(str.__eq__, ours, theirs))))


def _take(submission: Submission, target: str, candidates: Listing, untouched: bytes) -> None:
    texts = {}
    for file, read in candidates.items():
        if len(data := read()) > MAX_SOURCE_BYTES:
            submission.notes.append(f"{file} is over {MAX_SOURCE_BYTES} bytes, and was left out.")
        elif (text := decode(data)) != untouched.decode():
            texts[file] = text
    if not texts:
        return
    chosen, *others = texts
    submission.files[target] = texts[chosen]
    if rivals := [str(file) for file in others if texts[file] != texts[chosen]]:
        submission.notes.append(f"{chosen} was graded, and not {', '.join(rivals)}.")
