"""`ladder snn` and `ladder train snn`."""

import contextlib
import re
import resource

import pytest
import torch
from typer.testing import CliRunner

from final.snn import scoring
from final.snn.samples import clear_cases, random_weights
from final.snn.training import Trainer
from final.snn.weights import save_weights
from kernel_ladder.cli import build_app
from utils.data import test_data


def ladder(*arguments):
    return CliRunner().invoke(build_app(), [str(argument) for argument in arguments])


def write_split(folder, prefix, pixels, labels):
    test_data.write_split(folder, prefix, images=pixels.numpy(), labels=labels.byte().numpy())


@pytest.fixture
def folder(tmp_path):
    """Weights, and 12 images of which they get all but the first three right at T = 2."""
    weights = random_weights()
    pixels, activity = clear_cases(weights, 12, timesteps=2)
    labels = (activity["logits"].argmax(dim=1) + (torch.arange(12) < 3)) % 10
    save_weights(weights, tmp_path)
    for prefix in ("t10k", "train"):
        write_split(tmp_path, prefix, pixels, labels)
    return tmp_path


@pytest.mark.parametrize(
    ("options", "accuracy"),
    [([], "0.7500"), (["--rung", "bitwise"], "0.7500"), (["--limit", 6], "0.5000")],
)
def test_prints_seconds_and_accuracy_alone(folder, monkeypatch, options, accuracy):
    monkeypatch.setattr(scoring, "BATCH_IMAGES", 5)
    result = ladder("snn", folder, "--data", folder, "--timesteps", 2, *options)
    assert result.exit_code == 0
    assert re.fullmatch(rf"\d+\.\d{{4,}}:{accuracy}\n", result.stdout)


@pytest.mark.parametrize(
    ("file", "content"),
    [("fc1.bias.txt", b"nan"), ("t10k-images-idx3-ubyte", b""), ("t10k-labels-idx1-ubyte", b"x")],
)
def test_a_bad_file_is_named_without_a_traceback(folder, file, content):
    (folder / file).write_bytes(content)
    result = ladder("snn", folder, "--data", folder)
    assert (result.exit_code, result.stdout) == (1, "")
    assert file in result.stderr and isinstance(result.exception, SystemExit)


def test_no_images_and_too_many_steps_are_refused(folder):
    assert "from 1 to 32" in ladder("snn", folder, "--timesteps", 33).stderr
    write_split(folder, "t10k", torch.zeros(0, 28, 28, dtype=torch.uint8), torch.zeros(0))
    assert "holds no images" in ladder("snn", folder, "--data", folder).stderr


def test_the_emulator_asks_for_a_limit_on_the_whole_test_set(folder):
    result = ladder("snn", folder, "--backend", "emulator")
    assert result.exit_code == 1
    assert "10,000 images" in result.stderr and "--limit" in result.stderr


@pytest.mark.parametrize("model", ["snn", "cnn", "cifar"])
def test_training_refuses_a_folder_that_cannot_be_made(folder, model):
    result = ladder("train", model, "--data", folder, "--out", folder / "fc1.bias.txt" / "out")
    assert result.exit_code == 2
    assert "cannot make the folder" in result.stderr


@pytest.mark.slow
def test_trained_weights_can_be_tested_and_a_seed_decides_them(folder):
    def train(name, seed):
        out = folder / name
        result = ladder(
            "train", "snn", "--data", folder, "--out", out, "--epochs", 1, "--seed", seed
        )
        assert result.exit_code == 0, result.output
        return (out / "fc1.weight.txt").read_text()

    assert train("a", 1) == train("b", 1) != train("c", 2)
    assert ladder("snn", folder / "a", "--data", folder).exit_code == 0


@contextlib.contextmanager
def room_for(size):
    """A write past `size` bytes fails, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.slow
def test_a_full_disk_is_named_and_training_goes_on_from_the_last_checkpoint(folder, monkeypatch):
    out, save = folder / "out", Trainer._save_checkpoint
    command = ("train", "snn", "--data", folder, "--out", out, "--epochs", 2)

    def fills_the_disk_in_epoch_2(trainer):
        with room_for(50_000) if len(trainer.history) == 2 else contextlib.nullcontext():
            save(trainer)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_save_checkpoint", fills_the_disk_in_epoch_2)
        result = ladder(*command)
    assert result.exit_code == 1 and isinstance(result.exception, SystemExit)
    assert f"cannot write {out / 'checkpoint.pt'}" in result.stderr
    assert [path.name for path in out.iterdir()] == ["checkpoint.pt"]
    again = ladder(*command)
    assert again.exit_code == 0 and "Resuming after epoch 1 of 2" in again.stderr


def test_a_full_disk_leaves_no_mixture_of_old_and_new_weights(folder):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    other = {name: value + 1 for name, value in random_weights().items()}
    with pytest.raises(OSError, match=r"fc1\.weight\.txt"), room_for(50_000):
        save_weights(other, folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
