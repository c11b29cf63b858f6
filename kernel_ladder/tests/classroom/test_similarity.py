"""Copies in disguise stand out, and what people write alike by themselves does not."""

import random
import re

import pytest

from kernel_ladder.grading.classroom.similarity import find_matches, own_code
from kernel_ladder.tests.classroom.solutions import (
    INDEPENDENT,
    file_of,
    published,
    renamed,
    untouched,
    written,
)

pytest.importorskip("copydetect")


def matches_in(exercise, texts):
    """The strongest first."""
    file = file_of(exercise)
    submitted = {name: {file: text} for name, text in texts.items()}
    found = find_matches(
        exercise, submitted, {file: untouched(exercise)}, {file: published(exercise)}
    )
    return sorted(found, key=lambda match: -match.weight)


def pairs_in(exercise, texts):
    return [{*m.left.names, *(m.right.names or ["published"])} for m in matches_in(exercise, texts)]


def honest(exercise):
    return {f"s{n}": written(exercise, code) for n, code in enumerate(INDEPENDENT[exercise])}


@pytest.mark.parametrize("exercise", INDEPENDENT)
def test_independent_solutions_are_not_flagged(exercise):
    assert pairs_in(exercise, honest(exercise) | {"untouched": untouched(exercise)}) == []


@pytest.mark.parametrize("exercise", ["naive_values", "naive_softmax", "tiled_values"])
def test_renamed_copies_of_a_classmate_and_of_the_published_solution(exercise):
    texts = honest(exercise)
    texts |= {"copy": renamed(texts["s1"]), "lookup": renamed(published(exercise))}
    assert sorted(pairs_in(exercise, texts), key=min) == [{"s1", "copy"}, {"lookup", "published"}]


def test_the_shortest_published_solution_is_noticed_word_for_word():
    pasted = published("vector_add").replace("SOLUTION", "EXERCISE")
    texts = honest("vector_add") | {"file": published("vector_add"), "pasted": pasted}
    (match,) = matches_in("vector_add", texts)
    assert (match.left.names, match.right.names) == (["file", "pasted"], [])


def test_only_the_regions_count_but_deleting_their_marks_hides_nothing():
    texts = honest("tiled_values")
    padded = texts["s0"] + texts["s1"].replace("EXERCISE", "")
    assert pairs_in("tiled_values", texts | {"s0": padded}) == []
    bare = re.sub(r".*// (BEGIN|END|  ).*\n", "", renamed(texts["s2"]))
    assert pairs_in("tiled_values", texts | {"bare": bare}) == [{"s2", "bare"}]


def test_the_shared_lines_are_marked():
    texts = honest("tiled_values")
    added = "  while (x ^ 7) x >>= 3;\n  __syncwarp(~0u);\n"
    edited = renamed(texts["s1"]).replace("#pragma unroll\n", f"{added}#pragma unroll\n")
    (match,) = matches_in("tiled_values", texts | {"copy": edited})
    own = [line.strip() for line, is_shared in match.right.lines if not is_shared]
    assert own == [line.strip() for line in added.splitlines()]


def test_python_regions():
    text = "def f():\n    # BEGIN EXERCISE f: Do\n    #   it.\n    return 1\n    # END EXERCISE\n"
    assert own_code("f", text, text.replace("return 1", "NOT_WRITTEN_YET()")) == "    return 1\n"


def test_planted_copies_rank_on_top_of_a_large_class():
    """Each solution is a third lines that the whole class draws from, and the rest its own."""
    draw = random.Random(1)
    common = [line for code in INDEPENDENT["tiled_values"] for line in code.splitlines()]
    common = [line for line in common if line.endswith(";")]

    def own_line(number):
        terms = (
            draw.choice(["x", "y[x]", "v(x, y)", "(x)", str(draw.randrange(99))]) for _ in range(5)
        )
        return f"  int t{number} = " + "".join(f"{t} {draw.choice('+-*/%')} " for t in terms) + "1;"

    def solution():
        lines = [*draw.sample(common, 8), *map(own_line, range(16))]
        return written("tiled_values", "\n".join(lines) + "\n----\n")

    texts = {f"s{number}": solution() for number in range(300)}
    texts["renamed"] = renamed(texts["s7"])
    texts["edited"] = re.sub(r"  int t(3|11)_.*\n", "", renamed(texts["s99"]))
    texts |= {f"ring{number}": renamed(texts["s200"], f"_{number}") for number in range(20)}
    ring = {"s200", *(name for name in texts if name.startswith("ring"))}
    found = sorted(pairs_in("tiled_values", texts), key=min)
    assert found == [{"edited", "s99"}, {"renamed", "s7"}, ring]
