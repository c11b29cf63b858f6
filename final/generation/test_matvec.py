import pytest
import torch

import phase1_baseline
from final.generation.operators import matvec
from utils import emulator
from utils.checking import check
from utils.operators.tensors import FLOATS
from utils.testing.full_size import check_full_size, check_threads_for
from utils.testing.technique import assert_coalesced, counts_of

pytestmark = pytest.mark.exercise("decode_matvec")


def random_inputs(device, dtype, batch, rows, columns):
    inputs = (
        torch.randn(batch, columns),
        torch.randn(rows, columns) / columns**0.5,
        torch.randn(rows),
    )
    return [tensor.to(device, dtype) for tensor in inputs]


@pytest.mark.parametrize("dtype", FLOATS)
def test_matches_pytorch(device, dtype):
    for batch, rows, columns in (
        (1, 1, 8),
        (1, 37, 576),
        (3, 10, 2312),
        (1, 1063, 8),
        (1031, 2, 8),
    ):
        x, weight, bias = random_inputs(device, dtype, batch, rows, columns)
        check(matvec, phase1_baseline.linear, x, weight, reduction=columns)
        options = {"activation": "swish", "residual": torch.randn(batch, rows).to(x)}
        check(matvec, phase1_baseline.linear, x, weight, bias, reduction=columns, **options)


@pytest.mark.emulator
def test_reads_each_weight_once_in_packs(device):
    x, weight, _ = random_inputs(device, torch.float16, 1, 32, 2048)
    counts = counts_of(lambda: check(matvec, phase1_baseline.linear, x, weight))
    assert counts["global_load_bytes"] <= 2 * weight.nbytes, "read each weight once"
    assert counts["global_load_bytes"] >= 500 * counts["global_load_requests"], "16 bytes a lane"
    assert_coalesced(counts, "load")


@pytest.mark.emulator
def test_full_size():
    def launches_for(batch, rows, columns):
        shapes = [batch, columns], [rows, columns]
        return check_full_size(matvec, *(emulator.lazy_tensor(s, torch.float16) for s in shapes))

    launches_for(1, 862_147, 8200)
    launches_for(65_535, 64, 40_000)
    check_threads_for(32 * 2048, "lanes, 32 to a row", launches_for(1, 2048, 2048))
