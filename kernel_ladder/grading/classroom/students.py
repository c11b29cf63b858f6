"""A student, or a group, as a platform's download tells of them."""

import random
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePosixPath

CANVAS, MOODLE = "Canvas", "Moodle"

_COLOURS = "amber azure cobalt copper coral crimson golden indigo jade olive silver violet"
_ANIMALS = "badger crane dolphin falcon gecko heron ibex lynx marten otter puffin wren"


@dataclass(frozen=True)
class Student:
    platform: str
    id: str  # the platform's; empty only for Moodle's default group
    name: str  # as the download spells it; empty under Canvas's anonymous grading
    late: bool = False
    feedback_entry: str = ""  # the name under which the platform takes feedback back, if it does

    @property
    def key(self) -> tuple[str, str]:
        return self.platform, self.id

    @property
    def label(self) -> str:
        return "_".join(filter(None, (self.name, self.id)))


@dataclass(frozen=True)
class Upload:
    """One way to read the name of a file in a download."""

    student: Student
    file: PurePosixPath  # as the student named it
    number: int = 0  # higher for a later upload, where the platform numbers them


def new_nickname(taken: Collection[str]) -> str:
    """Drawn at random, so that it cannot be worked out from a name or an id."""
    while True:
        words = (random.choice(choices.split()) for choices in (_COLOURS, _ANIMALS))
        if (nickname := f"{' '.join(words)} {random.randrange(100, 1000)}") not in taken:
            return nickname
