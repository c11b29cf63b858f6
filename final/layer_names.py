"""Weights that hold a layer which the network lacks would run, and give wrong answers."""

import re
from collections.abc import Collection, Iterable

from utils.data import DataError

_PARAMETER = re.compile(r"\w[\w.]*\.(weight|bias|running_mean|running_var)", re.IGNORECASE)


def refuse_unknown_layers(source: object, found: Iterable[str], known: Collection[str]) -> None:
    """`found` and `known` are names such as "conv1.weight". Names of other things pass."""
    for name in sorted(found):
        if _PARAMETER.fullmatch(name) and name.lower() not in known:
            layers = ", ".join(dict.fromkeys(each.partition(".")[0] for each in known))
            raise DataError(
                f"{source} holds {name}, but the network has no such layer: it has {layers}. "
                "Fold a batch norm into the layer before it, and take away what is not needed."
            )
