"""The releases whose promises hold. Each has a folder here, of what it offered and wrote."""

from pathlib import Path

RELEASES = ("caf0c57",)


def stored(release: str) -> Path:
    return Path(__file__).parent / release
