"""`AdamW` and `Trainer`, against PyTorch's."""

import copy

import pytest
import torch

from final import AdamW, LanguageModel, Trainer
from final.language.config import Config
from final.training.optimizer import Batch
from utils import emulator
from utils.cards import acting_as
from utils.testing.full_size import PAST_UINT32, check_full_size
from utils.testing.properties import laid_out

graded = pytest.mark.exercise("adamw")


def kernels(device):
    return "cuda" if device.type == "cuda" else "emulator"


def parameters(device, sizes):
    return [torch.nn.Parameter(torch.randn(size, device=device)) for size in sizes]


def take_steps(optimizers, count, size=1.0, clip_to=None):
    """Gives each optimizer the same gradients. The last one's are clipped beforehand."""
    for _ in range(count):
        owned = [[p for group in each.param_groups for p in group["params"]] for each in optimizers]
        for alike in zip(*owned, strict=True):
            gradient = size * torch.randn_like(alike[0])
            for parameter in alike:
                parameter.grad = gradient.clone()
        if clip_to:
            torch.nn.utils.clip_grad_norm_(owned[-1], clip_to)
        for optimizer in optimizers:
            optimizer.step()
    for ours, theirs in zip(*owned, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-6)


@graded
def test_one_step_by_hand(device):
    weight = torch.nn.Parameter(torch.ones(1, device=device))
    weight.grad = torch.ones_like(weight)
    AdamW([weight], lr=0.1, weight_decay=0.5, backend=kernels(device)).step()
    assert weight.item() == pytest.approx(0.85)


@graded
@pytest.mark.parametrize(("max_norm", "size"), [(None, 1.0), (1.0, 1.0), (1.0, 1e-3)])
def test_matches_pytorch(max_norm, size, device):
    """More tensors than one launch takes. A large epsilon makes the gradients' size count."""
    ours = parameters(device, [(3, 5), 20_001, 8192, *range(1, 20)])
    settings = {"lr": 0.05, "betas": (0.8, 0.9), "eps": 1e-2, "weight_decay": 0.2}
    theirs = torch.optim.AdamW(copy.deepcopy(ours), **settings)
    take_steps(
        [AdamW(ours, **settings, max_norm=max_norm, backend=kernels(device)), theirs],
        3,
        size,
        max_norm,
    )


def test_parameters_and_gradients_may_be_views_or_empty(device):
    values = torch.randn(3, 8, device=device)
    views = [laid_out(values, how) for how in ("offset", "transposed", "stepped")]
    ours = [torch.nn.Parameter(view) for view in (*views, values[:0])]
    theirs = [torch.nn.Parameter(each.detach().clone()) for each in ours]
    for each in (*ours, *theirs):
        each.grad = values[0].expand_as(each)
    optimizers = AdamW(ours, eps=1, backend=kernels(device)), torch.optim.AdamW(theirs, eps=1)
    for optimizer in 2 * optimizers:
        optimizer.step()
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(views, theirs[:3])


@graded
@pytest.mark.emulator
def test_a_parameter_of_over_2_to_the_31_elements():
    def step(gradient, value, mean, square):
        group = AdamW([torch.zeros(1)]).param_groups[0]
        Batch(group, 1, [(gradient, value, mean, square)]).update(1.0, None, None)

    tensors = [emulator.lazy_tensor([PAST_UINT32], torch.float32) for _ in range(4)]
    check_full_size(step, *tensors, writes=tensors[1:], reads=tensors)


@graded
def test_mixed_precision(device):
    (weight,) = parameters(device, [1001])
    theirs, rounded = copy.deepcopy(weight), weight.detach().half()
    rounded.grad = (64 * torch.randn_like(weight)).half()
    theirs.grad = rounded.grad.float() / 64
    AdamW([weight], eps=1.0, lr=0.1, backend=kernels(device)).step(
        rounded={weight: rounded}, loss_scale=64
    )
    torch.optim.AdamW([theirs], eps=1.0, lr=0.1).step()
    torch.testing.assert_close(weight, theirs)
    assert torch.equal(rounded, weight.half())


def test_state_moves_to_and_from_pytorch(device):
    def groups():
        torch.manual_seed(0)
        first, second = parameters(device, [(4, 6), 9])
        return [
            {"params": [torch.nn.Parameter(first.detach().T)]},
            {"params": [second], "lr": 0.3, "maximize": True},
        ]

    ours, theirs = AdamW(groups(), backend=kernels(device)), torch.optim.AdamW(groups())
    take_steps([ours, theirs], 2)
    states = copy.deepcopy([ours.state_dict(), theirs.state_dict()])
    theirs.load_state_dict(states[0])
    ours.load_state_dict(states[1])
    take_steps([ours, theirs], 2)


@pytest.mark.parametrize("on_kernels", [False, True])
def test_an_overflow_changes_nothing(on_kernels, device):
    (weight,) = parameters(device, [5])
    before, weight.grad = weight.detach().clone(), torch.full_like(weight, torch.inf)
    optimizer = AdamW([weight], backend=kernels(device) if on_kernels else "torch")
    optimizer.step(loss_scale=2.0)
    assert torch.equal(weight, before)
    assert not optimizer.norm.isfinite()


def test_what_it_lacks_is_named():
    with pytest.raises(NotImplementedError, match="no amsgrad"):
        AdamW(parameters("cpu", [1]), amsgrad=True)


CONFIGS = {
    "gpt2": Config.gpt2(61, 32, 32, 2, 2),
    "llama": Config.llama(
        vocabulary=61, context=32, width=32, hidden=48, layers=1, heads=4, kv_heads=2
    ),
}


def losses(model, steps, **options):
    trainer, chance = Trainer(model, 1e-2, **options), torch.Generator().manual_seed(0)
    starts = torch.randint(61, (steps, 2, 1), generator=chance)
    batches = ((start + torch.arange(17)) % 61 for start in starts // 8)
    return trainer, torch.stack(
        [trainer.step(batch[:, :-1], batch[:, 1:]) for batch in batches]
    ).cpu()


def check_training(family, device, tolerance, **options):
    ours = LanguageModel(CONFIGS[family], kernels(device)).to(device)
    theirs = copy.deepcopy(ours)
    theirs.backend = "torch"
    trainer, found = losses(ours, 6, **options)
    _, wanted = losses(theirs, 6, dtype=torch.float32)
    assert wanted[-1] < 0.9 * wanted[0]
    torch.testing.assert_close(found, wanted, rtol=tolerance, atol=0)
    return trainer


@pytest.mark.parametrize("family", CONFIGS)
def test_fp32_follows_pytorch(family, device):
    check_training(family, device, 1e-3, dtype=torch.float32)


@pytest.mark.parametrize("family", CONFIGS)
def test_a_t4_trains_in_fp16_with_a_loss_scale(family, device, monkeypatch):
    monkeypatch.setattr("final.training.trainer.FIRST_LOSS_SCALE", 1024.0)
    with acting_as("t4"):
        assert check_training(family, device, 0.01).dtype == torch.float16


@pytest.mark.sm90
def test_hopper_trains_in_bf16(device):
    assert check_training("gpt2", device, 0.02).dtype == torch.bfloat16


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_model_trains_on_a_gpu_that_is_not_the_current_one(monkeypatch):
    monkeypatch.setattr("final.training.trainer.FIRST_LOSS_SCALE", 1024.0)
    check_training("gpt2", torch.device("cuda", 1), 0.02)


def test_the_loss_scale_falls_until_gradients_fit(device, monkeypatch):
    monkeypatch.setattr("final.training.trainer.FIRST_LOSS_SCALE", 2.0**30)
    model = LanguageModel(CONFIGS["gpt2"], kernels(device)).to(device)
    before = copy.deepcopy(model.state_dict())
    trainer, _ = losses(model, 2, dtype=torch.float16)
    assert trainer.loss_scale == 2**28
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_weights_that_are_loaded_later_are_trained(device):
    model, other = (LanguageModel(CONFIGS["gpt2"], "torch").to(device) for _ in range(2))
    trainer, ids = Trainer(model, dtype=torch.bfloat16), torch.arange(8)[None]
    with torch.no_grad():
        other.norm.weight *= 30
    model.load_state_dict(other.state_dict())
    assert trainer.evaluate(ids, ids + 1).item() == pytest.approx(
        other.loss(ids, ids + 1).item(), rel=0.03
    )
