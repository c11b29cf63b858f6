"""Each graded case fails on the faulty kernel, so a plain copy of it earns nothing."""

import pytest
import torch
import torch.nn.functional as F

from phase3_tiled.debug import argmax, column_sums, pooling, smoothing
from utils import emulator
from utils.checking import check, check_exact
from utils.testing.full_size import check_full_size
from utils.testing.technique import assert_coalesced, counts_of

LARGE = (7_000_000, 1024)  # over 2^32 elements


@pytest.mark.emulator  # a GPU lets a small overrun pass
@pytest.mark.exercise("debug_pooling")
@pytest.mark.parametrize("shape", [(5, 5), (3, 8), (40, 131), (3, 2063), (2063, 3)], ids=str)
def test_pooling(shape):
    check_pooling(torch.randn(shape))
    if shape == (5, 5):
        check_full_size(pooling, emulator.lazy_tensor([9999, 9999]))


def check_pooling(x):
    check_exact(pooling, lambda x: F.max_pool2d(x[None], 2, ceil_mode=True)[0], x)


def smoothed(x, passes):
    for _ in range(passes):
        padded = F.pad(x, (1, 1), mode="replicate")
        x = 0.25 * (padded[:, :-2] + padded[:, 2:]) + 0.5 * x
    return x


@pytest.mark.emulator  # a GPU may be lucky
@pytest.mark.exercise("debug_smoothing")
@pytest.mark.parametrize(("width", "passes"), [(64, 2), (7, 1), (1024, 9)])
def test_smoothing(width, passes):
    check(smoothing, smoothed, torch.randn(3, width), passes, reduction=3 * passes)
    if width == 1024:
        check(smoothing, smoothed, torch.randn(1031, 7), 1, reduction=3)
        check_full_size(smoothing, emulator.lazy_tensor(LARGE), 1)


def check_argmax(scores):
    check_exact(argmax, lambda scores: scores.argmax(1).int(), scores)


@pytest.mark.exercise("debug_argmax")
@pytest.mark.parametrize("width", [100, 5, 3001])
def test_argmax_of_log_probabilities(width, device):
    scores = torch.randn(20, width).log_softmax(1)
    scores[0, :-1], scores[1] = -torch.inf, -torch.inf
    scores[2] *= 1e30
    check_argmax(scores.to(device))


@pytest.mark.exercise("debug_argmax")
def test_argmax_takes_the_first_of_equals(device):
    check_argmax(torch.randint(1, 20, (40, 200)).float().to(device))
    check_argmax(torch.randint(1, 4, (1031, 9)).float().to(device))
    check_full_size(argmax, emulator.lazy_tensor(LARGE))


def check_column_sums(rows, columns, device="cpu"):
    x = torch.randint(1, 100, (rows, columns)).float().to(device)
    check_exact(column_sums, lambda x: x.sum(0), x)


@pytest.mark.emulator
@pytest.mark.exercise("debug_column_sums")
def test_column_sums_use_their_sectors():
    check_column_sums(1, 1)
    check_column_sums(333, 45)
    check_column_sums(5, 1063)
    check_full_size(column_sums, emulator.lazy_tensor(LARGE[::-1]))
    check_full_size(column_sums, emulator.lazy_tensor([2**27, 64]), may_be_narrow=True)
    assert_coalesced(counts_of(check_column_sums, 256, 256), "load")


@pytest.mark.emulator
@pytest.mark.exercise("debug_column_sums")
def test_column_sums_still_fill_the_card():
    with emulator.listing_launches() as launches:
        assert_coalesced(counts_of(check_column_sums, 2048, 128), "load")
    each = max(launch.threads for launch in launches) / 128
    assert each >= 8, (
        f"A column has {each:.0f} of the grid's threads, and had 32. A few thousand threads leave "
        "most of a card idle: let several share a column's rows."
    )


@pytest.mark.gpu
def test_the_mended_kernels_on_a_gpu(device):
    check_pooling(torch.randn(401, 1131, device=device))
    check(smoothing, smoothed, torch.randn(500, 1000, device=device), 9, reduction=27)
    check_column_sums(3333, 1045, device)
