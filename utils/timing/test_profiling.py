import sys

import pytest

from utils.checking import Mismatch
from utils.results import load_results
from utils.results.records import Section
from utils.timing.profiling import run_profile


def named(name):
    return lambda device, out: Section(name, name)


def test_a_phases_script_profiles_its_topics_and_outlives_a_wrong_one(tmp_path, monkeypatch):
    def wrong(device, out):
        raise Mismatch("3 of 4 elements are wrong")

    out = tmp_path / "out"
    monkeypatch.setattr(sys, "argv", ["script", "--emulator", "--out", str(out)])
    topics = {tmp_path / "a/profile_a.py": wrong, tmp_path / "b/profile_b.py": named("b")}
    with pytest.raises(SystemExit, match="3 of 4 elements"):
        run_profile(named("phase"), str(tmp_path / "profile_phase.py"), topics)
    assert [load_results(each).sections[0].name for each in (out / "b", out)] == ["b", "phase"]
