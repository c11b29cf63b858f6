"""The fused products, through whole models and one at a time."""

import pytest
import torch

from final.generation.decoder import Decoder
from final.generation.products import Product, Role
from final.generation.samples import SMALL, check_step, random_model
from final.generation.schedule import Schedule, Tuning
from final.language import Config
from final.language.model import Linear, Norm
from utils import emulator
from utils.checking import check
from utils.operators.tensors import new_output
from utils.testing.full_size import check_full_size

graded = pytest.mark.exercise("decode_fused")


def check_normed_product(x, config, schedule=None):
    norm, linear = Norm(config).to(x), Linear(x.shape[1], 21, bias=False).to(x)
    gains = [torch.randn_like(each) for each in norm.parameters()]
    weight = torch.randn_like(linear.weight) / x.shape[1] ** 0.5

    def ours(x, weight, *gains):
        for parameter, value in zip(
            (linear.weight, *norm.parameters()), (weight, *gains), strict=True
        ):
            parameter.copy_(value)
        product = Product(Role.PLAIN, linear, x, new_output((len(x), 21), x), norm)
        product.launcher()(product.arguments(schedule or product.schedule(Tuning())), False)
        return product.y

    def reference(x, weight, *gains):
        function = (
            torch.nn.functional.layer_norm if config.is_gpt2 else torch.nn.functional.rms_norm
        )
        return function(x, x.shape[1:], *gains, eps=config.eps) @ weight.T

    check(ours, reference, x, weight, *gains, reduction=x.shape[1])


@graded
@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_the_norms(device, family, dtype):
    for batch, width, schedule in [(1, 8, None), (3, 1048, None), (5, 1048, Schedule(1, 7, 2, 1))]:
        config = (
            Config.gpt2(1, 1, width, 1, 1)
            if family == "gpt2"
            else Config.llama(1, 1, width, 8, 1, 1, 1)
        )
        x = (torch.randn(batch, width) + torch.randn(batch, 1)).to(device, dtype)
        for scale in (1, 2000, 0.002):  # squares that overflow FP16, and a row that eps rules
            check_normed_product(scale * x, config, schedule)


@graded
@pytest.mark.parametrize("family", SMALL)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_models_logits(device, family, dtype):
    check_step("fused", random_model(SMALL[family], device, dtype), 9, 1, 14)


@graded
@pytest.mark.emulator
def test_full_size():
    """The last sequence's slots lie past 2^32 values."""
    batch, capacity, head_dim = 8, 2**22 + 5, 256
    linear = Linear(8, 3 * head_dim, bias=False).half()
    x, q = torch.ones(batch, 8).half(), torch.zeros(batch, head_dim).half()
    cache = [emulator.lazy_tensor([batch, 1, capacity, head_dim], x.dtype) for _ in range(2)]
    heads = *cache, torch.full([batch], capacity - 1), None, 1, 1, capacity, head_dim
    product = Product(
        Role.HEADS, linear, x, q, Norm(Config.llama(1, 1, 8, 8, 1, 1, 1)).half(), heads=heads
    )

    def launch(*cache):
        product.launcher()(product.arguments(product.schedule(Tuning())), False)

    assert check_full_size(launch, *cache, writes=[q], may_be_narrow=True)[0].reaches


@pytest.mark.parametrize("lengths", [(1,), (140,), (3,) * 8, (5, 2) * 7, (5, 2) * 9])
def test_any_batch_and_length(device, lengths):
    check_step("fused", random_model(SMALL["llama"], device, torch.float16), *lengths)


@pytest.mark.parametrize("family", SMALL)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_batch_that_gains_nothing_by_fusing(device, family, dtype):
    model = random_model(SMALL[family], device, dtype)
    check_step("fused", model, *(5, 2) * 9, most_reread_bytes=0)


def test_bfloat16_and_long_rows_in_blocks_that_take_several_tiles(device):
    config = Config.llama(1400, 64, 32, 2200, 1, 2, 2)
    for dtype in (torch.bfloat16, torch.float16):
        check_step("fused", random_model(config, device, dtype), 3, 2, resident_warps=1)


@pytest.mark.emulator
def test_eight_sequences_read_the_weights_once_in_five_launches_a_layer(device):
    model = random_model(Config.llama(8, 64, 512, 512, 1, 8, 8), device, torch.float16)
    weights = sum(weight.nbytes for weight in model.parameters())
    decoder = Decoder(model, 8, 2, "fused", Tuning(most_joined_values=8 * 512))
    with emulator.counting() as launches:
        decoder.logits()
    assert len(launches) == 1 + 5 + 1
    # Each block reads the inputs too. A pass over the weights for each sequence would be 8 times.
    assert emulator.total(launches)["global_load_bytes"] < 3 * weights
