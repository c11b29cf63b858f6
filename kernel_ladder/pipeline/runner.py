"""One run of the course: build everything at once, then check and profile section by section."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from rich.console import Console

from kernel_ladder.pipeline import steps
from kernel_ladder.pipeline.scripts import Script
from kernel_ladder.pipeline.workers import Outcome, Task, run_tasks, usable_cores
from utils.build.cache import cache_dir
from utils.build.errors import ToolchainError
from utils.results import Failure, Results, save_results
from utils.results.tables import print_section

_BUILD = "build"
_LINES_OF_A_FAILURE = 20


class Run:
    """Saves `out/results.json` after every step, so that what was measured outlives a crash."""

    def __init__(self, root: Path, out: Path, timeout: float, console: Console) -> None:
        self._root, self._out, self._timeout, self._console = root, out, timeout, console

    def perform(self, scripts: Sequence[Script], emulator: bool) -> Results:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_dir() / "inductor"))
        start = self._task("start", partial(steps.start, emulator))
        (started,) = self._outcomes("Looking at this machine", [start], at_once=1)
        if started.error:
            raise ToolchainError(f"{started.error}\nTry `ladder doctor`.")
        results: Results = started.value
        results.seconds["start"] = round(started.seconds, 1)
        where = results.device if results.on_gpu else "emulator, which counts work and not time"
        self._console.print(f"Kernels run on the {where}.")
        self._prepare(results, scripts)
        self._profile(results, scripts)
        return results

    def draw(self, results: Results) -> None:
        """Saves each section's plots. They take seconds, so all cores share them."""
        cores = usable_cores()
        tasks = [
            self._task(f"plots {core + 1}", partial(steps.draw, share, results.ceilings, self._out))
            for core in range(cores)
            if (share := results.sections[core::cores])
        ]
        for outcome in self._outcomes("Drawing", tasks, at_once=cores):
            if outcome.error:
                self._fail(results, Failure(outcome.task.name, outcome.error), outcome.task.log)

    def _prepare(self, results: Results, scripts: Sequence[Script]) -> None:
        modules = [script.module for script in scripts]
        tasks = [self._task(_BUILD, partial(steps.build, modules, _device(results), self._root))]
        if results.on_gpu:
            tasks += [
                self._task(f"warm-up {script.section}", partial(steps.warm_up, script.module))
                for script in scripts
            ]
        for outcome in self._outcomes("Compiling", tasks, at_once=usable_cores()):
            results.seconds[outcome.task.name] = round(outcome.seconds, 1)
            if outcome.task.name != _BUILD:
                continue  # A warm-up only saves time. If it failed, its section compiles alone.
            if outcome.error:
                raise ToolchainError(f"{outcome.error}\nTry `ladder doctor`.")
            built, failures = outcome.value
            self._console.print(f"{built} kernel files are built ({outcome.seconds:.0f} s).")
            for failure in failures:
                self._fail(results, failure, outcome.task.log)
        # The peers were tuned on a crowded card. They keep their binaries, but choose again.
        for choice in Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]).glob("*/*.best_config"):
            choice.unlink(missing_ok=True)
        save_results(results, self._out / "results.json")

    def _profile(self, results: Results, scripts: Sequence[Script]) -> None:
        tasks = [
            self._task(
                script.section,
                partial(steps.profile, script.module, _device(results), self._out / script.section),
            )
            for script in scripts
        ]
        # A GPU is timed with nothing else running. The emulator's counts do not mind company.
        at_once = 1 if results.on_gpu else usable_cores()
        ended: dict[int, Outcome] = {}
        shown = 0
        for outcome in self._outcomes("Checking and profiling", tasks, at_once):
            results.seconds[outcome.task.name] = round(outcome.seconds, 1)
            ended[tasks.index(outcome.task)] = outcome
            if outcome.error:
                self._fail(results, Failure(outcome.task.name, outcome.error), outcome.task.log)
            results.sections = [each.value for _, each in sorted(ended.items()) if not each.error]
            save_results(results, self._out / "results.json")
            while shown in ended:  # in the course's order, whichever ends first
                if not ended[shown].error:
                    print_section(ended[shown].value, self._console)
                shown += 1

    def _task(self, name: str, work: Callable[[], object]) -> Task:
        return Task(name, work, self._out / "logs" / f"{name.replace(' ', '.')}.log")

    def _outcomes(self, doing: str, tasks: Sequence[Task], at_once: int) -> Iterator[Outcome]:
        with self._console.status(doing) as status:

            def show(running: list[str]) -> None:
                status.update(f"{doing}: {', '.join(running)}")

            with contextlib.closing(run_tasks(tasks, at_once, self._timeout, show)) as outcomes:
                yield from outcomes

    def _fail(self, results: Results, failure: Failure, log: Path) -> None:
        results.failures.append(failure)
        self._console.rule(f"{failure.name} failed", style="red", align="left")
        opening = failure.message.splitlines()[:_LINES_OF_A_FAILURE]
        self._console.print(*opening, f"The whole log: {log}", sep="\n", soft_wrap=True)


def _device(results: Results) -> str:
    return "cuda" if results.on_gpu else "cpu"
