import torch

from utils.attention.benchmark import working
from utils.build.errors import BuildError
from utils.results.records import Section


def test_a_broken_earlier_rung_is_left_out_with_a_note():
    def broken(q, k, v):
        raise BuildError("g++ failed")

    section = Section("later", "A later phase")
    earlier = {"sound": torch.addcmul, "broken": broken}
    assert list(working(section, earlier, torch.device("cpu"))) == ["sound"]
    assert section.notes == ["An earlier phase's `broken` does not run, and is left out."]
