import contextlib

import pytest
import torch

from final import LanguageModel
from final.generation.quantization import BITS, GROUP, pack, unpack, unpack_with_kernel
from final.generation.samples import SMALL, check_step, on_pytorch, random_model
from utils import emulator
from utils.cards import acting_as
from utils.operators.tensors import FLOATS
from utils.testing.full_size import check_full_size

pytestmark = pytest.mark.many_builds

graded = pytest.mark.exercise("decode_quantized")
each_kind = pytest.mark.parametrize("kind", BITS)


def check_unpacking(device, dtype, bits):
    for rows, columns in (9, 8), (9, 576), (2, 2072), (1031, 8):
        weight = torch.randn(rows, columns) * torch.rand(rows, 1) + torch.randn(rows, 1)
        arguments = pack(weight.to(device, dtype), bits), bits, columns, dtype
        wanted = unpack(*arguments)  # a fused multiply-add may round the other way
        rounding = torch.finfo(dtype).eps * wanted.abs().max().item()
        torch.testing.assert_close(unpack_with_kernel(*arguments), wanted, rtol=0, atol=rounding)


@graded
@each_kind
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_unpacks_as_pytorch_does(device, kind, dtype):
    check_unpacking(device, dtype, BITS[kind])


@graded
@each_kind
@pytest.mark.emulator
def test_full_size(kind):
    columns, bits = 8200, BITS[kind]
    row = pack(torch.zeros(1, columns).half(), bits)[0]
    packed = emulator.lazy_tensor([524_291, len(row)], row.dtype)
    check_full_size(unpack_with_kernel, packed, bits, columns, torch.float16)


@graded
def test_a_models_logits(device):
    """Its output layer has 8 bits. The emulator is an A100 here, for the sake of BF16."""
    with acting_as("a100") if device.type == "cpu" else contextlib.nullcontext():
        model = random_model(SMALL["qwen2"], device, torch.bfloat16).quantize("int4")
        check_step("fused", model, 6, 2)


@each_kind
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_other_models_and_dtypes(device, kind, dtype):
    check_step("fused", random_model(SMALL["gpt2"], device, dtype).quantize(kind), 4)


@each_kind
@pytest.mark.parametrize("dtype", FLOATS)
def test_each_weight_is_within_half_a_step(kind, dtype):
    """Rows: of both signs, all positive, all equal, all zero, and with a range that underflows."""
    weight, bits = torch.randn(5, 3 * GROUP), BITS[kind]
    weight[1], weight[2], weight[3], weight[4] = weight[1].abs() + 2, 0.3, 0, 1e-7 * weight[4]
    weight = weight.to(dtype)
    error = (unpack(pack(weight, bits), bits, 3 * GROUP, dtype).double() - weight).abs()
    lowest, highest = weight.double().view(5, 3, GROUP).aminmax(dim=2, keepdim=True)
    eps, smallest = torch.finfo(dtype).eps, torch.finfo(dtype).tiny * torch.finfo(dtype).eps
    half_step = (highest - lowest) / (2**bits - 1) / 2 * (1 + eps)
    rounding = eps * torch.maximum(-lowest, highest) + smallest
    assert (error.view(5, 3, GROUP) <= half_step + rounding).all()
    assert not error[2:4].any()


def test_loading_quantises_and_saving_writes_plain_weights(tmp_path):
    plain = on_pytorch(random_model(SMALL["llama"], torch.device("cpu"), torch.float32))
    plain.save(tmp_path / "plain")
    model = LanguageModel.load(tmp_path / "plain", "torch", quantize="int8")
    model.save(tmp_path / "rounded")
    ids = torch.randint(101, (1, 9))
    with torch.no_grad():
        assert torch.equal(LanguageModel.load(tmp_path / "rounded", "torch")(ids), model(ids))
        assert 0 < (model(ids).cpu() - plain(ids)).abs().max() < 0.1
    with pytest.raises(ValueError, match="quantised already"):
        model.quantize("int4")
    with pytest.raises(ValueError, match="quantize must be 'int8', 'int4' or None, not 'int3'"):
        LanguageModel.load(tmp_path / "plain", quantize="int3")
