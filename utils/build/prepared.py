"""A launch whose first arguments never change, with all the work done beforehand that can be."""

from typing import NoReturn

import torch

from utils.build.arguments import Argument, flatten, pack
from utils.build.errors import LaunchError
from utils.build.launcher import Launcher, Library
from utils.cards import card_of


class PreparedLaunch:
    """Like `functools.partial(launcher, *fixed)`, but a call takes the host far less time.

    A `Launcher` looks for edits to its source and packs every argument at each call, which counts
    when a whole model takes a quarter of a millisecond. This keeps the build that its first call
    found, and trusts its caller to pass tensors that `device` can reach.
    """

    def __init__(self, launcher: Launcher, device: torch.device, *fixed: Argument) -> None:
        self.launcher, self.device = launcher, device
        self.card = card_of(device, launcher.capability)
        self.fixed = list(flatten(fixed))
        self.packed = b"".join(map(pack, self.fixed))
        self.tensors = [value for value in self.fixed if isinstance(value, torch.Tensor)]
        self.library: Library | None = None

    def __reduce__(self) -> NoReturn:
        raise TypeError("A PreparedLaunch holds addresses, so it cannot be copied. Make a new one.")

    def __call__(self, *rest: torch.Tensor | int) -> None:
        if self.library is None:
            self.library = self.launcher.load(self.device)
        message = self.library.call(
            f"ladder_{self.launcher.name}",
            self.packed + b"".join(map(pack, rest)),
            len(self.fixed) + len(rest),
            self.tensors + [value for value in rest if isinstance(value, torch.Tensor)],
            self.card,
        )
        if message is not None:
            raise LaunchError(f"{self.launcher.name} ({self.launcher.source.name}): {message}")
