"""The placeholder that stands where a starter's Python exercise is still to be written."""

import inspect
from typing import NoReturn

from utils.build.errors import NotWrittenYet


def NOT_WRITTEN_YET(exercise: str) -> NoReturn:
    caller = inspect.stack(context=0)[1]
    raise NotWrittenYet(caller.filename, caller.lineno)
