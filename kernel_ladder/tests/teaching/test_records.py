"""What the grader keeps between runs, which a later release must still be able to open."""

import dataclasses
import json

import pytest

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.records import read_records
from utils.testing.scores import parse_cases

CASE = {
    "id": "p/test_p.py::test_add",
    "exercise": "add",
    "points": 5,
    "cases_in_test": 1,
    "outcome": "passed",
    "message": "",
}
RESULT = {
    "cases": json.dumps(CASE) + "\n",
    "trouble": "",
    "passed": True,
    "findings": {"ratio": 1.5},
    "seconds": 2.5,
    "megabytes": 300,
}
FORMAT_1 = {
    "format": 1,
    "submission": "ann",
    "source": "/handed_in/ann.zip",
    "exercises": ["add"],
    "course": "c0",
    "inputs": "1a",
    "seed": 7,
    "device": "emulator",
    "isolated": True,
    "notes": [],
    "results": {"add": RESULT},
    "release": "0.1.0",
}
FORMAT_2 = FORMAT_1 | {
    "format": 2,
    "student": {
        "platform": "Canvas",
        "id": "52",
        "name": "leeann",
        "late": True,
        "feedback_entry": "leeann_LATE_52_907_add.cu",
    },
    "files": {"p/add.cu": "mine"},
    "doubts": [],
    "nickname": "jade otter 512",
    "is_migrated": False,
}


def read(out, text):
    (out / "ann").mkdir()
    (out / "ann/record.json").write_text(text)
    return read_records(out)


def test_format_2_is_read_and_written_field_for_field(tmp_path):
    record = read(tmp_path, json.dumps(FORMAT_2))["ann"]
    assert dataclasses.asdict(parse_cases(record.results["add"].cases)[0]) == CASE
    assert record.student.label == "leeann_52"
    record.save(tmp_path / "again")
    assert json.loads((tmp_path / "again/ann/record.json").read_text()) == FORMAT_2


def test_format_1_keeps_every_field_and_is_known_for_another_releases(tmp_path):
    record = read(tmp_path, json.dumps(FORMAT_1))["ann"]
    record.save(tmp_path / "again")
    migrated = json.loads((tmp_path / "again/ann/record.json").read_text())
    assert {name: migrated[name] for name in FORMAT_1} == FORMAT_1 | {"format": 2}
    assert read_records(tmp_path / "again") == {"ann": record}
    assert record.is_of_another_release


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(FORMAT_1 | {"format": 3}), "has format 3"),
        *((text, "is damaged") for text in ("", "[]", "7", "{}", '{"format": 1, "results": 0}')),
    ],
)
def test_a_record_that_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(CourseError, match=f"ann/record.json {message}"):
        read(tmp_path, text)
