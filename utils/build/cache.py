"""A build cache keyed by content, so that a binary can never be older than its source."""

import functools
import hashlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from utils.build.errors import BuildError, ToolchainError

CUDA_HEADERS = Path(__file__).resolve().parents[1] / "cuda"

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*([<"])([^>"\n]+)[>"]', re.MULTILINE)


def cache_dir() -> Path:
    """$LADDER_CACHE, or `kernel-ladder` in the user's cache folder."""
    if chosen := os.environ.get("LADDER_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernel-ladder"


def source_closure(source: Path, include_dirs: Sequence[Path]) -> list[Path]:
    """`source` and every header that it reaches, beside itself or under `include_dirs`."""
    found = [source.resolve()]
    for file in found:
        for bracket, name in _INCLUDE.findall(file.read_bytes().removeprefix(b"\xef\xbb\xbf")):
            folders = [file.parent, *include_dirs] if bracket == b'"' else include_dirs
            candidates = ((folder / os.fsdecode(name)).resolve() for folder in folders)
            header = next((path for path in candidates if path.is_file()), None)
            if header is not None and header not in found:
                found.append(header)
    return found


@functools.cache
def tool_version(path: Path | str) -> str:
    """What a compiler says of itself. It is part of every cache key."""
    try:
        return subprocess.run(
            [path, "--version"], capture_output=True, text=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise ToolchainError(f"{path} does not run: {error}") from error


def run_compiler(command: Sequence[str | Path], cwd: Path | None = None) -> str:
    """Runs a compiler and returns what it printed, or raises that as a `BuildError`."""
    done = subprocess.run(
        command,
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        raise BuildError(f"{Path(command[0]).name} failed:\n\n{done.stdout.strip()}")
    return done.stdout


def cached_build(
    label: str,
    inputs: Sequence[Path],
    settings: Sequence[str],
    compile: Callable[[Path], None],
    suffix: str = ".so",
) -> Path:
    """The file that `compile(path)` writes from these inputs and settings, built at most once.

    The lock is the operating system's, so it dies with a killed build. The result gets its name
    only when it is whole, so a failed build leaves nothing that a later load could mistake for it.
    """
    folder = cache_dir() / "builds"
    stem = re.sub(r"\W+", "_", label)
    while True:
        key = _content_key(inputs, settings)
        target = folder / f"{stem}-{key}{suffix}"
        if target.exists():
            return target
        _make_folder(folder)
        with FileLock(f"{target}.lock"):
            if target.exists():
                return target
            for left_by_a_killed_build in folder.glob(f"{stem}-{key}.*.partial*"):
                left_by_a_killed_build.unlink(missing_ok=True)
            partial = folder / f"{stem}-{key}.{os.getpid()}.partial{suffix}"
            print(f"Building {label} ...", end="", file=sys.stderr, flush=True)
            started, outcome = time.perf_counter(), "failed"
            try:
                compile(partial)
                outcome = f"{time.perf_counter() - started:.1f} s"
                # A file saved during the build would store new code under the old key.
                if _content_key(inputs, settings) == key:
                    return partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
                print(f" {outcome}", file=sys.stderr, flush=True)


def _content_key(inputs: Sequence[Path], settings: Sequence[str]) -> str:
    digest = hashlib.sha256(repr(list(settings)).encode())
    for file in inputs:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:20]


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ToolchainError(
            f"Cannot create the build cache {folder}: {error.strerror}. "
            "Set LADDER_CACHE to a folder that you can write to."
        ) from error
