import pytest
import torch

import phase1_baseline
from phase5_complete import rms_norm
from utils import emulator
from utils.checking import check
from utils.operators.tensors import FLOATS
from utils.testing import contracts
from utils.testing.full_size import check_full_size

graded = pytest.mark.exercise("rms_norm")


def random_inputs(device, dtype, *shape):
    """Each row has a mean and a spread of its own, so another row's scale would show."""
    rows = (*shape[:-1], 1)
    x = torch.randn(shape) * (0.5 + torch.rand(rows)) + torch.randn(rows)
    return x.to(device, dtype), torch.randn(shape[-1]).to(device, dtype)


def check_norm(x, *others, **options):
    check(rms_norm, phase1_baseline.rms_norm, x, *others, reduction=x.shape[-1], **options)


@graded
@pytest.mark.parametrize("dtype", FLOATS)
def test_matches_pytorch(device, dtype):
    for width in (1, 59, 576, 2051, 4096, 16400):
        x, weight = random_inputs(device, dtype, 3, width)
        check_norm(x, weight)
        check_norm(x, None, residual=torch.randn(x.shape).to(x))
    check_norm(*random_inputs(device, dtype, 1031, 24))


@graded
def test_huge_and_tiny_rows(device):
    """The first row's squares overflow FP16. The second is ruled by eps."""
    x, weight = random_inputs(device, torch.float16, 2, 576)
    check_norm(3000 * x, weight)
    check_norm(0.01 * x, weight, 1e-3)


@graded
@pytest.mark.emulator
def test_reads_and_writes_each_row_once_in_packs(device):
    x, _ = random_inputs(device, torch.float16, 4, 4096)
    with emulator.counting() as launches:
        check_norm(x, None)
    counts = emulator.total(launches)
    assert counts["global_load_bytes"] < 1.1 * x.nbytes, "keep the row in registers"
    assert counts["global_store_requests"] == x.nbytes // 512, "move 16 bytes a lane"


@graded
@pytest.mark.emulator
def test_full_size():
    for rows, width in ((2**25 - 3, 256), (2**15, 100_003)):
        x = emulator.lazy_tensor([rows, width], torch.float16)
        check_full_size(rms_norm, x, torch.ones(width, dtype=torch.float16))


def test_three_and_four(device):
    x, weight = torch.tensor([[3.0, 4.0], [0.0, 1.0]], device=device)
    for function in (rms_norm, phase1_baseline.rms_norm):
        assert function(x, weight).tolist() == pytest.approx([0.0, 1.13137], abs=1e-5)


def test_views_and_empty_input(device):
    x, weight = random_inputs(device, torch.float16, 3, 64)
    offset = torch.randn(x.numel() + 1).to(x)[1:]
    for view in (offset.view_as(x), x.T.contiguous().T, x[:1].expand_as(x)):
        check_norm(view, offset[:128:2], residual=view)
    for shaped in (x[0], x[:0], x.view(1, 3, 1, 1, 64)):
        check_norm(shaped, weight)


def test_bad_arguments_are_named(device):
    x, weight = random_inputs(device, torch.float32, 2, 8)
    for error, message, call in [
        (TypeError, "weight is float16", lambda: rms_norm(x, weight.half())),
        (ValueError, "weight must have shape", lambda: rms_norm(x, weight[1:])),
        (ValueError, "residual must have", lambda: rms_norm(x, weight, residual=x[0])),
        (ValueError, "eps must be zero or more", lambda: rms_norm(x, weight, -1.0)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_is_a_well_behaved_torch_operator(device):
    x, weight = random_inputs(device, torch.float32, 3, 40)
    torch.library.opcheck(torch.ops.phase5_complete.rms_norm, (x, weight, 1e-6, x))
    contracts.check_traces_whole(rms_norm, x, weight)
    contracts.check_autocast(rms_norm, phase1_baseline.rms_norm, x.half(), weight)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "contract",
    [contracts.check_side_stream, contracts.check_graph_replay, contracts.check_second_gpu],
)
def test_streams_graphs_and_devices(device, contract):
    contract(rms_norm, *random_inputs(device, torch.float16, 9, 512))
