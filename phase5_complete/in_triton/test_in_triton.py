"""Results on a GPU or on Triton's interpreter, and always the interpreter's counts."""

import pytest
import torch
import torch.nn.functional as F

import phase1_baseline
from phase5_complete import in_triton
from utils import emulator
from utils.checking import check
from utils.testing import contracts
from utils.testing.full_size import NEEDS_A_LOOP

pytestmark = pytest.mark.triton

DTYPES = pytest.mark.parametrize("dtype", in_triton.DTYPES, ids=str)


def randn(*shape, dtype=torch.float16, device="cpu"):
    return torch.randn(shape).to(device, dtype)


def checked(operator, reference, *inputs, reduction=1):
    """Returns the counts. Without a GPU, it also asks Triton's compiler about each kernel."""
    from phase5_complete.in_triton.watching import compile_for_a_gpu, counting

    with counting() as counts:
        check(operator, reference, *inputs, reduction=reduction)
    if inputs[0].is_cpu:
        assert counts.stored_bytes > 0, "A Triton kernel must write the result."
    if not torch.cuda.is_available():
        for launch in counts.launches:
            compile_for_a_gpu(launch)
    return counts


def check_activation(gate, up):
    return checked(in_triton.gated_swish, lambda g, u: F.silu(g) * u, gate, up, reduction=16)


def check_softmax(x):
    return checked(in_triton.softmax, lambda x: x.softmax(1), x, reduction=x.shape[1])


def check_product(M, N, K, device="cpu"):
    a, b = randn(M, K, device=device), randn(K, N, device=device)
    return checked(in_triton.matmul, torch.matmul, a, b, reduction=K)


def check_attention(heads, N, D, is_causal, device="cpu"):
    def reference(q, k, v, is_causal):
        return phase1_baseline.attention(q, k, v, is_causal=is_causal)

    q, k, v = randn(3, heads, N, D, device=device)
    return checked(in_triton.attention, reference, 2 * q, k, v, is_causal, reduction=N)


def check_at_full_size(operator, *shapes, dtype=torch.float16):
    from phase5_complete.in_triton.watching import counting

    with emulator.sampling(), counting() as counts:
        out = operator(*(emulator.lazy_tensor(shape, dtype) for shape in shapes))
    assert counts.most_stored >= out.nbytes, (
        f"At full size, with inputs {shapes}, part of the output is left unwritten. {NEEDS_A_LOOP}"
    )


def assert_moves_once(counts, loaded, stored):
    assert counts.programs > 1, "One program does all the work, on one multiprocessor."
    assert loaded <= counts.loaded_bytes <= 1.1 * loaded and counts.stored_bytes <= stored, (
        f"The kernels load {counts.loaded_bytes:,} bytes and store {counts.stored_bytes:,}. The "
        f"inputs have {loaded:,}, and the result {stored:,}."
    )


@DTYPES
@pytest.mark.exercise("triton_activation")
@pytest.mark.parametrize("shape", [(4096,), (1,), (3, 7, 501)], ids=str)
def test_activation(shape, dtype, device):
    gate, up = randn(2, *shape, dtype=dtype, device=device)
    check_activation(4 * gate, up)


@pytest.mark.emulator
@pytest.mark.exercise("triton_activation")
def test_activation_moves_each_element_once():
    gate, up = randn(2, 40_000)
    counts = check_activation(gate, up)
    assert_moves_once(counts, 2 * gate.nbytes, gate.nbytes)
    assert counts.programs <= len(gate) / 100, "A program has 128 threads. Give each some elements."
    for count in in_triton.MAX_ELEMENTS, in_triton.MAX_ELEMENTS - 3:
        check_at_full_size(in_triton.gated_swish, [count], [count], dtype=torch.float32)


@DTYPES
@pytest.mark.exercise("triton_softmax")
@pytest.mark.parametrize(
    ("rows", "width"), [(4, 1024), (3, 1), (5, 777), (2, 9001), (2, 16_384), (1031, 3)]
)
def test_softmax(rows, width, dtype, device):
    x = randn(rows, width, dtype=dtype, device=device)
    x[0] += 200  # exp() overflows here, and underflows in the next row
    x[1] -= 200
    x[-1, 1::3] = -torch.inf
    check_softmax(x)


@pytest.mark.emulator
@pytest.mark.exercise("triton_softmax")
def test_softmax_reads_a_row_once():
    x = randn(40, 1000)
    assert_moves_once(check_softmax(x), x.nbytes, x.nbytes)
    for width in 63, 64, in_triton.MAX_WIDTH:
        shape = [in_triton.MAX_ELEMENTS // width, width]
        check_at_full_size(in_triton.softmax, shape, dtype=torch.float32)


@pytest.mark.exercise("triton_product")
@pytest.mark.parametrize(
    "sizes", [(128, 128, 128), (1, 1, 1), (300, 141, 77), (5, 270, 4100), (1031, 1063, 3)], ids=str
)
def test_product(sizes, device):
    check_product(*sizes, device)


@pytest.mark.emulator
@pytest.mark.exercise("triton_product")
def test_product_reuses_its_loads():
    M, N, K = 512, 256, 128
    counts = check_product(M, N, K)
    assert counts.dot_flops >= 2 * M * N * K, "Only tl.dot reaches the tensor cores."
    assert counts.programs > 1, "One program does all the work, on one multiprocessor."
    intensity = 2 * M * N * K / (counts.loaded_bytes + counts.stored_bytes)
    assert intensity >= 24, f"A byte serves {intensity:.0f} FLOPs. Take tiles of 64 x 64 or more."
    for m, n in (1_000_000, 1024), (1024, 1_000_000):
        check_at_full_size(in_triton.matmul, [m, 8], [8, n])


@pytest.mark.exercise("triton_attention")
@pytest.mark.parametrize("is_causal", [False, True], ids=["plain", "causal"])
@pytest.mark.parametrize("sizes", [(1, 128, 64), (2, 1, 64), (3, 301, 32), (1, 1031, 16)], ids=str)
def test_attention(sizes, is_causal, device):
    check_attention(*sizes, is_causal, device)


@pytest.mark.emulator
@pytest.mark.exercise("triton_attention")
def test_attention_stores_no_scores():
    N, D = 512, 32
    counts = check_attention(1, N, D, False)
    assert counts.dot_flops >= 4 * N * N * D, "Compute both products with tl.dot."
    assert counts.stored_bytes <= 2 * N * D, "Store nothing but the result, and that once."
    assert counts.programs > 1, "Share out the queries of a head among several programs."
    for shape in (in_triton.MAX_HEADS, 256, 64), (16, 1_000_000, 64):
        check_at_full_size(in_triton.attention, shape, shape, shape)


@pytest.mark.emulator
@pytest.mark.exercise("triton_attention")
def test_causal_attention_skips_hidden_keys():
    N, D = 1024, 32
    share = check_attention(1, N, D, True).dot_flops / (4 * N * N * D)
    assert 0.5 <= share <= 0.75, (
        f"Its tl.dot calls do {share:.0%} of the unmasked work, where just over half would do."
    )


@pytest.mark.parametrize("D", [16, 128])
def test_the_other_head_sizes(D, device):
    check_attention(2, 70, D, True, device)


def test_they_are_well_behaved_operators(device):
    a, b = randn(20, 32, device=device), randn(20, 16, device=device)
    check(in_triton.matmul, torch.matmul, a.T, b, reduction=20)
    assert not in_triton.matmul(a[:, :0], b[:0]).any()
    contracts.check_registration(torch.ops.phase5_complete.triton_matmul, a.T, b)
    with pytest.raises(ValueError, match=r"must be \[M, K\] and \[K, N\]"):
        in_triton.matmul(a, b)
    with pytest.raises(ValueError, match="D in"):
        in_triton.attention(*[a.T[None]] * 3)
