"""The name of each hand-in's folder and row among the grades."""

import itertools
import os
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from kernel_ladder.grading.classroom.hand_ins import HandIn
from kernel_ladder.grading.listings import is_zip
from kernel_ladder.grading.records import Record
from kernel_ladder.grading.text import one_line

MAX_NAME_BYTES = 200  # most file systems take 255


def name_hand_ins(
    hand_ins: Sequence[HandIn], records: Mapping[str, Record], reserved: Collection[str]
) -> dict[str, HandIn]:
    """A platform's student keeps one name for good, by id, so a resubmission replaces the first."""
    by_id = {record.student.key: name for name, record in records.items() if record.student}
    by_path = {name: Path(record.source) for name, record in records.items() if not record.student}
    plain = [hand_in for hand_in in hand_ins if not hand_in.student]
    names = unique_names([each.path for each in plain], by_path, [*reserved, *by_id.values()])
    named = dict(zip(names, plain, strict=True))

    # One student's folder of a download may have been graded before its name was read as one.
    sharing = Counter(hand_in.path for hand_in in hand_ins)
    earlier = {source: name for name, source in by_path.items()}
    taken = {name.lower() for name in (*reserved, *records, *named)}
    for hand_in in hand_ins:
        if student := hand_in.student:
            name = by_id.get(student.key)
            if name is None and sharing[hand_in.path] == 1:
                name = earlier.get(hand_in.path.resolve())
            if name is None:
                wanted = _as_folder_name(student.label)
                name = _first_free([wanted], wanted, taken)
            named[name] = hand_in
    return named


def unique_names(
    paths: Sequence[Path], earlier: Mapping[str, Path], reserved: Collection[str] = ()
) -> list[str]:
    """Each submission's own name, or with its folder's name in front where two would be equal.

    One of the `earlier` submissions keeps its name for as long as it lies where it did.
    """
    given = {path.resolve() for path in paths}  # a folder inside a zip is given, but does not exist
    names = {source: name for name, source in earlier.items() if source in given or source.exists()}
    taken = {name.lower() for name in (*names.values(), *reserved)}
    spellings = {path.resolve(): _spellings(path) for path in paths if path.resolve() not in names}
    counts = Counter(name.lower() for pair in spellings.values() for name in pair)
    for source, pair in spellings.items():
        unshared = [name for name in pair if counts[name.lower()] == 1]
        names[source] = _first_free(unshared, pair[0], taken)
    return [names[path.resolve()] for path in paths]


def _first_free(choices: Sequence[str], stem: str, taken: set[str]) -> str:
    numbered = (f"{stem}_{number}" for number in itertools.count(1))
    name = next(name for name in itertools.chain(choices, numbered) if name.lower() not in taken)
    taken.add(name.lower())
    return name


def _spellings(path: Path) -> list[str]:
    """A name for the submission, and a longer one to fall back on."""
    path = Path(os.path.abspath(path))  # so that `.` has a name, and a link keeps its own
    stem = path.stem if is_zip(path) else path.name
    return [_as_folder_name(name) for name in (stem, f"{path.parent.name}_{stem}")]


def _as_folder_name(name: str) -> str:
    name = one_line(unicodedata.normalize("NFC", name))
    end = name.encode()[-MAX_NAME_BYTES:]  # where the id stands
    return end.decode(errors="ignore").lstrip(". ") or "submission"
