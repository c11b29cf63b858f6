import importlib

import pytest

import utils
from utils.aliases import MOVED


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_an_old_name_imports_the_very_same_module(old, new):
    assert importlib.import_module(old) is importlib.import_module(new)
    assert importlib.import_module(old).__name__ == new


def test_an_old_name_serves_every_form_of_import():
    import utils.rungs as rungs
    from utils import records
    from utils.benchmark import measure

    assert rungs is utils.operators.rungs is utils.rungs
    assert records is utils.results.records
    assert measure is utils.timing.benchmark.measure
