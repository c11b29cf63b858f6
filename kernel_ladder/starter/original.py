"""A starter's memory of its files as they were handed out, which tells a student's edits apart."""

import codecs
import dataclasses
import gzip
import hashlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from kernel_ladder.errors import CourseError

ORIGINAL = ".ladder/original.json.gz"
# Release 0.1.0's starters have no such memory, so later releases carry it for them.
_FIRST_ORIGINAL = "original_0.1.0.json.gz"

_FORMAT = 1
_MAX_TEXT_BYTES = 2**16  # larger files are data or figures, which nobody merges


@dataclass(frozen=True)
class Original:
    made: float  # in seconds since 1970; it tells the newer of two starters
    digests: dict[str, str]  # of every file, by its path
    texts: dict[str, str]

    @staticmethod
    def of(files: Mapping[str, bytes], made: float) -> "Original":
        texts = {
            name: plain(data).decode(errors="surrogateescape")
            for name, data in files.items()
            if is_text(data) and len(data) <= _MAX_TEXT_BYTES
        }
        return Original(made, {name: _digest(data) for name, data in files.items()}, texts)

    def has(self, name: str, data: bytes) -> bool:
        return self.digests.get(name) == _digest(data)

    def text(self, name: str) -> bytes | None:
        return self.texts[name].encode(errors="surrogateescape") if name in self.texts else None

    def packed(self) -> bytes:
        fields = {"format": _FORMAT, **dataclasses.asdict(self)}
        return gzip.compress(json.dumps(fields).encode(), mtime=0)


def original_of(starter: Path) -> Original:
    own = starter / ORIGINAL
    path = own if own.is_file() else resources.files(__package__) / _FIRST_ORIGINAL
    try:
        fields = json.loads(gzip.decompress(path.read_bytes()))
    except (gzip.BadGzipFile, zlib.error, EOFError, ValueError):
        fields = None
    match fields:
        case {"format": int(number)} if number != _FORMAT:
            raise CourseError(
                f"{path} has format {number}, and this `ladder` reads {_FORMAT}. Use the newer "
                "starter's own: run `python -m kernel_ladder` in its top folder."
            )
        case {"made": int(made) | float(made), "digests": dict(digests), "texts": dict(texts)}:
            if all(map(_stays_inside, digests)):
                return Original(made, digests, texts)
    raise CourseError(f"{path} is damaged. Copy it from the starter as you last received it.")


def is_text(data: bytes) -> bool:
    return b"\0" not in data  # as git decides it


def plain(data: bytes) -> bytes:
    """Without what an editor or git changes unasked: the line ends and a byte order mark."""
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n") if is_text(data) else data


def styled_as(model: bytes, data: bytes) -> bytes:
    """`data` with the line ends and the byte order mark of `model`."""
    if not (is_text(model) and is_text(data)):
        return data
    line_end = b"\r\n" if 2 * model.count(b"\r\n") > model.count(b"\n") else b"\n"
    mark = codecs.BOM_UTF8 if model.startswith(codecs.BOM_UTF8) else b""
    return mark + plain(data).replace(b"\n", line_end)


def _digest(data: bytes) -> str:
    return hashlib.sha256(plain(data)).hexdigest()


def _stays_inside(name: str) -> bool:
    return {"", "..", ".git"}.isdisjoint(name.split("/"))
