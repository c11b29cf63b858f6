"""Finds solutions that are alike once names, comments and layout are set aside.

copydetect reduces each solution to its tokens and compares runs of them. This module chooses what
it compares, and which likeness is more than an exercise forces on everyone.
"""

import copy
import dataclasses
import difflib
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from copydetect import CodeFingerprint

# Lengths are in copydetect's characters, of which a name is one. A line of CUDA has about 20.
RUN = 20  # the shortest run that counts as shared
MIN_LENGTH = 180  # two people can write so much alike by chance
MIN_UNUSUAL = 80  # shared in runs that few others have
LENGTH_BEYOND_CHANCE = 300  # equal solutions this long count, however many there are
MOST_WITH_AN_UNUSUAL_RUN = 10  # different solutions; this also keeps the work linear
MAX_COMPARED_CHARACTERS = 50_000

_REGION = re.compile(
    r"(?://|#) BEGIN (?:EXERCISE|SOLUTION) (\w+):.*\n"
    r"(?:[ \t]*(?://|#)  .*\n)*"  # the rest of the task
    r"((?:.*\n)*?)[ \t]*(?://|#) END (?:EXERCISE|SOLUTION)"
)


@dataclass(frozen=True)
class Side:
    names: Sequence[str]  # none for the published solution
    lines: Sequence[tuple[str, bool]]  # each with whether the other side has it too


@dataclass(frozen=True)
class Match:
    exercise: str
    left: Side
    right: Side
    share: float  # of the shorter solution
    weight: float  # the share that is evidence, by which matches are ranked
    remark: str = ""


@dataclass
class _Solution:
    """All who wrote the same tokens."""

    fingerprint: "CodeFingerprint"
    texts: dict[str, str]  # by submission

    @property
    def length(self) -> int:
        return len(self.fingerprint.filtered_code)


def own_code(exercise: str, text: str, untouched: str) -> str:
    """What stands in the exercise's regions or, without their marks, what the starter lacks."""
    text = text[:MAX_COMPARED_CHARACTERS]
    regions = [code for name, code in _REGION.findall(text) if name == exercise]
    if len(regions) >= sum(name == exercise for name, _ in _REGION.findall(untouched)):
        lines = "".join(regions).splitlines()
    else:
        given, written = untouched.splitlines(), text.splitlines()
        before, after = ([line.strip() for line in lines] for lines in (given, written))
        edits = difflib.SequenceMatcher(None, before, after).get_opcodes()
        lines = [line for kind, _, _, a, b in edits if kind != "equal" for line in written[a:b]]
    return "".join(f"{line}\n" for line in lines if line.strip() and "NOT_WRITTEN_YET" not in line)


def find_matches(
    exercise: str,
    submitted: Mapping[str, Mapping[str, str]],
    untouched: Mapping[str, str],
    published: Mapping[str, str],
) -> list[Match]:
    """`submitted` has each submission's files. The other two have all of this exercise's files."""
    language = "python" if next(iter(untouched)).endswith(".py") else "cpp"

    def code_in(files: Mapping[str, str]) -> str:
        return "".join(own_code(exercise, files[f], untouched[f]) for f in untouched if f in files)

    key = _Solution(_fingerprint(code_in(published), language), {})
    solutions: dict[str, _Solution] = {}
    verbatim = _Solution(key.fingerprint, {})
    for name, files in submitted.items():
        if not (code := code_in(files)):
            continue
        if _is_verbatim(code, key.fingerprint.raw_code, files, published):
            verbatim.texts[name] = code
        else:
            tokens = _fingerprint(code, language)
            solutions.setdefault(tokens.filtered_code, _Solution(tokens, {})).texts[name] = code

    matches = []
    if verbatim.texts:
        match = _match(exercise, verbatim, key)
        matches.append(dataclasses.replace(match, share=1, weight=1, remark="word for word"))
    long_enough = [each for each in solutions.values() if each.length >= MIN_LENGTH]
    matches += _among(exercise, long_enough, key)
    return matches


def _fingerprint(code: str, language: str) -> "CodeFingerprint":
    from copydetect import CodeFingerprint

    # A window of 1 keeps every run. The file's name is free, and remembers the language.
    return CodeFingerprint(language, RUN, win_size=1, language=language, fp=io.StringIO(code))


def _is_verbatim(
    code: str, key: str, files: Mapping[str, str], published: Mapping[str, str]
) -> bool:
    """However short: with its comments, or with marks that only the published files have."""
    has_marks = any("BEGIN SOLUTION" in files.get(file, "") for file in published)
    has_comments = re.search(r"(//|#) \w+ \w+ \w+", key)
    return code.split() == key.split() and bool(has_marks or has_comments)


def _among(exercise: str, solutions: list[_Solution], key: _Solution) -> Iterator[Match]:
    holders: dict[int, list[int]] = {}
    for number, solution in enumerate(solutions):
        for run in solution.fingerprint.hashes:
            holders.setdefault(run, []).append(number)
    most = min(MOST_WITH_AN_UNUSUAL_RUN, max(4, len(solutions) // 3))
    unusual = {run for run, numbers in holders.items() if len(numbers) <= most}

    like_the_key = set()
    for number, solution in enumerate(solutions):
        shared = _shared(solution, key)
        # To share so much with the one published solution is unusual, if it is long.
        evidence = shared if shared >= LENGTH_BEYOND_CHANCE else _shared(solution, key, unusual)
        if _stands_out(solution, key, shared, evidence):
            like_the_key.add(number)
            yield _match(exercise, solution, key, evidence)
        elif len(solution.texts) > 1:
            is_long = solution.length >= LENGTH_BEYOND_CHANCE
            evidence = solution.length if is_long else _shared(solution, solution, unusual)
            if evidence >= MIN_UNUSUAL:
                yield _match(exercise, *_halves(solution), evidence)

    pairs = Counter(pair for run in unusual for pair in itertools.combinations(holders[run], 2))
    for (one, other), runs in sorted(pairs.items()):
        if runs * RUN >= MIN_UNUSUAL and not {one, other} <= like_the_key:
            left, right = solutions[one], solutions[other]
            evidence = _shared(left, right, unusual)
            if evidence >= MIN_UNUSUAL and _stands_out(left, right, _shared(left, right), evidence):
                yield _match(exercise, left, right, evidence)


def _stands_out(left: _Solution, right: _Solution, shared: int, evidence: int) -> bool:
    """They must share what chance could explain, and half of the shorter one's rest."""
    enough = MIN_LENGTH + max(0, min(left.length, right.length) - MIN_LENGTH) / 2
    return shared >= enough and evidence >= MIN_UNUSUAL


def _shared(left: _Solution, right: _Solution, only: set[int] | None = None) -> int:
    """How much of the shorter one the other has too, counting `only` these runs."""
    from copydetect import compare_files

    shorter, longer = sorted((left, right), key=lambda solution: solution.length)
    fingerprint = copy.copy(shorter.fingerprint)
    if only is not None:
        fingerprint.hashes = fingerprint.hashes & only
    return min(int(compare_files(fingerprint, longer.fingerprint)[0]), shorter.length)


def _halves(solution: _Solution) -> tuple[_Solution, _Solution]:
    """The first of those with the same tokens, and the rest."""
    first, *rest = solution.texts.items()
    source = solution.fingerprint
    tokens = _fingerprint(rest[0][1], language=source.filename)
    return _Solution(source, dict([first])), _Solution(tokens, dict(rest))


def _match(exercise: str, left: _Solution, right: _Solution, evidence: int = 0) -> Match:
    from copydetect import compare_files

    slices = compare_files(left.fingerprint, right.fingerprint)[2]
    sides = [
        Side(list(solution.texts), list(_marked(solution.fingerprint.raw_code, spans.T.tolist())))
        for solution, spans in zip((left, right), slices, strict=True)
    ]
    length = max(1, min(left.length, right.length))
    return Match(exercise, sides[0], sides[1], _shared(left, right) / length, evidence / length)


def _marked(code: str, spans: list[list[int]]) -> Iterator[tuple[str, bool]]:
    """A line is marked if its middle lies in a shared run."""
    end = 0
    for line in code.splitlines(keepends=True):
        end += len(line)
        middle = end - len(line.lstrip()) // 2 - 1
        yield line.rstrip(), any(start <= middle < stop for start, stop in spans)
