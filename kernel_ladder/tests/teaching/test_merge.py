"""A student's file and the course's newer one, joined."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernel_ladder.errors import CourseError
from kernel_ladder.starter.merge import merge

BLANK = '  NOT_WRITTEN_YET("add");\n'
BASE = f"""\
// Adds.
#include <ladder/bind.cuh>

void kernel(int n) {{
  // BEGIN EXERCISE add: Add the elements,
  //   each onse.
{BLANK}  // END EXERCISE
}}

void launch(int n) {{
  // BEGIN EXERCISE add: Launch it.
{BLANK}  // END EXERCISE
}}
"""
ANSWER = "  //   my plan\n  first();\n\n  second();\n"


def answered(text):
    return text.replace(BLANK, ANSWER, 1)


def merged(mine, newer, base=BASE):
    result = merge(mine.encode(), base.encode(), newer.encode())
    return result.text.decode(), result.has_conflicts


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("onse", "once"),
        ("onse.\n", "onse.\n  //   Mind the tail.\n"),
        ("Add the elements,\n  //   each onse.", "Add them."),
        ("kernel(int n)", "kernel(long n)"),
        ("// Adds.\n", ""),
    ],
)
def test_a_mended_task_or_frame_goes_around_the_answer(old, new):
    newer = BASE.replace(old, new)
    assert merged(answered(BASE), newer) == (answered(newer), False)


def test_a_helper_outside_the_regions_stays():
    def with_helper(text):
        return answered(text).replace("void launch", "void helper() {}\n\nvoid launch")

    newer = BASE.replace("onse", "once")
    assert merged(with_helper(BASE), newer) == (with_helper(newer), False)


def test_an_answer_whose_marks_were_deleted_stays():
    mine = "".join(line for line in answered(BASE).splitlines(True) if "EXERCISE" not in line)
    assert merged(mine, BASE.replace("Adds", "Sums")) == (mine.replace("Adds", "Sums"), False)


@pytest.mark.parametrize(
    ("mine", "newer", "expected"),
    [
        ("a c", "A b c", "A c"),
        ("a x b c", "A b c", "A x b c"),
        ("a x b c", "a B c", "a x B c"),
        ("a B c", "a b C", "a B C"),
        ("a x b c", "a y b c", None),
        ("a x b c", "A B c", None),
        ("a c", "a B c", None),
    ],
)
def test_edits_of_neighbouring_lines_are_no_conflict(mine, newer, expected):
    text, has_conflicts = merged(*(f"{s} ".replace(" ", "\n") for s in (mine, newer, "a b c")))
    assert (None if has_conflicts else " ".join(text.split())) == expected


def test_a_conflict_outside_the_regions_shows_both_sides_and_leaves_the_answer_alone():
    text, has_conflicts = merged(
        answered(BASE).replace("Adds", "Mine"), BASE.replace("Adds", "Sums")
    )
    assert has_conflicts
    assert text.startswith("<<<<<<< yours\n// Mine.\n")
    assert text.endswith(
        answered(BASE).replace("// Adds.", "=======\n// Sums.\n>>>>>>> the update")
    )


def test_a_region_that_the_update_fills_in_or_indents_conflicts_with_the_answer():
    region = BASE[BASE.index("  // BEGIN") : BASE.index("}")]
    indented = "".join(f"  {line}" for line in region.splitlines(True))
    for replacement in ("  given();\n", indented):
        text, has_conflicts = merged(answered(BASE), BASE.replace(region, replacement))
        assert has_conflicts and ANSWER in text


def test_without_a_base_only_what_differs_outside_the_answers_conflicts():
    assert merged(answered(BASE), BASE, base="") == (answered(BASE), False)
    text, has_conflicts = merged(answered(BASE), BASE.replace("Adds", "Sums"), base="")
    assert has_conflicts and text.count("<<<<<<<") == text.count(ANSWER) == 1


def edited(edits, tag):
    lines = BASE.splitlines(True)
    for number, (place, dropped, start) in enumerate(edits):
        lines[place : place + dropped] = [f"{start}{tag} {number}\n"]
    return "".join(lines)


EDITS = st.lists(
    st.tuples(st.integers(0, 15), st.integers(0, 3), st.sampled_from(["", "  //   "])), max_size=4
)


@given(EDITS, EDITS)
@settings(max_examples=200, deadline=None, database=None)
def test_no_line_that_the_student_wrote_is_ever_lost(my_edits, their_edits):
    mine = edited(my_edits, "mine")
    text, _ = merged(mine, edited(their_edits, "theirs"))
    assert {line for line in mine.splitlines() if "mine" in line} <= {*text.splitlines()}
    assert "\x01" not in text


def test_a_missing_git_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CourseError, match="needs the program git"):
        merged(answered(BASE), BASE)
