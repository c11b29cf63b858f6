"""Whole steps: every layer against the reference, and the state that passes between the two."""

import dataclasses

import pytest
import torch

from final.cifar import RUNGS, Images, Recipe, ReferenceModel, new_engine
from final.cifar.agreement import layer_errors, require_agreement
from final.cifar.cudnn_engine import LOSS_SCALE, CudnnEngine
from final.cifar.network import DEFAULT_RUNG
from final.cifar.torch_engine import TorchEngine, TunedTorchEngine
from utils.checking import Mismatch
from utils.checking.precision import tf32

BEST = RUNGS[DEFAULT_RUNG]


def started(engine, images, batch):
    engine.begin_epoch(torch.arange(len(images)).view(-1, batch), 1e-3)
    return engine


def trained_state(images, batch):
    """The reference's after a step, with vectors that are far from their first values."""
    reference = started(TorchEngine(Recipe(batch_size=batch), images), images, batch)
    reference.step()
    state = reference.state()
    for name, value in state["model"].items():
        if value.dim() == 1 and "running" not in name:
            value += 0.2 * torch.randn_like(value)
    return state


def test_the_reference_has_the_published_size():
    assert sum(each.numel() for each in ReferenceModel().parameters()) == 1_276_682


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rung", "batch"),
    [
        (DEFAULT_RUNG, 3),
        *(pytest.param(rung, 128, marks=pytest.mark.gpu) for rung in RUNGS),
    ],
)
def test_every_layer_agrees_with_the_reference(rung, batch, device):
    images = Images.random(2 * batch).to(device)
    engine = CudnnEngine(Recipe(batch_size=batch), images, RUNGS[rung])
    engine.load(state := trained_state(images, batch))
    errors = layer_errors(started(engine, images, batch), images[:batch])
    require_agreement(errors)
    assert sum(name.endswith(("weight gradient", "bias gradient")) for name in errors) == 15

    engine.load(state)
    reference = TorchEngine(Recipe(batch_size=batch), images)
    reference.load(state)
    unseen = Images.random(batch + 1).pixels.to(device)
    with tf32(False):
        torch.testing.assert_close(
            engine.logits(unseen), reference.logits(unseen), rtol=0, atol=3e-3
        )
    torch.testing.assert_close(engine.state(), state)


@pytest.mark.parametrize("error", [0.03, float("nan")])
def test_a_wrong_layer_is_named(error):
    with pytest.raises(Mismatch, match="conv2 output"):
        require_agreement({"conv1 output": 2e-4, "conv2 output": error})


@pytest.mark.slow
def test_a_step_updates_every_parameter_as_adamw_does(device):
    images, recipe = Images.random(4).to(device), Recipe(batch_size=2, weight_decay=0.5)
    engine, reference = CudnnEngine(recipe, images, BEST), ReferenceModel()
    engine.load(state := trained_state(images, 2))
    started(engine, images, 2).step()

    reference.load_state_dict(state["model"])
    optimizer = torch.optim.AdamW(reference.parameters(), 1e-3, weight_decay=0.5)
    gradients = engine.network.read("gradient")
    for name, value in reference.named_parameters():
        value.grad = gradients[name] / LOSS_SCALE
        optimizer.state[value] = {
            "step": torch.tensor(1.0),
            "exp_avg": state["first_moment"][name],
            "exp_avg_sq": state["second_moment"][name],
        }
    optimizer.step()
    after = engine.state()
    assert after["steps"] == 2
    for name, value in reference.named_parameters():
        torch.testing.assert_close(after["model"][name], value.detach(), rtol=1e-5, atol=1e-7)


@pytest.mark.gpu
@pytest.mark.slow
def test_a_forked_graph_repeats_plain_steps_bit_for_bit(device):
    images = Images.random(4 * 128).to(device)
    engine = CudnnEngine(Recipe(), images, BEST)
    start = engine.state()
    started(engine, images, 128)
    for _ in range(8):
        engine.step()
    replayed = engine.state()

    engine.load(start)
    engine.network.fork = type(engine.network.fork)(enabled=False)
    for _ in range(8):
        engine.find_gradients()
        engine.update()
    torch.testing.assert_close(engine.state(), replayed, rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("rung", [*RUNGS, "tuned PyTorch", "tuned PyTorch on a T4"])
def test_it_learns_on_a_side_stream(rung, device, monkeypatch):
    if rung.endswith("T4"):
        monkeypatch.setenv("LADDER_CARD", "t4")
    noise, colours = Images.random(1280), torch.randint(128, (10, 3, 1, 1), dtype=torch.uint8)
    pixels = noise.pixels // 2 + colours[noise.labels.long()]
    images = dataclasses.replace(noise, pixels=pixels).to(device)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        train, test = images[:1024], images[1024:]
        if rung in RUNGS:
            engine = new_engine(Recipe(), train, rung=rung)
        else:
            engine = TunedTorchEngine(Recipe(), train, compiled=False)
        for _ in range(12):
            started(engine, train, 128)
            for _ in range(8):
                engine.step()
        assert (engine.logits(test.pixels).argmax(dim=1) == test.labels).float().mean() > 0.8


@pytest.mark.parametrize(("card", "dtype"), [("t4", torch.float16), ("a100", torch.bfloat16)])
def test_the_peer_computes_in_what_the_cards_tensor_cores_take(card, dtype, monkeypatch):
    monkeypatch.setenv("LADDER_CARD", card)
    assert TunedTorchEngine(Recipe(batch_size=4), Images.random(4), compiled=False).dtype == dtype


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda i: new_engine(Recipe(), i), "4 images do not fill a batch_size of 128"),
        (lambda i: new_engine(Recipe(), i, "cudnn"), "backend must be"),
        (lambda i: new_engine(Recipe(), i, rung="best"), "rung must be one of"),
        (lambda i: new_engine(Recipe(), i, "emulator", "cudnn_nchw"), "needs a GPU"),
        (lambda i: Recipe(batch_size=0), "batch_size must be 1 or more"),
        (lambda i: Images(i.pixels.float(), i.labels), "pixels must be uint8"),
        (lambda i: Images(i.pixels.permute(0, 2, 3, 1), i.labels), "pixels must have shape"),
        (lambda i: Images(i.pixels.transpose(2, 3), i.labels), "pixels must be contiguous"),
        (lambda i: Images(i.pixels, i.labels[1:]), "labels must have shape"),
        (lambda i: Images(i.pixels, i.labels + 10), "labels must be 0 to 9"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(Images.random(4))
