"""Hopper's kernels take long to compile. So without a GPU, they are built a type at a time."""

import re
from collections.abc import Collection
from pathlib import Path

from utils.build import nvcc
from utils.cards import HOPPER, Card

_BINDS_HALVES = re.compile(rb"^LADDER_BIND_HALVES\(", re.MULTILINE)
_TYPES = {"float16": "::half", "bfloat16": "::ladder::bfloat16"}


def is_built_by_type(source: Path, card: Card) -> bool:
    return card.capability == HOPPER and any(
        _BINDS_HALVES.search(file.read_bytes()) for file in nvcc.inputs_of(source)
    )


def usual_flags(source: Path, card: Card) -> tuple[str, ...]:
    """For a build that starts before its call is known."""
    return flags_for() if is_built_by_type(source, card) else ()


def flags_for(dtypes: Collection[str] = ()) -> tuple[str, ...]:
    """For the build that serves a call with tensors of these dtypes. With neither, FP16's."""
    first, *others = [name for name in _TYPES if name in dtypes] or ["float16"]
    return () if others else (f"-DLADDER_ONLY_HALF_TYPE={_TYPES[first]}",)
