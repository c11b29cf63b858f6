"""Independent solutions of some real exercises, and copies of them in disguise."""

import re
from pathlib import Path, PurePosixPath

from kernel_ladder.roots import own_root
from kernel_ladder.starter.regions import without_solutions
from utils.testing.declarations import read_toml

INDEPENDENT: dict[str, list[str]] = read_toml(Path(__file__).with_name("independent.toml"))


def file_of(exercise: str) -> str:
    return f"{'phase3_tiled' if 'tiled' in exercise else 'phase2_naive'}/{exercise}.cu"


def published(exercise: str) -> str:
    return (own_root() / file_of(exercise)).read_text(encoding="utf-8")


def untouched(exercise: str) -> str:
    return without_solutions(published(exercise), PurePosixPath(file_of(exercise)))


def written(exercise: str, code: str) -> str:
    """The starter's file with `code` in its regions."""
    regions = iter(code.split("----\n"))
    return re.sub(r" *NOT_WRITTEN_YET.*\n", lambda _: next(regions), untouched(exercise))


def renamed(text: str, suffix: str = "_mine") -> str:
    """With every local variable renamed, other comments and another indent."""
    for name in {*re.findall(r"\b(?:int|int64_t|float|bool|dim3) (\w+)(?: =|\(|\[)", text)}:
        text = re.sub(rf"\b{name}\b", f"{name}{suffix}", text)
    text = re.sub(r"(?m);( *//.*)?$", ";  // as I see it", text)
    return re.sub(r"(?m)^    ", "\t\t", text)
