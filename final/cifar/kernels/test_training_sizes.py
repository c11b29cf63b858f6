"""Each exercise's launcher at the largest sizes that training passes it, sampled."""

import pytest
import torch

from final.cifar import kernels
from final.cifar.reference import CLASSES, HIDDEN
from utils.emulator import lazy_tensor
from utils.testing.full_size import FEWEST_THREADS, NEEDS_A_LOOP, check_full_size, check_threads_for

pytestmark = pytest.mark.emulator

IMAGES = 50_000  # the whole training set as one batch
MATRIX_WEIGHTS = 2048 * 512 + 512 * 256 + 256 * 16  # Adam's largest group
# Just under the 2^30 elements that `Shape` allows: the first block's z, and the most images.
LARGEST_Z = [(2**15 - 1, 32, 32, 32), (2**25 - 1, 8, 2, 2)]


def halves(*shape):
    return lazy_tensor(shape, torch.float16)


def channels_last(images, channels, height, width):
    return halves(images, height, width, channels).permute(0, 3, 1, 2)


def pooled_like(z):
    images, channels, height, width = z.shape
    return channels_last(images, channels, height // 2, width // 2)


def norm_for(z):
    return (*(torch.ones(z.shape[1]) for _ in range(4)), 1e-5)


def step():
    return torch.zeros((), dtype=torch.int32)


def check_adam():
    state = tuple(lazy_tensor([MATRIX_WEIGHTS]) for _ in range(3))
    gradients, rounded = torch.ones(MATRIX_WEIGHTS, dtype=torch.float16), halves(MATRIX_WEIGHTS)
    settings = torch.tensor(0.1), step(), 0.9, 0.99, 1e-3, 0.1, 1.0
    arguments = state, gradients, rounded, settings, MATRIX_WEIGHTS
    check_full_size(kernels.adam, *arguments, writes=[*state, rounded])


def check_activate():
    shape = IMAGES, max(HIDDEN)
    product, hidden = halves(*shape), halves(*shape)
    arguments = product, torch.ones(shape[1]), 0.01, (0.5, 1, step()), hidden, *shape
    check_full_size(kernels.activate, *arguments, writes=[hidden])


def check_activate_backward():
    shape = IMAGES, 2056
    d_hidden, hidden, d_product = (halves(*shape) for _ in range(3))
    arguments = d_hidden, hidden, 0.01, (0.5, 1, step()), d_product, torch.zeros(shape[1]), *shape
    launches = check_full_size(
        kernels.activate_backward, *arguments, writes=[d_product], may_be_narrow=True
    )
    widest = max(launches, key=lambda launch: launch.threads)
    check_threads_for(shape[1], "columns", [widest])
    assert widest.blocks > 1, "One block does all the work. Let the grid grow with the columns."


def check_loss():
    product, d_product = (halves(IMAGES, kernels.LOGIT_COLUMNS) for _ in range(2))
    inputs = product, torch.zeros(CLASSES), lazy_tensor([IMAGES], torch.uint8), 256.0
    arguments = *inputs, d_product, torch.zeros(CLASSES), torch.zeros(()), IMAGES
    launches = check_full_size(
        kernels.cross_entropy, *arguments, writes=[d_product], may_be_narrow=True
    )
    assert any(launch.threads >= 32 for launch in launches), (
        f"Less than a warp is launched for {IMAGES:,} images. Share them among a block's threads."
    )


def check_shares_the_sums(launcher, *arguments, writes):
    """A small kernel may finish the sums, but one that outlasts its sample is summing pixels."""
    launches = check_full_size(launcher, *arguments, writes=[writes])
    for launch in launches:
        is_long = launch.is_cut_short and launch.loaded_bytes
        assert launch.threads >= FEWEST_THREADS or not is_long, (
            f"{launch.kernel} leaves a whole batch to a grid of {launch.grid} and blocks of "
            f"{launch.block}. Let the grid grow with the work."
        )
    return launches


def check_statistics(z):
    mean, variance, *running = (torch.zeros(z.shape[1]) for _ in range(4))
    arguments = z, kernels.new_parts(z.shape[1], z.device), mean, variance, (*running, 0.1)
    launches = check_shares_the_sums(kernels.batch_statistics, *arguments, writes=mean)
    loaded = sum(launch.most_loaded for launch in launches)
    assert loaded >= z.nbytes, f"Part of a z of {list(z.shape)} is never read. {NEEDS_A_LOOP}"


def check_norm_pool(z):
    pooled, winners = pooled_like(z), pooled_like(z)
    arguments = z, norm_for(z), 0.01, pooled, winners
    check_full_size(kernels.norm_pool, *arguments, writes=[pooled, winners])


def check_norm_pool_backward(z):
    launcher, gradient, dz = kernels.norm_pool_backward, pooled_like(z), channels_last(*z.shape)
    sums = kernels.new_parts(z.shape[1], z.device), torch.zeros(z.shape[1]), torch.zeros(z.shape[1])
    arguments = z, (gradient, pooled_like(z), 0.01), norm_for(z), *sums, dz
    launches = check_shares_the_sums(launcher, *arguments, writes=dz)
    # The sums take one pass over the gradient, and dz another, in a later launch.
    passes = sum(min(launch.most_loaded / gradient.nbytes, 1) for launch in launches)
    stored = sum(launch.most_stored for launch in launches[1:])
    assert passes >= 2 and stored >= dz.nbytes, (
        f"The sums or dz leave out part of a z of {list(z.shape)}. {NEEDS_A_LOOP}"
    )


def graded(exercise, check, *shapes):
    name = "-".join([check.__name__.removeprefix("check_"), *map(str, shapes)])
    return pytest.param(check, shapes, marks=pytest.mark.exercise(exercise), id=name)


@pytest.mark.parametrize(
    ("check", "shapes"),
    [
        graded("cifar_adam", check_adam),
        graded("cifar_activate", check_activate),
        graded("cifar_activate", check_activate_backward),
        graded("cifar_loss", check_loss),
        *(graded("cifar_statistics", check_statistics, z) for z in LARGEST_Z),
        *(graded("cifar_norm_pool", check_norm_pool, z) for z in LARGEST_Z),
        *(graded("cifar_norm_pool_backward", check_norm_pool_backward, z) for z in LARGEST_Z),
    ],
)
def test_full_size(check, shapes):
    check(*(channels_last(*shape) for shape in shapes))
