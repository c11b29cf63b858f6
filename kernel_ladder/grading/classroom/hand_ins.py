"""Splits what `ladder grade` is given into hand-ins: one for each student of a download or of a
folder of clones, and one for any other folder or zip."""

import contextlib
import dataclasses
import errno
import functools
import os
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from kernel_ladder.errors import CourseError
from kernel_ladder.grading import listings
from kernel_ladder.grading.classroom import canvas, moodle
from kernel_ladder.grading.classroom.students import CANVAS, MOODLE, Student, Upload
from kernel_ladder.grading.listings import DAMAGE, Entry, Listing, is_zip
from kernel_ladder.grading.text import counted, few_of
from kernel_ladder.starter.exercises import MANIFEST

MOST_COPIES_OF_ONE_STUDENT = 2  # such as `old` and `new`; more folders with one file are a class


@dataclass(frozen=True)
class HandIn:
    path: Path  # the folder or zip that it is, or the download that holds it
    listing: Listing | None = None  # if it is only a part of what lies at `path`
    student: Student | None = None


@dataclass
class Batch:
    hand_ins: list[HandIn] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # how each class was read
    unclaimed: list[str] = field(default_factory=list)  # files whose student is in doubt


def find_hand_ins(
    paths: Sequence[Path],
    editable: Collection[str],
    known_ids: Collection[str],
    opened: contextlib.ExitStack,
) -> Batch:
    """`known_ids` are Canvas's, of a roster or an earlier run. Downloads stay open in `opened`."""
    batch = Batch()
    for path in paths:
        with contextlib.ExitStack() as its_zip:
            found = _split(path, editable, known_ids, len(paths) == 1, its_zip)
            if found:
                opened.push(its_zip.pop_all())
        found = found or Batch([HandIn(path)])
        batch.hand_ins += found.hand_ins
        batch.remarks += found.remarks
        batch.unclaimed += found.unclaimed
    return _without_replaced(batch)


def _split(
    path: Path,
    editable: Collection[str],
    known_ids: Collection[str],
    is_alone: bool,
    opened: contextlib.ExitStack,
) -> Batch | None:
    """None for one student's own folder or zip."""
    landmarks = [MANIFEST, *editable]  # of a copy of the course
    try:
        if clones := _clones_in(path, landmarks):
            return _one_each(path, [HandIn(clone) for clone in clones])
        listing = listings.list_path(path, opened)
        if is_alone and len(listing) == 1 and is_zip(only := next(iter(listing))):
            inner = _unwrapped(listings.list_inner_zip(listing[only]))[1]
            if download := _download(path, inner, known_ids):
                return download
    except DAMAGE:
        _refuse_a_broken_download(path)
        return None  # reading it as a submission says what is wrong
    # One folder of an unpacked download.
    if path.name and (own := moodle.parse_name(PurePosixPath(path.name))):
        files = {own[0].file / file: entry for file, entry in listing.items()}
        return Batch([HandIn(path, files, own[0].student)])
    wrapper, listing = _unwrapped(listing)
    if any(PurePosixPath(file) in listing for file in landmarks):
        return None
    download = _download(path, listing, known_ids)
    return download or (_folders(path, wrapper, listing, editable) if is_alone else None)


def _clones_in(path: Path, landmarks: Collection[str]) -> list[Path]:
    if not path.is_dir() or any((path / file).exists() for file in landmarks):
        return []
    visible = (each for each in sorted(path.iterdir()) if not each.name.startswith("."))
    children = [
        each for each in visible if not each.is_symlink() and (each.is_dir() or is_zip(each))
    ]
    return children if sum((each / ".git").exists() for each in children) > 1 else []


def _unwrapped(listing: Listing) -> tuple[PurePosixPath, Listing]:
    """Without the folder around everything, which packing a download again puts there."""
    wrapper = PurePosixPath()
    while len(tops := {file.parts[0] for file in listing}) == 1:
        top = PurePosixPath(tops.pop())
        if top in listing or listings.leads_out(top) or moodle.parse_name(top):
            break
        wrapper /= top
        listing = {file.relative_to(top): entry for file, entry in listing.items()}
    return wrapper, listing


def _download(path: Path, listing: Listing, known_ids: Collection[str]) -> Batch | None:
    platform, parses = MOODLE, {file: moodle.parse_name(file) for file in listing}
    if not any(parses.values()):
        platform, parses = CANVAS, {file: canvas.parse_name(file) for file in listing}
        if not _is_from_canvas(path, parses, known_ids):
            return None
    certain = {each[0].student.label for each in parses.values() if len(each) == 1}
    batch, strays = Batch(), []
    uploads: dict[str, list[tuple[Upload, Entry]]] = {}
    for file, each in parses.items():
        likely = [u for u in each if u.student.label in certain] or [
            u for u in each if u.student.id in known_ids
        ]
        if len(likely) == 1:
            read = functools.partial(_read_from_a_download, path, listing[file].read)
            entry = Entry(read, listing[file].unpacked_bytes, likely[0].number)
            uploads.setdefault(likely[0].student.id, []).append((likely[0], entry))
        elif each:
            ids = " or ".join(upload.student.id for upload in likely or each)
            batch.unclaimed.append(
                f"{file} was not graded: its student's id could be {ids}. "
                + ("Rename it." if known_ids else "Give --gradebook, or rename it.")
            )
        else:
            strays.append(file.parts[0])
    batch.hand_ins = [_hand_in(path, each) for each in uploads.values()]
    batch.remarks = [f"{path} is {platform}'s download of {counted(len(uploads), 'hand-in')}."]
    if strays:
        batch.remarks.append(f"These name no student: {few_of([*dict.fromkeys(strays)])}.")
    return batch


def _is_from_canvas(
    path: Path, parses: Mapping[PurePosixPath, list[Upload]], known_ids: Collection[str]
) -> bool:
    """A student's own `week_3_1_add.cu` has the same form, so one id alone proves nothing."""
    tops = {file.parts[0]: each for file, each in parses.items()}
    named = [each for each in tops.values() if each]
    if not named or len(named) < len(tops) / 2:
        return False
    is_known = any(upload.student.id in known_ids for each in named for upload in each)
    ids = {each[0].student.id for each in named}
    return len(ids) > 1 or is_known or "submissions" in path.name.lower()


def _hand_in(path: Path, uploads: list[tuple[Upload, Entry]]) -> HandIn:
    uploads = sorted(uploads, key=lambda pair: pair[0].number)  # of two with one name, the later
    student = uploads[-1][0].student
    if student.platform == CANVAS:
        entry = canvas.entry_for_feedback([u.student.feedback_entry for u, _ in uploads[::-1]])
        student = dataclasses.replace(student, feedback_entry=entry)
    return HandIn(path, {upload.file: entry for upload, entry in uploads}, student)


def _folders(
    path: Path, wrapper: PurePosixPath, listing: Listing, editable: Collection[str]
) -> Batch | None:
    """A folder or a zip for each student, without git or a platform's names."""
    children: dict[str, Listing] = {}
    for file, entry in listing.items():
        top, *inside = file.parts
        if inside or is_zip(file):
            children.setdefault(top, {})[PurePosixPath(*inside or [top])] = entry
    names = {PurePosixPath(file).name for file in editable}
    copies = Counter(name for each in children.values() for name in names & {f.name for f in each})
    zips = sum(any(map(is_zip, each)) for each in children.values())
    most = max(copies.values(), default=0) + zips
    if most <= MOST_COPIES_OF_ONE_STUDENT or names & {str(file) for file in listing}:
        return None
    parts = [
        HandIn(path / wrapper / name, None if path.is_dir() else each)
        for name, each in children.items()
    ]
    return _one_each(path, parts)


def _one_each(path: Path, hand_ins: list[HandIn]) -> Batch:
    remark = (
        f"{path} holds {len(hand_ins)} hand-ins, a folder or a zip each. "
        "If it is one student's, give --single."
    )
    return Batch(hand_ins, [remark])


def _without_replaced(batch: Batch) -> Batch:
    """Of one student's hand-ins, the later upload counts, or else the later path."""

    def last_upload(hand_in: HandIn) -> int:
        return max((entry.upload for entry in (hand_in.listing or {}).values()), default=0)

    kept: dict[object, HandIn] = {}
    for hand_in in batch.hand_ins:
        key = hand_in.student.key if hand_in.student else hand_in.path
        if hand_in.student and (other := kept.get(key)):
            if "_assignsubmission_" in hand_in.path.name:  # its files beside its online text
                listing = (other.listing or {}) | (hand_in.listing or {})
                kept[key] = dataclasses.replace(other, listing=listing)
                continue
            label = hand_in.student.label
            other, hand_in = sorted((other, hand_in), key=last_upload)
            batch.remarks.append(f"{label}: {hand_in.path} replaces {other.path}.")
        kept[key] = hand_in
    return dataclasses.replace(batch, hand_ins=list(kept.values()))


def _read_from_a_download(path: Path, read: Callable[[int], bytes], most: int) -> bytes:
    """Damage here is not the student's, and must earn no zero."""
    try:
        return read(most)
    except DAMAGE as error:
        raise OSError(errno.EIO, f"{path} cannot be read ({error}). Download it again.") from None


def _refuse_a_broken_download(path: Path) -> None:
    """A zip that is cut short has lost its list of files, but still begins with one's name."""
    if not os.access(path, os.R_OK) or not path.is_file() or zipfile.is_zipfile(path):
        return
    with path.open("rb") as file:
        header = file.read(30)
        first = file.read(int.from_bytes(header[26:28], "little")).decode(errors="replace")
    if header.startswith(b"PK") and _is_a_platforms_name(first):
        raise CourseError(f"{path} is a download that was cut short. Download it again.")
    if not is_zip(path) and _is_a_platforms_name(path.name):
        raise CourseError(f"{path} is one file of a download. Name its folder instead.")


def _is_a_platforms_name(name: str) -> bool:
    file = PurePosixPath(name)
    return bool(file.parts and (moodle.parse_name(file) or canvas.parse_name(file)))
