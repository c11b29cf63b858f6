import math

import pytest
import torch

from final.generation import Sampling
from final.generation.sampling import FAILED
from final.generation.sequences import Sequences
from utils import emulator
from utils.operators.tensors import FLOATS
from utils.testing.full_size import check_full_size

graded = pytest.mark.exercise("decode_sample")
each_form = pytest.mark.parametrize(
    "form", [pytest.param("append_with_kernel", marks=graded), "append_with_torch"]
)
ALMOST_ONE = 1 - 2**-24


def picked(form, logits, sampling, draws=None):
    """The rows' padding holds what would win, were it read."""
    batch, vocabulary = logits.shape
    sequences = Sequences(batch, 4, vocabulary, logits.device)
    sequences.start([[0] * (1 + row % 2) for row in range(batch)], 1, sampling)
    before = sequences.positions[:, None].clone()
    if draws is not None:
        sequences.draws.scatter_(1, before, torch.tensor(draws, device=logits.device)[:, None])
    getattr(sequences, form)(torch.nn.functional.pad(logits, (0, -vocabulary % 8), value=6e4))
    assert torch.equal(sequences.positions[:, None], before + 1)
    return sequences.tokens.gather(1, before + 1).flatten().tolist()


@each_form
@pytest.mark.parametrize("dtype", FLOATS)
def test_the_first_largest_logit_wins(device, form, dtype):
    for vocabulary in (1, 101, 40_003, 151_939):
        logits = (torch.randn(3, vocabulary) - 9).to(device, dtype)
        logits[1, -1] = -2
        logits[2, vocabulary // 3 :: 37] = logits[2, vocabulary // 3 :][:2] = -2
        wanted = [logits[0].cpu().argmax().item(), vocabulary - 1, vocabulary // 3]
        assert picked(form, logits, Sampling()) == wanted


@graded
@pytest.mark.parametrize(
    ("dtype", "vocabulary", "sampling"),
    [
        (torch.float32, 9001, Sampling(0.7)),
        (torch.float32, 70_001, Sampling(0.7)),
        (torch.float32, 300, Sampling(1.5, top_k=7)),
        (torch.float16, 1100, Sampling(1.0, top_p=0.6)),
        (torch.bfloat16, 1100, Sampling(2.0, top_k=40, top_p=0.5)),
    ],
)
def test_each_draw_falls_in_its_token(device, dtype, vocabulary, sampling):
    logits = (2 * torch.randn(3, vocabulary) + torch.tensor([[0], [-9], [9]])).to(device, dtype)
    draws = torch.rand(3).tolist()
    tokens = picked("append_with_kernel", logits, sampling, draws)
    for weights, draw, token in zip(sampling.weights(logits), draws, tokens, strict=True):
        shares = weights / weights.sum()
        assert 0 <= token < vocabulary and shares[token] > 0, f"token {token} was to be cut"
        assert shares[:token].sum() - 1e-5 <= draw <= shares[: token + 1].sum() + 1e-5


@each_form
def test_the_edges_of_a_draw(device, form):
    def tokens(probabilities, sampling, *draws):
        logits = torch.tensor(probabilities, device=device).log().expand(len(draws), -1)
        return picked(form, logits.bfloat16(), sampling, draws)

    assert tokens([0.2, 0.3, 0.5], Sampling(1.0, top_p=0.75), 0, 0.37, 0.38) == [1, 1, 2]
    assert tokens([0.5, 0.3, 0.2], Sampling(1.0, top_p=1e-9), ALMOST_ONE) == [0]
    assert tokens([0.4, 0.2, 0.1, 0.2, 0.1], Sampling(1.0, top_k=2), ALMOST_ONE) == [3]
    assert tokens([0.2, 0.5, 0.3], Sampling(1e-30), 0, ALMOST_ONE) == [1, 1]
    first, last = tokens([0] * 40 + [0.3, 0.1] * 500 + [0] * 90, Sampling(1.0), 0, ALMOST_ONE)
    assert (first, last) == (40, 1039)
    assert tokens([1e-12, 1], Sampling(1.0), 0.0) == [0], "a top-p of 1 cuts nothing"


@each_form
def test_rounding_never_leads_to_a_token_without_weight(device, form):
    logits = torch.randn(12, 90, device=device)
    logits[:, 60:] = -math.inf
    assert picked(form, logits, Sampling(1.0), [ALMOST_ONE] * 12) == [59] * 12


@each_form
@pytest.mark.parametrize("dtype", FLOATS)
def test_top_k_tells_neighbouring_numbers_apart(device, form, dtype):
    rising = 1 + torch.finfo(dtype).eps * torch.arange(4.0)
    logits = torch.stack([rising, -rising.flip(0)]).to(device, dtype)
    for top_k in (1, 2, 3):
        assert picked(form, logits, Sampling(1.0, top_k=top_k), [0.0, 0.0]) == [4 - top_k] * 2


@each_form
@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_logits_that_are_not_finite(device, form, temperature):
    logits = torch.full((4, 50), -math.inf, dtype=torch.float16, device=device)
    logits[1:, 30] = 1.0
    logits[1, 7], logits[2, 7] = math.nan, math.inf
    assert picked(form, logits, Sampling(temperature)) == [FAILED, FAILED, FAILED, 30]


@graded
@pytest.mark.emulator
@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_full_size(temperature):
    logits = emulator.lazy_tensor([130, 2**24], torch.float16)
    sequences = Sequences(len(logits), 2, logits.shape[1], logits.device)
    sequences.start([[0]] * len(logits), 1, Sampling(temperature))
    check_full_size(sequences.append_with_kernel, logits, writes=[sequences.positions])


@pytest.mark.parametrize(
    "bad",
    [
        {"temperature": -1},
        {"temperature": math.nan},
        {"top_k": 0},
        {"top_k": 1.5},
        {"top_p": 0},
        {"top_p": 1.1},
    ],
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Sampling(**bad)
