import dataclasses
import json

import pytest
import torch

from final.snn import reference
from final.snn.samples import random_pixels
from final.snn.surrogate import TrainableNet, spike
from final.snn.training import CHECKPOINT, SUMMARY, Recipe, Trainer, augment
from final.snn.weights import SHIPPED_WEIGHTS, load_weights
from utils.data import FASHION_MNIST, DataError, open_split

QUICK = Recipe(epochs=3, timesteps=2, batch_size=22)


@pytest.fixture
def data(device):
    """Real images, as a stand-in for a training set."""
    arrays = next(open_split(FASHION_MNIST, "test").batches(240))
    return tuple(torch.from_numpy(array).to(device) for array in arrays)


def test_the_surrogate_is_a_step_with_a_gradient():
    potentials = torch.tensor([0.0, 1 - 2**-12, 1.0, 3.0], requires_grad=True)
    spikes = spike(potentials)
    spikes.sum().backward()
    assert spikes.tolist() == [0, 0, 1, 1]
    assert potentials.grad.min() > 0 and potentials.grad[2] == pytest.approx(1)


def test_folded_weights_give_the_trained_networks_logits():
    model, pixels = TrainableNet(timesteps=4).double(), random_pixels(8)
    for _ in range(20):  # moves the running statistics
        model(pixels)
    for name in reference.SPIKING_LAYERS:
        torch.nn.init.normal_(getattr(model, name)[1].weight)
        torch.nn.init.uniform_(getattr(model, name)[1].bias)
    activity = reference.run(model.folded_weights(), pixels, 4)
    assert 0.05 < activity["fc2"].mean() < 0.95
    torch.testing.assert_close(activity["logits"], model.eval()(pixels))


def test_augmentation_mirrors_and_moves_by_at_most_a_pixel():
    pixels = torch.zeros(400, 28, 28, dtype=torch.uint8)
    pixels[:, 10, 5] = 200
    recipe = Recipe(mirrored_share=0.5, shifted_share=1.0)
    moved = augment(pixels, recipe, torch.Generator().manual_seed(0))
    assert (moved.sum(dim=(1, 2)) == 200).all()
    places = {(y, x) for _, y, x in moved.nonzero().tolist()}
    assert places == {(y, x) for y in (9, 10, 11) for x in (4, 5, 6, 21, 22, 23)}


@pytest.mark.slow
def test_it_learns_and_keeps_the_epoch_that_validates_best(data, tmp_path):
    trainer = Trainer(QUICK, *data, tmp_path)
    trainer.train()
    assert trainer.history[-1].loss < 0.8 * trainer.history[0].loss
    pixels, labels = (tensor[220:].cpu() for tensor in data)
    right = reference.classify(load_weights(tmp_path), pixels, QUICK.timesteps) == labels
    assert int(right.sum()) / 20 == max(epoch.validation_accuracy for epoch in trainer.history)


@pytest.mark.slow
def test_validation_images_are_never_trained_on(data, tmp_path):
    pixels, labels = data
    other = torch.cat([pixels[:220], 255 - pixels[220:]])
    for name, images in (("a", pixels), ("b", other)):
        Trainer(dataclasses.replace(QUICK, epochs=1), images, labels, tmp_path / name).train()
    assert torch.equal(*(load_weights(tmp_path / name)["fc1.weight"] for name in "ab"))


@pytest.mark.slow
def test_a_resumed_run_ends_as_an_unbroken_one(data, tmp_path):
    unbroken = Trainer(QUICK, *data, tmp_path / "unbroken")
    unbroken.train()
    steps = iter(range(15))
    with pytest.raises(StopIteration):  # in the middle of the second epoch
        Trainer(QUICK, *data, tmp_path / "broken").train(on_step=lambda: next(steps))
    assert [path.name for path in (tmp_path / "broken").iterdir()] == [CHECKPOINT]

    resumed = Trainer(QUICK, *data, tmp_path / "broken")
    assert len(resumed.history) == 1
    resumed.train()
    assert resumed.history == unbroken.history
    for path in (tmp_path / "unbroken").glob("*.txt"):
        assert path.read_bytes() == (tmp_path / "broken" / path.name).read_bytes()


@pytest.mark.slow
def test_another_runs_checkpoint_is_refused(data, tmp_path):
    recipe, (pixels, labels) = Recipe(epochs=1), (tensor[:24] for tensor in data)
    Trainer(recipe, pixels, labels, tmp_path).train()
    with pytest.raises(DataError, match=r"checkpoint\.pt has seed 0, not 1"):
        Trainer(dataclasses.replace(recipe, seed=1), pixels, labels, tmp_path)
    with pytest.raises(DataError, match=r"checkpoint\.pt was trained on other images"):
        Trainer(recipe, 255 - pixels, labels, tmp_path)
    (tmp_path / CHECKPOINT).write_bytes(b"not a checkpoint")
    with pytest.raises(DataError, match=r"checkpoint\.pt is not a checkpoint"):
        Trainer(recipe, pixels, labels, tmp_path)


@pytest.mark.slow
def test_a_checkpoints_version_and_parts_are_checked(data, tmp_path):
    arguments = Recipe(epochs=1), *(tensor[:24] for tensor in data), tmp_path
    Trainer(*arguments).train()
    saved = torch.load(tmp_path / CHECKPOINT)
    assert saved["format_version"] == 1
    for change, complaint in [
        ({"format_version": 2}, "has format version 2"),
        ({"model": {}}, "is not a checkpoint"),
        ({"history": [(1,)]}, "is not a checkpoint"),
    ]:
        torch.save(saved | change, tmp_path / CHECKPOINT)
        with pytest.raises(DataError, match=rf"checkpoint\.pt {complaint}"):
            Trainer(*arguments)

    del saved["format_version"], saved["recipe"]["shifted_share"]  # what is missing has its default
    torch.save(saved, tmp_path / CHECKPOINT)
    assert len(Trainer(*arguments).history) == 1


def test_the_shipped_weights_come_from_the_default_recipe():
    summary = json.loads((SHIPPED_WEIGHTS / SUMMARY).read_text())
    assert summary["recipe"] == dataclasses.asdict(Recipe())
