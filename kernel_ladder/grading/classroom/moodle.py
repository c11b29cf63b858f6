"""Moodle's formats. Its source has them under mod/assign: classes/downloader.php,
gradingtable.php, feedback/offline and feedback/file.

A download has a folder `NAME_ID_assignsubmission_file` for each student, or else begins each
file's name so. ID is not the user's: it is the participant's in this one assignment, which only the
grading worksheet lists, or else the group's. The course's own export has names but neither id.
"""

import itertools
import re
import unicodedata
from pathlib import PurePosixPath

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.classroom.gradebook import Gradebook, Row, Table, number_in
from kernel_ladder.grading.classroom.students import MOODLE, Student, Upload

_PREFIX = re.compile(r"(.*?)(?:_([0-9]+))?_assignsubmission_[a-z0-9]+(?:_(.*))?", re.DOTALL)
_PARTICIPANT = re.compile(r"([^\d,;\t]+)([0-9]+)")  # "Participant 52", in any language
_ITEM = re.compile(r"(?:[^:]+: )?(.*) \(Real\)", re.DOTALL)
_DAYS_IN = {"year": 365, "day": 1, "hour": 1 / 24, "min": 1 / 1440, "sec": 1 / 86400}


def parse_name(path: PurePosixPath) -> list[Upload]:
    top, *inside = path.parts
    if not (found := _PREFIX.fullmatch(top)):
        return []
    name, number, file = found.groups("")
    # Moodle finds the id after the first underscore, and skips what looks like a hidden file.
    prefix = f"{name.replace('_', ' ').lstrip('.~')}_{number}"
    entry = f"{prefix}_assignsubmission_file_feedback.txt" if number else ""
    student = Student(MOODLE, number, name, feedback_entry=entry)
    return [Upload(student, PurePosixPath(file, *inside))]


def spelled_as_a_file(name: str) -> str:
    """What is left of a name in a download, which drops some signs and spaces out underscores."""
    name = re.sub(r"""amp;|[&<>"`|'\u2019:\\/]""", "", unicodedata.normalize("NFC", name))
    return " ".join(name.replace("_", " ").casefold().split())


def is_worksheet(cells: list[str], following: list[str]) -> bool:
    is_above_a_participant = len(following) > 5 and _PARTICIPANT.fullmatch(following[0])
    is_full = len(cells) > 5 and all(cells[:6]) and not _PARTICIPANT.fullmatch(cells[0])
    return bool(is_full and (cells[0].lower() == "identifier" or is_above_a_participant))


def is_export(cells: list[str], _following: list[str]) -> bool:
    return ",".join(cells[:2]).lower() in ("first name,last name", "first name,surname")


def worksheet_of(table: Table, title: str | None) -> Gradebook:
    header, body = [cell.lower() for cell in table.header], table.body
    if "scale" in header:
        raise CourseError(f"{table.path} grades on a scale. Set the assignment's type to Point.")
    column = _grade_column(table, title)
    roster = []
    for line, cells in body.items():
        if not (participant := _PARTICIPANT.fullmatch(cells[0])):
            raise CourseError(
                f"{table.path}, line {line}: {cells[0]!r} is no identifier like 'Participant 5'."
            )
        named = dict(zip(header, cells, strict=True))
        status = named.get("status") if header[0] == "identifier" else None
        if status is None:  # in another language: the group stands before the grade, or the marker
            name, groups = cells[1], cells[max(2, column - 2) : column]
        else:
            name, groups = named.get("full name", cells[0]), [named.get("group", "")]
        row = Row(
            line,
            participant[2],
            name,
            aliases=tuple(filter(None, cells[2 : header.index("status") if status else column])),
            groups=tuple(filter(None, groups)),
            days_late=None if status is None else _days_late(status),
            is_draft="Draft" in (status or ""),
            stays="locked in Moodle" if named.get("grade can be changed") == "No" else "",
        )
        roster.append(row)
    maxima = {table.number(line, column + 1) for line in body}
    if len(maxima) > 1:
        raise CourseError(f"{table.path}: the maximum is not the same in every row.")
    # Commas and a decimal point are what Moodle reads by default, in every language.
    return Gradebook(MOODLE, table, column, roster, next(iter(maxima), None))


def export_of(table: Table, title: str | None) -> Gradebook:
    """The course's export, whose first two columns are a student's names."""
    items = {
        column: (header, header.removesuffix(" (Real)"), found[1])
        for column, header in enumerate(table.header)
        if (found := _ITEM.fullmatch(header)) and not found[1].endswith(" total")
    }
    if title is not None:
        others = {column: (header,) for column, header in enumerate(table.header) if column > 1}
        column = table.column_named(title, items or others)
    elif len(items) == 1:
        column = next(iter(items))
    else:
        choices = list(items or range(2, len(table.header)))
        raise table.which_column("does not tell which column is meant", choices)
    roster = [
        Row(line, "", " ".join(cells[:2]), tuple(filter(None, cells[2 : min([column, *items])])))
        for line, cells in table.body.items()
    ]
    return Gradebook(MOODLE, table, column, roster, maximum=None)


def _grade_column(table: Table, title: str | None) -> int:
    """In any language, it holds numbers or nothing, and the same maximum follows it in each row."""
    header = table.header
    for column, pair in enumerate(itertools.pairwise(map(str.lower, header))):
        if pair == ("grade", "maximum grade"):
            return column
    columns = list(zip(*table.body.values(), strict=True))
    likely = [
        column
        for column in range(2, len(columns) - 1)
        if all(not cell or number_in(cell) is not None for cell in columns[column])
        and len(maxima := {number_in(cell) for cell in columns[column + 1]}) == 1
        and None not in maxima
    ]
    if not likely:
        raise CourseError(
            f"{table.path} has no column of grades with their maximum beside it. "
            "Download the grading worksheet again."
        )
    if len(likely) == 1:
        return likely[0]
    if title is None:
        raise table.which_column("does not tell which column is the grade", likely)
    return table.column_named(title, {column: (header[column],) for column in likely})


def _days_late(status: str) -> float:
    """From "Submitted for grading - 1 day 2 hours late", which allows for Moodle's extensions."""
    amounts = re.findall(rf"(\d+) ({'|'.join(_DAYS_IN)})s?(?=(?: \d+ \w+)? late)", status)
    return sum(int(amount) * _DAYS_IN[unit] for amount, unit in amounts)
