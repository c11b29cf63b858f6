"""Starts a worker: under bubblewrap where that works, else as a plain process.

bubblewrap shows it the system's programs, this Python and the starter, all read-only, and a small
/tmp of its own. It has no network, and none of the grader's environment beyond the names below.
"""

import dataclasses
import functools
import json
import os
import shutil
import site
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernel_ladder.errors import CourseError
from kernel_ladder.grading.tasks import Limits, Result, Task

SCRATCH_BYTES = 2**30

_STARTER_INSIDE = "/course"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys")
_SYSTEM_SETTINGS = ("alternatives", "ld.so.cache", "passwd", "group")
_TOOLCHAIN_VARIABLES = ("CXX", "NVCC_CCBIN", "CUDA_HOME")
_KEPT_VARIABLES = (
    *_TOOLCHAIN_VARIABLES,
    *("PATH", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "NVCC_APPEND_FLAGS"),
    *("LADDER_CARD", "LADDER_EMULATOR_SECONDS"),
)

# Set by whoever catches Ctrl-C, since only the main thread hears it.
interrupted = threading.Event()


@dataclass(frozen=True)
class Sandbox:
    starter: Path
    limits: Limits
    hidden: tuple[Path, ...] = ()  # solutions, submissions and grades, should they lie under /usr
    isolated: bool = True
    uses_gpu: bool = True  # if there is one

    def run(self, tasks: Sequence[Task], seed: int, lanes: int = 1) -> dict[str, Result]:
        """Raises `CourseError` if the worker itself fails, which earns nobody a zero."""
        plan = {
            "tasks": [dataclasses.asdict(task) for task in tasks],
            "limits": dataclasses.asdict(self.limits),
            "seed": seed,
            "lanes": lanes,
        }
        # Python keeps the ".." that it was started through, and the sandbox lacks that folder.
        command = [os.path.abspath(sys.executable), "-m", "kernel_ladder.grading.worker"]
        with tempfile.TemporaryDirectory(prefix="ladder-", ignore_cleanup_errors=True) as scratch:
            if self.isolated:
                command = [*self._bubblewrap(), *command]
            environment = _environment("/tmp" if self.isolated else scratch)
            environment |= {} if self.uses_gpu else {"CUDA_VISIBLE_DEVICES": ""}
            output = _communicate(command, json.dumps(plan), self.starter, environment)
        return {name: Result(**fields) for name, fields in json.loads(output).items()}

    def _bubblewrap(self) -> list[str]:
        command = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
        command += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        command += [*_size_option(), "--tmpfs", "/tmp"]
        for device in (*Path("/dev").glob("nvidia*"), *Path("/dev").glob("dxg")):  # dxg is WSL's
            command += ["--dev-bind", str(device), str(device)]
        shown = _needed_folders()
        for folder in shown:
            command += ["--ro-bind-try", str(folder), str(folder)]
        for secret in (path.resolve() for path in self.hidden if path.exists()):
            if not any(secret.is_relative_to(folder) for folder in shown):
                continue
            cover = ["--tmpfs"] if secret.is_dir() else ["--ro-bind", os.devnull]
            command += [*cover, str(secret)]
            for folder in shown:  # a checkout usually holds its own .venv
                if folder != secret and folder.is_relative_to(secret):
                    command += ["--ro-bind-try", str(folder), str(folder)]
        starter = str(self.starter.resolve())
        return [*command, "--ro-bind", starter, _STARTER_INSIDE, "--chdir", _STARTER_INSIDE]


@functools.cache
def why_no_bubblewrap() -> str | None:
    if shutil.which("bwrap") is None:
        return "bubblewrap is not installed"
    command = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    done = subprocess.run(command, capture_output=True, text=True)
    return f"bubblewrap cannot start here ({done.stderr.strip()})" if done.returncode else None


def _size_option() -> list[str]:
    """bubblewrap has been able to limit a tmpfs since 0.7."""
    usage = subprocess.run(["bwrap", "--help"], capture_output=True, text=True).stdout
    return ["--size", str(SCRATCH_BYTES)] if "--size" in usage else []


def _needed_folders() -> list[Path]:
    folders = [*_SYSTEM, *(f"/etc/{name}" for name in _SYSTEM_SETTINGS)]
    folders += [sys.prefix, sys.base_prefix, site.getusersitepackages()]
    folders += os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    folders.append(os.environ.get("CUDA_HOME", ""))
    compilers = ("g++", "clang++", "nvcc", *map(os.environ.get, _TOOLCHAIN_VARIABLES))
    for compiler in filter(None, (shutil.which(name) for name in compilers if name)):
        folders += [os.path.dirname(compiler), str(Path(compiler).resolve().parents[1])]
    too_wide = (Path.home(), *Path.home().parents)
    return sorted({Path(name) for name in folders if os.path.isabs(name)} - {*too_wide})


def _environment(scratch: str) -> dict[str, str]:
    kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    return kept | {
        "HOME": scratch,
        "TMPDIR": scratch,
        # The instructor's own build cache holds the solutions, compiled.
        "LADDER_CACHE": f"{scratch}/cache",
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONUTF8": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        # CUDA cannot be used after a fork if it was started before.
        "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    }


def _communicate(command: list[str], plan: str, folder: Path, environment: dict[str, str]) -> str:
    with tempfile.TemporaryFile("w+") as plan_file:
        plan_file.write(plan)
        plan_file.seek(0)
        worker = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=plan_file,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
    with worker:
        try:
            while not interrupted.is_set():
                try:
                    output, errors = worker.communicate(timeout=0.2)
                except subprocess.TimeoutExpired:
                    continue
                if worker.returncode != 0:
                    raise CourseError(
                        f"The worker ended with {worker.returncode}: {errors[-2000:]}"
                    )
                return output
            raise CourseError("Grading was interrupted.")
        finally:
            worker.terminate()
