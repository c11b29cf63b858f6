"""Runs each task in a process of its own, so that a crash or a lost CUDA context ends only it."""

import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NoReturn

_SECONDS_TO_TIDY_UP = 5


@dataclass(frozen=True)
class Task:
    name: str
    work: Callable[[], Any]  # it and its result must pickle
    log: Path  # takes all that the process prints


@dataclass(frozen=True)
class Outcome:
    task: Task
    seconds: float
    value: Any = None
    error: str | None = None


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_tasks(
    tasks: Sequence[Task],
    at_once: int,
    timeout: float,
    on_change: Callable[[list[str]], object] = lambda running: None,
) -> Generator[Outcome, None, None]:
    """Starts `tasks` in order, and yields each one's outcome when it ends.

    `on_change` hears the names of those that are running. Closing the iterator stops them.
    """
    waiting = list(tasks)
    running: list[_Worker] = []
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                running.append(_Worker(waiting.pop(0)))
            on_change([worker.task.name for worker in running])
            oldest = running[0]
            ready = wait([worker.pipe for worker in running], max(timeout - oldest.age, 0))
            worker = next((worker for worker in running if worker.pipe in ready), oldest)
            outcome = worker.collect() if ready else worker.give_up()
            running.remove(worker)
            yield outcome
    finally:
        for worker in running:
            worker.stop()


class _Worker:
    def __init__(self, task: Task) -> None:
        context = _context()
        self.task = task
        self.pipe, child_end = context.Pipe(duplex=False)
        self._process = context.Process(target=_serve, args=(task, child_end))
        self._started = time.monotonic()
        self._process.start()
        child_end.close()

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

    def collect(self) -> Outcome:
        try:
            value, error = self.pipe.recv()
        except EOFError:
            self._process.join()
            code = self._process.exitcode
            cause = signal.Signals(-code).name if code < 0 else f"exit code {code}"
            value, error = None, f"The process died with {cause}."
        # It must have left the card before the next task is timed.
        self._process.join(_SECONDS_TO_TIDY_UP)
        self.stop()
        return Outcome(self.task, self.age, value, error)

    def give_up(self) -> Outcome:
        error = f"Stopped after {self.age:.0f} s. A kernel may never end; if not, raise --timeout."
        self.stop()
        return Outcome(self.task, self.age, error=error)

    def stop(self) -> None:
        self._process.terminate()
        self._process.join(_SECONDS_TO_TIDY_UP)
        self._process.kill()
        self._process.join()
        self.pipe.close()


def _context() -> Any:
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    # Importing torch takes seconds, so one server does it and forks. It never touches the GPU.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["kernel_ladder.pipeline.preload"])
    return context


def _serve(task: Task, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, _unwind)
    signal.signal(signal.SIGTERM, _unwind)
    task.log.parent.mkdir(parents=True, exist_ok=True)
    with task.log.open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    try:
        pipe.send((task.work(), None))
    except Exception as error:
        traceback.print_exc()
        pipe.send((None, f"{type(error).__name__}: {error}"))


def _unwind(number: int, frame: object) -> NoReturn:
    """Leaves through every `finally`, which a second signal must not cut short."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise SystemExit(128 + number)
