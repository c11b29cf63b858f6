"""Checkpoints, resuming, and two ranks."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

from final.cifar import Images, Recipe, ReferenceModel, Trainer, new_engine, ranks
from final.cifar.training import CHECKPOINT, WEIGHTS, Diverged
from utils.data import DataError

RECIPE = Recipe(epochs=2, batch_size=4, halved_after=1)


def trainer(images, out, **changes):
    recipe = dataclasses.replace(RECIPE, **changes)
    return Trainer(new_engine(recipe, images, "torch"), recipe, images, images, out)


def test_the_rate_is_halved_after_epoch_ten():
    assert [Recipe().learning_rate_in(epoch) for epoch in (1, 10, 11)] == [1e-3, 1e-3, 5e-4]


def test_a_run_that_died_while_saving_repeats_an_unbroken_one(tmp_path, monkeypatch):
    images = Images.random(9)
    unbroken = trainer(images, tmp_path / "unbroken")
    unbroken.train()

    def die(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        trainer(images, tmp_path).train(on_epoch=lambda _: patch.setattr(Path, "write_bytes", die))
    resumed = trainer(images, tmp_path)
    assert len(resumed.history) == 1
    resumed.train()
    assert resumed.history == unbroken.history
    assert (tmp_path / WEIGHTS).read_bytes() == (tmp_path / "unbroken" / WEIGHTS).read_bytes()
    ReferenceModel().load_state_dict(safetensors.torch.load_file(tmp_path / WEIGHTS))


def test_another_runs_checkpoint_is_refused(tmp_path):
    images = Images.random(4)
    trainer(images, tmp_path).train()
    assert len(trainer(images, tmp_path, epochs=3).history) == 2
    for changes, message in (({"seed": 1}, "has seed 0, not 1"), ({"epochs": 1}, "past epoch 1")):
        with pytest.raises(DataError, match=message):
            trainer(images, tmp_path, **changes)
    with pytest.raises(DataError, match="other images"):
        trainer(Images.random(4), tmp_path)
    for content in (b"", b"text", (tmp_path / CHECKPOINT).read_bytes()[:5000]):
        (tmp_path / CHECKPOINT).write_bytes(content)
        with pytest.raises(DataError, match=f"{CHECKPOINT} is not a checkpoint"):
            trainer(images, tmp_path)


def test_a_loss_that_is_no_number_stops_the_run(tmp_path):
    with pytest.raises(Diverged, match="epoch 1"):
        trainer(Images.random(8), tmp_path, learning_rate=1e30).train()
    assert not list(tmp_path.iterdir())


def as_one_of_two_ranks(out, backend):
    """Saves what one step leaves on this rank, for the reference and for the kernels."""
    with ranks.joined(use_gpu=backend == "cuda") as device:
        torch.manual_seed(0)
        images, recipe = Images.random(4).to(device), dataclasses.replace(RECIPE, epochs=1)
        for name in ("torch", backend):
            engine, own = new_engine(recipe, images, name), []
            average, begin_epoch = ranks.average, engine.begin_epoch

            def spy(*tensors, own=own, average=average):
                own.append(torch.cat([each.flatten().float().cpu() for each in tensors]))
                average(*tensors)
                own.append(torch.cat([each.flatten().float().cpu() for each in tensors]))

            def note(order, rate, own=own, begin_epoch=begin_epoch):
                own.append(order)
                begin_epoch(order, rate)

            ranks.average, engine.begin_epoch = spy, note
            Trainer(engine, recipe, images, images[:1], out / name).train()
            ranks.average = average
            torch.save((*own[:3], engine.state()), out / f"{name}{ranks.rank()}.pt")


@pytest.mark.slow
def test_two_ranks_share_a_batch_and_stay_equal(tmp_path, device, monkeypatch):
    kernels = "cuda" if device.type == "cuda" else "emulator"
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *local, "-m", "final.cifar.test_training", tmp_path, kernels]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=300)

    for name in ("torch", kernels):
        orders, own, averaged, states = zip(
            *(torch.load(tmp_path / f"{name}{rank}.pt") for rank in (0, 1)), strict=True
        )
        assert torch.cat(orders, dim=1).sort().values.tolist() == [[0, 1, 2, 3]]
        assert not torch.equal(*own)
        torch.testing.assert_close(averaged[0], sum(own) / 2, rtol=1e-3, atol=1e-6)
        for key, first in ReferenceModel().named_parameters():
            ours, theirs = (state["model"][key] for state in states)
            assert torch.equal(ours, theirs) and not torch.equal(ours, first)
        assert (tmp_path / name / CHECKPOINT).exists()


if __name__ == "__main__":
    as_one_of_two_ranks(Path(sys.argv[1]), sys.argv[2])
