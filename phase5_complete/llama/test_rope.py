import pytest
import torch

import phase1_baseline
from phase5_complete import rope
from utils import emulator
from utils.checking import check
from utils.operators.tensors import FLOATS
from utils.testing import contracts
from utils.testing.full_size import check_full_size

graded = pytest.mark.exercise("rope")
each_form = pytest.mark.parametrize("function", [rope, phase1_baseline.rope])


def random_inputs(device, dtype, *shape):
    return torch.randn(shape).to(device, dtype), torch.randint(200, shape[::2]).to(device)


@graded
@pytest.mark.parametrize("dtype", FLOATS)
def test_matches_pytorch(device, dtype):
    long = (1031, 1, 1, 2), (1, 1031, 1, 2), (1, 1, 1031, 2), (1, 1, 2, 2062)
    for shape in ((1, 1, 1, 2), (2, 9, 37, 64), (3, 17, 5, 22), (1, 2, 3, 256), *long):
        x, positions = random_inputs(device, dtype, *shape)
        check(rope, phase1_baseline.rope, x, positions)
        check(rope, phase1_baseline.rope, x, positions[0], 500.0)


@graded
def test_far_positions_and_a_projections_strides(device):
    packed = torch.randn(2, 5, 7, 64).to(device, torch.bfloat16)
    positions = torch.tensor([257, 2049, 4097, 30001, 131071], device=device)
    for each in packed, packed.float():
        check(rope, phase1_baseline.rope, each[:, :, 2:5].transpose(1, 2), positions)


@graded
@pytest.mark.emulator
def test_reads_and_writes_once_in_packs(device):
    x, positions = random_inputs(device, torch.float16, 1, 16, 32, 64)
    with emulator.counting() as launches:
        check(rope, phase1_baseline.rope, x, positions)
    counts = emulator.total(launches)
    assert counts["global_load_bytes"] < 1.7 * x.nbytes, "use each angle for several heads"
    assert counts["global_store_requests"] == x.nbytes // 512, "move 16 bytes a lane"


@graded
@pytest.mark.emulator
def test_full_size():
    for shape in (
        (3, 2, 2**22 + 1, 128),
        (2**17, 1024, 1, 32),
        (1, 1, 2**24, 258),
        (4, 2, 2**22, 256),
    ):
        x = emulator.lazy_tensor(shape, torch.float16)
        check_full_size(rope, x, emulator.lazy_tensor(shape[::2], torch.int64))


@each_form
def test_known_values(device, function):
    x, one = torch.tensor([[[[1.0, 2, 3, 4]]]], device=device), torch.tensor([1], device=device)
    wanted = [-1.9841, 1.9599, 2.4624, 4.0198]
    assert function(x, one).flatten().tolist() == pytest.approx(wanted, abs=1e-4)
    turned = function(x.new_tensor([[[[1, 0]]]]).bfloat16(), 257 * one)
    assert turned.flatten().tolist() == pytest.approx([0.8193, -0.5734], abs=3e-3)


def test_views_frequencies_and_empty_input(device):
    x, positions = random_inputs(device, torch.float16, 2, 3, 4, 32)
    offset = torch.randn(x.numel() + 1).to(x)[1:].view_as(x)
    for view in (offset, x.mT.contiguous().mT, x[:1].expand_as(x), x[:, :0]):
        check(rope, phase1_baseline.rope, view, positions.T.contiguous().T.int())
    check(rope, phase1_baseline.rope, x, positions[:1], frequencies=torch.rand(16, device=device))


def test_bad_arguments_are_named(device):
    x, positions = random_inputs(device, torch.float32, 2, 3, 4, 8)
    for error, message, call in [
        (ValueError, "an even D", lambda: rope(x[..., 1:], positions)),
        (ValueError, r"positions must be \[4\] or \[2, 4\]", lambda: rope(x, positions.T)),
        (TypeError, "positions must be int64", lambda: rope(x, positions.float())),
        (ValueError, "theta must be positive", lambda: rope(x, positions, 0.0)),
        (ValueError, "frequencies must have", lambda: rope(x, positions, frequencies=x[0, 0, 0])),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_is_a_well_behaved_torch_operator(device):
    inputs = random_inputs(device, torch.float32, 2, 3, 4, 8)
    torch.library.opcheck(torch.ops.phase5_complete.rope, (*inputs, 100.0, None))
    contracts.check_traces_whole(rope, *inputs)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "contract",
    [contracts.check_side_stream, contracts.check_graph_replay, contracts.check_second_gpu],
)
def test_streams_graphs_and_devices(device, contract):
    contract(rope, *random_inputs(device, torch.float16, 2, 4, 9, 64))
