"""Every released name, parameter, method, command and flag is still there. More may be added."""

import inspect
import runpy
import sys

import pytest

from kernel_ladder.roots import own_root
from kernel_ladder.tests.released import surface
from kernel_ladder.tests.released.releases import listed


@pytest.fixture
def listing(release):
    return listed(release, "surface.json")


def breaks_of(name, released):
    try:
        today = surface.signature_of(surface.find(name))
    except (ImportError, AttributeError, KeyError) as error:
        return [f"is gone ({error!r})"]
    if released is None:
        return []
    return list(surface.signature_breaks(released, today)) if today else ["cannot be called"]


def test_names_keep_their_parameters_and_methods(listing):
    names = listing["python"]
    breaks = [f"{name}: {why}" for name, old in names.items() for why in breaks_of(name, old)]
    assert not breaks, "\n".join(breaks)


def test_commands_keep_their_arguments_and_flags(listing):
    today = surface.command_surface()
    assert set(listing["commands"]) <= set(today)
    breaks = [
        f"{command}: {why}"
        for command, old in listing["commands"].items()
        for why in surface.command_breaks(old, today[command])
    ]
    assert not breaks, "\n".join(breaks)


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("final.report.publish", ["results"]),
        ("utils.testing.sanitizer", ["memcheck", "racecheck"]),
        *(
            (f"{folder}.profile_{topic}", ["--out", "--emulator"])
            for folder, topic in [
                ("phase1_baseline", "baseline"),
                ("phase2_naive", "naive"),
                ("phase3_tiled", "tiled"),
                ("phase4_fused", "fused"),
                ("phase5_complete.activations", "activations"),
                ("phase5_complete.feed_forward", "feed_forward"),
                ("phase5_complete.flash_attention", "flash_attention"),
                ("phase5_complete.gemm", "gemm"),
                ("phase5_complete.norms", "norms"),
                ("final.cifar", "cifar"),
                ("final.cnn", "cnn"),
                ("final.snn", "snn"),
                ("final.transformer", "transformer"),
            ]
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_scripts_keep_their_flags(module, words, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [module, "--help"])
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module(module, run_name="__main__")
    usage = capsys.readouterr().out
    assert [word for word in words if word not in usage] == []


def test_the_nsight_comparison_is_still_a_script():
    assert '"__main__"' in inspect.getsource(surface.find("utils.emulator:nsight"))


@pytest.mark.parametrize("flag", ["--target", "--seed", "--end-to-end", "--exercise"])
def test_pytest_keeps_its_flags(flag, pytestconfig):
    assert pytestconfig.getoption(flag, default="gone") != "gone"


def test_make_keeps_its_targets():
    makefile = (own_root() / "Makefile").read_text()
    for target in ("run", "test", "sanitize", "install", "lint", "format"):
        assert f"\n{target}:" in makefile


@pytest.mark.parametrize(
    "header", ["activations", "attention", "bind", "exercise", "hopper", "ptx", "reduce", "tiles"]
)
def test_the_headers_that_handed_in_files_include_are_in_place(header):
    assert (own_root() / "utils" / "cuda" / "ladder" / f"{header}.cuh").is_file()


def test_the_transformer_keeps_the_attributes_that_its_lesson_uses():
    from final import OptimizedTransformer

    model = OptimizedTransformer(vocab_size=8, hidden_size=8, num_layers=1, num_heads=1, ff_size=8)
    model.graphs.capacity = 3
    model.graphs.clear()
    assert (model.graphs.capacity, len(model.graphs)) == (3, 0)
    model.backend = "torch"
    assert not model.runs_kernels()


@pytest.mark.parametrize(
    ("today", "broken"),
    [
        ("(q, k=None, *, scale=1.0)", False),
        ("(q, k=None, p=0.0, scale=1.0, *, rung=None)", False),
        ("(q=None, k=None, *, scale=1.0, **more)", False),
        ("(query, k=None, *, scale=1.0)", True),
        ("(q, p=0.0, k=None, *, scale=1.0)", True),
        ("(q, *, k=None, scale=1.0)", True),
        ("(q, /, k=None, *, scale=1.0)", True),
        ("(q, k, *, scale=1.0)", True),
        ("(q, k=None, *, scale=2.0)", True),
        ("(q, k=None, *, scale=1.0, rung)", True),
        ("(q, k=None)", True),
    ],
)
def test_what_counts_as_a_broken_signature(today, broken):
    assert bool(list(surface.signature_breaks("(q, k=None, *, scale=1.0)", today))) == broken


@pytest.mark.parametrize(
    ("today", "broken"),
    [
        ({"--only": "value optional repeatable", "--new": "switch optional"}, False),
        ({"--only": "value"}, True),
        ({"--only": "switch optional"}, True),
        ({"--only": "value optional", "argument 1": "value"}, True),
        ({}, True),
    ],
)
def test_what_counts_as_a_broken_command(today, broken):
    assert bool(list(surface.command_breaks({"--only": "value optional"}, today))) == broken
