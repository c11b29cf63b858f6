"""Changes a setting that another library keeps in a global, for the length of a `with`."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def overriding_attributes(owner: object, **values: object) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for name, value in values.items():
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextlib.contextmanager
def overriding_environment(**values: str) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for name, value in values.items():
            if name in os.environ:
                undo.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                undo.callback(os.environ.pop, name, None)
            os.environ[name] = value
        yield
