"""Reads a gradebook of either platform, and finds each submission's rows in it."""

import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.classroom import canvas, moodle
from kernel_ladder.grading.classroom.gradebook import Gradebook, Row, read_table
from kernel_ladder.grading.classroom.moodle import spelled_as_a_file
from kernel_ladder.grading.classroom.students import CANVAS, Student
from kernel_ladder.grading.text import few_of

Index = dict[str, list[Row]]


@dataclass(frozen=True)
class RosterMatch:
    """A submission's rows: several for a group, and none if it is not on the roster or in doubt."""

    rows: Sequence[Row] = ()
    doubt: str = ""
    rows_in_doubt: Sequence[Row] = ()


def read_gradebook(path: Path, column: str | None) -> Gradebook:
    for is_header, gradebook_of in (
        (canvas.is_header, canvas.gradebook_of),
        (moodle.is_export, moodle.export_of),
        (moodle.is_worksheet, moodle.worksheet_of),
        (lambda cells, _: column in cells[2:], moodle.export_of),  # in another language
    ):
        if table := read_table(path, is_header):
            return gradebook_of(table, column)
    raise CourseError(
        f"{path} is not a gradebook that can be filled in. Its header should begin with "
        "`Student,ID` (Canvas), `Identifier` (Moodle's grading worksheet) or `First name` "
        "(Moodle's export; in another language, give --column)."
    )


def by_alias(gradebook: Gradebook) -> Index:
    """The rows by whatever a person might call them: an id, a login, an address or the name."""

    def spellings(row: Row) -> list[str]:
        logins = (alias.partition("@")[0] for alias in row.aliases)
        return [folded(alias) for alias in (row.id, row.name, *row.aliases, *logins)]

    return _index((row, spellings(row)) for row in gradebook.roster)


def folded(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def match_roster(
    gradebook: Gradebook, students: Mapping[str, Student | None], given: Mapping[str, list[Row]]
) -> dict[str, RosterMatch]:
    """`given` are the rows that the instructor has named for some submissions."""
    from_platform = {name: each for name, each in students.items() if each and name not in given}
    if other := next((s for s in from_platform.values() if s.platform != gradebook.platform), None):
        raise CourseError(
            f"{gradebook.table.path} is from {gradebook.platform}, and {other.label} from "
            f"{other.platform}. Their ids have nothing in common."
        )
    matches = _by_folder_name(gradebook, [name for name, each in students.items() if not each])
    if gradebook.platform == CANVAS:
        matches |= _in_canvas(gradebook, from_platform)
    elif gradebook.roster[0].id:
        matches |= _in_worksheet(gradebook, from_platform)
    else:
        matches |= _by_full_name(gradebook, from_platform)
    return _without_shared_rows(matches | {name: RosterMatch(rows) for name, rows in given.items()})


def _in_canvas(gradebook: Gradebook, students: Mapping[str, Student]) -> dict[str, RosterMatch]:
    if any(student.id.startswith(canvas.ANONYMOUS) for student in students.values()):
        raise CourseError(
            "These hand-ins are anonymous, and Canvas imports no grades until it has lifted that. "
            "Grade without --gradebook and enter the scores in SpeedGrader, or post the grades "
            "and grade a new download into a new folder."
        )
    ids = _index((row, [row.id]) for row in gradebook.roster)
    return {name: RosterMatch(ids.get(student.id, [])) for name, student in students.items()}


def _in_worksheet(gradebook: Gradebook, students: Mapping[str, Student]) -> dict[str, RosterMatch]:
    ids = _index((row, [row.id]) for row in gradebook.roster)
    groups = _index((row, map(spelled_as_a_file, row.groups)) for row in gradebook.roster)

    def is_a_group(student: Student) -> bool:
        name = spelled_as_a_file(student.name)
        own_names = (spelled_as_a_file(row.name) for row in ids.get(student.id, []))
        return name in groups and name not in own_names

    # A group's id may equal some participant's, so among groups no id is of any use.
    if any(map(is_a_group, students.values())):
        return {
            n: RosterMatch(groups.get(spelled_as_a_file(s.name), [])) for n, s in students.items()
        }
    return {name: RosterMatch(ids.get(student.id, [])) for name, student in students.items()}


def _by_full_name(gradebook: Gradebook, students: Mapping[str, Student]) -> dict[str, RosterMatch]:
    def words(name: str) -> str:  # a site may put the last name first
        return " ".join(sorted(spelled_as_a_file(name.replace(",", " ")).split()))

    names = _index((row, [words(row.name)]) for row in gradebook.roster)
    return {name: _only(names.get(words(student.name), [])) for name, student in students.items()}


def _by_folder_name(gradebook: Gradebook, names: Sequence[str]) -> dict[str, RosterMatch]:
    """GitHub Classroom begins each clone's name with the assignment's, as in `week-3-alee`."""
    aliases = by_alias(gradebook)
    shared = os.path.commonprefix(names) if len(names) > 1 else ""  # noqa: RUF071
    start = max(shared.rfind("-"), shared.rfind("_")) + 1
    return {
        name: _only(aliases.get(folded(name)) or aliases.get(folded(name[start:]), []))
        for name in names
    }


def _only(rows: Sequence[Row]) -> RosterMatch:
    if len(rows) > 1:
        return RosterMatch(
            (), f"It could be the work of {few_of([str(row) for row in rows])}.", rows
        )
    return RosterMatch(rows)


def _without_shared_rows(matches: dict[str, RosterMatch]) -> dict[str, RosterMatch]:
    claims: dict[Row, list[str]] = {}
    for name, match in matches.items():
        for row in match.rows:
            claims.setdefault(row, []).append(name)
    return matches | {
        name: RosterMatch((), f"{few_of(names)} all lead to the row of {row}.", matches[name].rows)
        for row, names in claims.items()
        if len(names) > 1
        for name in names
    }


def _index(spellings: Iterable[tuple[Row, Iterable[str]]]) -> Index:
    index: Index = {}
    for row, keys in spellings:
        for key in {*keys} - {""}:
            index.setdefault(key, []).append(row)
    return index
