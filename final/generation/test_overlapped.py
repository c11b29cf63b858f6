import pytest
import torch

from final.generation import Decoder, kernels
from final.generation.products import Product, Role
from final.generation.samples import SMALL, check_step, random_model
from final.generation.schedule import Tuning
from final.language.model import Linear
from utils import emulator
from utils.build.launcher import Launcher
from utils.emulator import KernelFault
from utils.testing.full_size import check_full_size

pytestmark = pytest.mark.sm90
graded = pytest.mark.exercise("decode_overlapped")

# The product as a dependent launch, behind a kernel that writes one of its tensors.
BEHIND_A_WRITER = """
#define LADDER_VARIANT {variant}
#include "{source}"

using Fixed = Constants<LADDER_VARIANT>;

__global__ void writer(half* data) {{ data[0] = __float2half(1.0f); }}

void behind(half* written, Fixed::Problem product, StepLaunch launch, Ahead ahead) {{
  writer<<<1, 1, 0, launch.stream>>>(written);
  overlapped<Fixed>(product, launch, ahead);
}}

LADDER_BIND(behind)
"""


@graded
def test_a_models_logits(device):
    check_step("overlapped", random_model(SMALL["llama"], device, torch.float16), 9, 2)


@graded
@pytest.mark.emulator
def test_it_waits_for_its_input_and_not_for_its_weights(tmp_path):
    """The emulator finds a race with the kernel before exactly where a load precedes the wait."""
    linear = Linear(64, 16, bias=False).half()
    product = Product(Role.ADDED, linear, torch.ones(1, 64).half(), torch.zeros(1, 16).half())
    schedule, file = product.schedule(Tuning()), tmp_path / "behind.cu"
    variant = ", ".join(map(str, product.overlapped_launcher(schedule).variant))
    file.write_text(BEHIND_A_WRITER.format(variant=variant, source=kernels.OVERLAPPED.source))
    launcher = Launcher(file)

    def run_behind_a_writer_of(tensor):
        with torch.no_grad():
            launcher(tensor, product.arguments(schedule), True, (None, 0))

    run_behind_a_writer_of(product.x)
    run_behind_a_writer_of(product.y)
    try:
        run_behind_a_writer_of(linear.weight)
    except KernelFault as fault:
        assert fault.kind == "race"
    else:
        pytest.fail("Ask for the weights before the wait.")


@graded
@pytest.mark.emulator
def test_full_size():
    linear, x = Linear(8, 8, bias=False), torch.ones(1, 8200).half()
    linear.weight = torch.nn.Parameter(emulator.lazy_tensor([262_152, 8200], x.dtype))
    product = Product(Role.ADDED, linear, x, emulator.lazy_tensor([1, 262_152], x.dtype))

    def launch(weight):
        schedule = product.schedule(Tuning())
        product.overlapped_launcher(schedule)(product.arguments(schedule), False, (None, 0))
        return product.y

    check_full_size(launch, linear.weight)


def test_quantized(device):
    check_step("overlapped", random_model(SMALL["gpt2"], device, torch.float16).quantize("int4"), 3)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_other_kernels_wait_before_they_read(device, grouped):
    model = random_model(SMALL["llama"], device, torch.float16)
    decoder = Decoder(model, 1, 8, "fused", Tuning(grouped=grouped))
    forward, sequences = decoder._forward, decoder.sequences
    logits = forward()
    forward.activations.overlaps = True
    forward.activations.embed()
    forward.activations.attend(0)
    sequences.append_with_kernel(logits, overlaps=True)
    assert sequences.tokens[0, 1] == logits[0, :101].argmax()


@pytest.mark.parametrize("family", SMALL)
@pytest.mark.parametrize("limit", ["most_reread_bytes", "most_joined_values"])
def test_a_large_batch(device, family, limit):
    model = random_model(SMALL[family], device, torch.bfloat16)
    check_step("overlapped", model, 19, *(5, 2) * 4, grouped=True, ahead_bytes=4096, **{limit: 0})


def test_a_large_batchs_kernels_wait_before_they_read(device):
    model = random_model(SMALL["llama"], device, torch.float16)
    forward = Decoder(model, 9, 8, "fused", Tuning(most_reread_bytes=0))._forward
    plain = forward()
    forward.activations.overlaps = True
    assert torch.equal(forward(), plain)
