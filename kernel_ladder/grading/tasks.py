"""What the grader asks of a worker, and what comes back. Both travel as JSON."""

from dataclasses import dataclass, field
from typing import Any

# The folder of a laid-out starter whose files each worker's build cache begins with.
PREBUILT = ".prebuilt"


@dataclass(frozen=True)
class Limits:
    """For one task: its process, the compiler, and whatever else it starts."""

    seconds: float = 120
    megabytes: int = 4096
    total_seconds: float | None = None  # for all of one worker's tasks


@dataclass(frozen=True)
class Task:
    """Some tests to run in a copy of the starter, with `files` laid over it."""

    name: str
    files: dict[str, str]
    pytest_arguments: list[str]
    speed_test: dict[str, Any] | None = None  # to run if every other test passes
    describes_machine: bool = False


@dataclass(frozen=True)
class Result:
    cases: str = ""  # as `pytest --cases-file` writes them
    trouble: str = ""  # why the tests did not run to their end, if they did not
    passed: bool = False
    findings: dict[str, Any] = field(default_factory=dict)  # the speed, or about the machine
    seconds: float = 0
    megabytes: int = 0  # the most that a poll saw
