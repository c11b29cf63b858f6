"""`ladder train cifar`."""

import re

import pytest
import torch
from typer.testing import CliRunner

from final.cifar import RUNGS, Images
from kernel_ladder.cli import build_app
from utils.data.cifar import FILES


def write_ten_training_images(folder):
    folder.mkdir(exist_ok=True)
    for name in FILES["train"] + FILES["test"]:
        images = Images.random(2)
        records = torch.cat([images.labels[:, None], images.pixels.flatten(1)], dim=1)
        (folder / name).write_bytes(records.numpy().tobytes())


@pytest.fixture
def train(tmp_path):
    write_ten_training_images(tmp_path)

    def run(*options):
        arguments = ["train", "cifar", "--data", tmp_path, "--out", tmp_path / "out", *options]
        return CliRunner().invoke(build_app(), [str(argument) for argument in arguments])

    return run


@pytest.mark.slow
def test_it_trains_and_another_back_end_takes_over(train, tmp_path):
    first = train("--epochs", 1, "--batch-size", 4)
    assert re.match(r"Test accuracy \d+\.\d\d%", first.stdout), first.output
    second = train("--epochs", 2, "--batch-size", 4, "--backend", "torch")
    assert second.exit_code == 0 and "Resuming after epoch 1 of 2" in second.stderr
    assert "epoch 2: loss" in second.stderr and "epoch 1: loss" not in second.stderr
    assert (tmp_path / "out" / "weights.safetensors").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data", "nowhere"], "nowhere does not exist"),
        (["--backend", "gpu"], "backend must be one of"),
        (["--rung", "best"], ", ".join(RUNGS)),
        ([], "10 images do not fill a batch_size of 128"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(train, options, message):
    result = train(*options)
    assert result.exit_code == 1 and isinstance(result.exception, SystemExit)
    assert message in result.stderr
