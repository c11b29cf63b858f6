"""The file from which an interrupted training goes on."""

import contextlib
import dataclasses
import io
import pickle
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import torch

from utils.data import DataError
from utils.files import write_atomically

FORMAT_VERSION = 1

_DAMAGE = OSError, RuntimeError, EOFError, LookupError, TypeError, ValueError, AttributeError


def save_checkpoint(path: Path, **state: Any) -> None:
    content = io.BytesIO()  # torch.save reports a full disk as a RuntimeError that names no cause
    torch.save({"format_version": FORMAT_VERSION, **state}, content)
    write_atomically(path, content.getvalue())


@contextlib.contextmanager
def reading_checkpoint(path: Path, device: torch.device) -> Iterator[dict[str, Any]]:
    """What was saved. If the caller trips over its contents, that too is an error that names it."""
    try:
        state = torch.load(path, map_location=device, weights_only=True)
        if (version := state.get("format_version", 1)) != FORMAT_VERSION:
            raise DataError(
                f"{path} has format version {version}, and this Kernel Ladder reads version "
                f"{FORMAT_VERSION}. Go on with the release that wrote it, or choose another --out."
            )
        yield state
    except DataError:
        raise
    except (*_DAMAGE, pickle.UnpicklingError):
        raise unusable(path, "is not a checkpoint of this training") from None


def require_same_recipe(path: Path, saved: Any, wanted: Any, but_for: Collection[str] = ()) -> None:
    """`saved` and `wanted` are instances of one dataclass."""
    for name, value in dataclasses.asdict(wanted).items():
        if name not in but_for and getattr(saved, name) != value:
            raise unusable(path, f"has {name} {getattr(saved, name)}, not {value}")


def unusable(path: Path, why: str) -> DataError:
    return DataError(f"{path} {why}. Delete it to start again, or choose another --out.")
