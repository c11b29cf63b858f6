"""Models exercises beside their par, in a process of its own.

`python -m kernel_ladder.pars [EXERCISE ...]` stores each solution's modelled time as its par.
"""

import argparse
import contextlib
import gc
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kernel_ladder.errors import CourseError
from kernel_ladder.roots import course_root, use_course

if TYPE_CHECKING:
    from kernel_ladder.starter.declarations import Exercise

# The tests come first. Any nicer, and a busy machine would starve the model.
NICENESS = 7


class Verdicts:
    """Worked out beside the tests, so that they are ready soon after those have passed."""

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self._names = names
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, "--verdicts", *names],
            cwd=root,
            env=os.environ | {"OMP_NUM_THREADS": "1"},  # the tests need the other cores
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def of(self, passed: Collection[str]) -> Iterator[str]:
        waiting = {name for name in self._names if name in passed}
        assert self._process.stdout
        while waiting and (line := self._process.stdout.readline()):
            name, verdict = json.loads(line)
            if name in waiting and verdict:
                yield verdict
            waiting.discard(name)
        for name in waiting:
            yield f"{name}: no modelled time. For the reason, run: ladder explain {name}"

    def close(self) -> None:
        self._process.kill()  # it may not have made its group yet
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()


def _print_verdicts(root: Path, exercises: Sequence["Exercise"]) -> None:
    from utils.build.errors import NotWrittenYet
    from utils.cards import CARDS
    from utils.cost.benchmark import OBSTACLES, ModelledBenchmark
    from utils.cost.par import PAR_CARD
    from utils.cost.sampled import start_nvcc

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # for what the kernels print
    for exercise in exercises:
        assert exercise.par
        for source in exercise.sources(root):
            start_nvcc(source, CARDS[PAR_CARD])
        try:
            verdict = ModelledBenchmark.of(exercise.par).verdict(exercise.name)
        except NotWrittenYet:
            verdict = ""
        except OBSTACLES as error:
            verdict = f"{exercise.name}: no modelled time. {error}"
        print(json.dumps([exercise.name, verdict]), file=answers, flush=True)


def _store_pars(root: Path, exercises: Sequence["Exercise"]) -> None:
    from utils.cost.benchmark import ModelledBenchmark
    from utils.files import write_atomically
    from utils.testing.declarations import declarations_above

    for exercise in exercises:
        assert exercise.par
        microseconds = f"{float(f'{ModelledBenchmark.of(exercise.par).seconds * 1e6:.3g}'):.10g}"
        file = declarations_above(root / exercise.files[0])
        assert file
        place = rf"(\[{exercise.name}\.par\].*?^microseconds\s*=\s*)[\d._]+"
        text, found = re.subn(
            place, rf"\g<1>{microseconds}", file.read_text("utf-8"), count=1, flags=re.S | re.M
        )
        if not found:
            raise CourseError(f"{file}: put `microseconds = 1` under [{exercise.name}.par].")
        write_atomically(file, text)
        print(f"{exercise.name}: {microseconds} µs, was {exercise.par.microseconds:g}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Stores each solution's modelled time as its par.")
    parser.add_argument("names", nargs="*", metavar="EXERCISE", help="or a phase; by default all")
    parser.add_argument("--verdicts", action="store_true", help=argparse.SUPPRESS)
    options, root = parser.parse_args(), course_root()
    use_course(root)
    from kernel_ladder.starter.exercises import exercises_of, is_starter, select

    exercises = exercises_of(root)
    chosen = select(exercises, options.names) if options.names else exercises
    chosen = [exercise for exercise in chosen if exercise.par]
    if options.verdicts:
        os.setpgrp()  # so that its compilers can be stopped with it
        os.nice(NICENESS)
        gc.disable()
        return _print_verdicts(root, chosen)
    if is_starter(root):
        raise CourseError("Par is the solution's time, and a starter has no solutions.")
    _store_pars(root, chosen)


if __name__ == "__main__":
    try:
        main()
    except CourseError as error:
        sys.exit(str(error))
