"""The points that a pytest run ends with."""

import os
from pathlib import Path

import pytest

from utils.testing.scores import parse_cases, tally

pytest_plugins = ["pytester"]

COURSE = """
import os
import pytest
from utils.build.errors import BuildError
from utils.exercise import NOT_WRITTEN_YET

@pytest.mark.exercise("add", points=3)
@pytest.mark.parametrize("n", [1, 2, pytest.param(3, marks=pytest.mark.skip(reason="too big"))])
def test_small(n): pass

@pytest.mark.exercise("add", points=4)
@pytest.mark.parametrize("n", [1, 2, 3])
def test_tail(n): assert n != 2, "the tail is wrong"

@pytest.mark.exercise("add", points=1.5)
def test_on_a_gpu(): pytest.skip("needs a GPU")

@pytest.mark.exercise("softmax", points=10)
def test_rows(): NOT_WRITTEN_YET("softmax")

@pytest.mark.parametrize("rung", [
    pytest.param("a", marks=pytest.mark.exercise("rung_a", points=1)),
    pytest.param("b", marks=pytest.mark.exercise("rung_b", points=2)),
])
def test_rung(rung): assert rung == "a"

def test_ungraded(): pass
"""


@pytest.fixture
def run(pytester):
    def run(source, *options):
        pytester.makepyfile(test_course=source)
        return pytester.runpytest_inprocess("-p", "utils.testing.points", *options)

    return run


def points_of(result):
    start = next(n for n, line in enumerate(result.outlines) if "= points =" in line)
    return [" ".join(line.split()) for line in result.outlines[start + 1 : -1] if line]


EXPECTED = [
    "add 3 / 7 1.5 not graded (needs a GPU)",
    "softmax 0 / 10 not written yet: test_course.py:18",
    "rung_a 1 / 1",
    "rung_b 0 / 2",
    "total 4 / 20 1.5 not graded",
]


def test_a_run_ends_with_points_by_exercise(run):
    assert points_of(run(COURSE)) == EXPECTED


@pytest.mark.slow
def test_xdist_gives_the_same_points_and_survives_a_crash(run, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    crash = '@pytest.mark.exercise("crash", points=5)\ndef test_crash(): os._exit(9)'
    points = points_of(run(COURSE + crash, "-n", "2"))
    assert sorted(points) == sorted([*EXPECTED[:-1], "crash 0 / 5", "total 4 / 25 1.5 not graded"])


DECLARED = """
import pytest
@pytest.mark.exercise("add")
@pytest.mark.parametrize("n", [1, 2])
def test_small(n): pass

class TestTail:
    @pytest.mark.exercise("add")
    def test_tail(self): assert False

@pytest.mark.exercise("add", points=2)
def test_of_an_instructor(): pass
"""


def test_points_come_from_the_declaration_unless_the_marker_has_its_own(run, pytester):
    pytester.makefile(".toml", exercises="[add]\npoints.test_small = 3\npoints.test_tail = 4.5")
    assert points_of(run(DECLARED))[0] == "add 5 / 9.5"
    assert points_of(run(DECLARED, "test_course.py::test_small"))[0] == "add 3 / 3"


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("[add]\npoints.test_small = 3", "*test_tail: *`points.test_tail = 2`*"),
        ("[add]\npoints = 7", "*exercises.toml, ?add?: points must be*"),
        ("[add", "*exercises.toml is not TOML*line 1*"),
    ],
)
def test_a_declaration_that_gives_a_test_no_points_is_named(run, pytester, declaration, message):
    pytester.makefile(".toml", exercises=declaration)
    run(DECLARED).stderr.fnmatch_lines([message])


def test_running_only_the_easy_cases_earns_nothing(run):
    assert points_of(run(COURSE, "-k", "test_tail and 1"))[-1] == "total 0 / 0 4 not graded"


def test_one_exercise_can_be_chosen(run):
    assert points_of(run(COURSE, "--exercise=rung_a")) == ["rung_a 1 / 1", "total 1 / 1"]


def test_unwritten_exercises_can_be_skipped(run):
    run(COURSE, "--exercise=softmax", "--written-only").assert_outcomes(skipped=1)


def test_without_tracebacks_the_first_failure_is_explained(run):
    run(COURSE, "--tb=no", "-rN").stdout.fnmatch_lines(
        ["*add: test_tail*", "?2? the tail is wrong"]
    )


def test_a_python_error_and_a_bare_assert_name_their_lines(run):
    source = """
        import pytest
        def mine(): return 1 / 0
        @pytest.mark.exercise("raises", points=1)
        def test_raises(): mine()
        @pytest.mark.exercise("bare", points=1)
        def test_bare(): assert len("ab") == 3
    """
    result = run(source, "--tb=no", "-rN")
    raised = ["ZeroDivisionError: *", "  at test_course.py:2", "*def mine(): return 1 / 0"]
    result.stdout.fnmatch_lines(raised, consecutive=True)
    result.stdout.fnmatch_lines(["assert 2 == 3", "  at test_course.py:6"], consecutive=True)


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        ("def mine(:", ['*File "mine.py", line 1', "SyntaxError: *"]),
        ("x = y", ["NameError: *", "  at mine.py:1"]),
        ("import absent", ["ModuleNotFoundError: *", "  at mine.py:1"]),
    ],
)
def test_without_tracebacks_a_file_that_cannot_be_imported_is_explained(
    run, pytester, mistake, expected
):
    pytester.makepyfile(mine=mistake)
    pytester.syspathinsert()
    run("import mine", "--tb=no", "-rN").stdout.fnmatch_lines(expected)


def test_an_exercise_with_a_syntax_error_stays_in_the_total(run, pytester):
    pytester.makepyfile(
        mine="def mine(:", test_other=COURSE.split("def test_small")[0] + "def test_a(n): pass"
    )
    pytester.makefile(".toml", exercises="[count]\npoints.test_it = 4\n[more]\npoints.test_b = 1")
    pytester.syspathinsert()
    source = 'import mine, pytest\n@pytest.mark.exercise("count")\ndef test_it(): pass'
    result = run(source, "--tb=no", "--continue-on-collection-errors")
    result.stdout.fnmatch_lines(["count * 0 / 4", "add * 3 / 3", "total * 3 / 7"])


def test_the_cases_file_gives_the_same_points_even_if_cut_short(run, tmp_path):
    run(COURSE, f"--cases-file={tmp_path / 'cases'}")
    scores = tally(parse_cases((tmp_path / "cases").read_text() + '{"id": "cut sh'))
    assert [(score.earned, score.maximum) for score in scores] == [(3, 7), (0, 10), (1, 1), (0, 2)]


def test_twice_catches_what_is_right_only_once(run):
    source = """
        import pytest
        calls = []
        @pytest.mark.exercise("replay", points=1)
        def test_replay():
            calls.append(1)
            assert len(calls) == 1
    """
    run(source).assert_outcomes(passed=1)
    run(source, "--twice").assert_outcomes(failed=1)


def test_twice_gives_each_run_its_own_fixtures(run):
    source = """
        import pytest
        @pytest.fixture
        def calls(): return []
        @pytest.mark.exercise("honest", points=1)
        def test_honest(calls):
            calls.append(1)
            assert calls == [1]
    """
    run(source, "--twice").assert_outcomes(passed=1)


@pytest.mark.parametrize("error", ["BuildError('no ;')", "KernelFault('no end', 'endless')"])
def test_a_slow_failure_is_not_waited_for_in_each_case(run, error):
    source = f"""
        import pytest
        from utils.build.errors import BuildError
        from utils.emulator import KernelFault
        builds = []
        @pytest.mark.exercise("broken", points=1)
        @pytest.mark.parametrize("n", range(3))
        def test_broken(n):
            builds.append(n)
            raise {error}
        def test_builds(): assert builds == [0]
    """
    run(source).assert_outcomes(failed=3, passed=1)


@pytest.mark.parametrize("arguments", ['"add"', '"add", 2', "points=2", '"add", points=-1'])
def test_a_malformed_marker_is_named(run, arguments):
    result = run(f"import pytest\n@pytest.mark.exercise({arguments})\ndef test_it(): pass")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*test_course.py::test_it: write its marker as*"])


@pytest.mark.parametrize(("is_right", "points"), [(True, "add 3 / 7"), (False, "add 0 / 7")])
def test_full_size_alone_earns_nothing(run, is_right, points):
    tests = {"test_sum": (2, is_right), "test_tail": (4, False), "test_full_size": (1, True)}
    source = "".join(
        f'@pytest.mark.exercise("add", points={worth})\ndef {name}(): assert {passes}\n'
        for name, (worth, passes) in tests.items()
    )
    assert points_of(run(f"import pytest\n{source}"))[0] == points


BROKEN = """
import pytest

@pytest.mark.exercise("kernel", points=1)
def test_divides_by_a_count(): 1 / 0

@pytest.mark.exercise("kernel", points=2)
@pytest.mark.parametrize("n", [0, 1])
def test_also_finds_a_fault(n): assert 1 / n == 2

@pytest.mark.exercise("python", points=4)
def test_uses_an_answer_of_none(): None + 1
"""


def test_a_tests_own_error_costs_a_kernel_nothing(run, pytester):
    (pytester.mkdir("phase2") / "exercises.toml").write_text(
        '[kernel]\nfiles = ["kernel.cu"]\n[python]\nfiles = ["answer.py"]\n'
    )
    result = run(BROKEN)
    assert points_of(result) == ["kernel 1 / 3", "python 0 / 4", "total 1 / 7"]
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["The test itself broke*ZeroDivisionError*"])
