from functools import partial

import pytest
import torch
from hypothesis import strategies as st

import phase1_baseline
from final.generation import kernels
from final.generation.operators import MOST_SPLITS, SplitAttention
from utils import emulator
from utils.checking import check
from utils.operators.tensors import FLOATS, HALVES
from utils.testing.full_size import check_full_size
from utils.testing.properties import for_all

graded = pytest.mark.exercise("decode_attention")


def random_inputs(device, dtype, heads, kv_heads, capacity, head_dim, *lengths):
    q = torch.randn(len(lengths), heads, 1, head_dim)
    keys, values = torch.randn(2, len(lengths), kv_heads, capacity, head_dim)
    return [*(x.to(device, dtype) for x in (q, keys, values)), torch.tensor(lengths).to(device) - 1]


def ours(splits, q, keys, values, positions, grouped=False):
    return SplitAttention(q.shape[1], keys, splits, grouped)(q, keys, values, positions)


def reference(q, keys, values, positions):
    seen = torch.arange(keys.shape[2], device=q.device) <= positions[:, None, None, None]
    return phase1_baseline.attention(q, keys, values.where(seen.mT, 0), seen, enable_gqa=True)


def check_attention(splits, *inputs, grouped=False):
    check(partial(ours, splits, grouped=grouped), reference, *inputs, reduction=inputs[1].shape[2])


@graded
@pytest.mark.parametrize("dtype", FLOATS)
def test_matches_pytorch(device, dtype):
    check_attention(1, *random_inputs(device, dtype, 2, 2, 300, 64, 300, 129))
    check_attention(3, *random_inputs(device, dtype, 6, 2, 420, 24, 401))
    check_attention(5, *random_inputs(device, dtype, 2, 1, 100, 128, 97, 40))
    check_attention(None, *random_inputs(device, dtype, 1, 1, 200, 256, 150))
    check_attention(MOST_SPLITS, *random_inputs(device, dtype, 1, 1, 2100, 16, 2063))
    if dtype == torch.float16 and not kernels.GROUPED_ATTENTION.why_not_on(device):
        # It calls joined() on rows that the exercise's hand_in() did not write.
        check_attention(2, *random_inputs(device, dtype, 4, 1, 300, 64, 290), grouped=True)


@graded
def test_unused_slots_and_idle_splits_have_no_effect(device):
    q, keys, values, positions = random_inputs(device, torch.float16, 2, 1, 200, 64, 1, 3, 70)
    for row, position in enumerate(positions.tolist()):
        keys[row, :, position + 1 :] = values[row, :, position + 1 :] = torch.nan
    for splits in (1, 7):
        check_attention(splits, q, keys, values, positions)


@graded
@pytest.mark.parametrize("offset", [-3000, 3000])
def test_scores_far_from_zero(device, offset):
    """Every exponential overflows or vanishes, unless the largest score is subtracted first."""
    q, keys, values, positions = random_inputs(device, torch.float16, 1, 1, 330, 16, 330, 5)
    q[..., 0], keys[..., 0] = 4.0, offset
    check_attention(2, q, keys, values, positions)
    keys[:, :, 4, 0] += 500  # one key wins outright
    check_attention(2, q, keys, values, positions)


@graded
@pytest.mark.emulator
@pytest.mark.parametrize(("batch", "length"), [(64, 2**15 + 1), (9000, 300)])
def test_full_size(batch, length):
    """A cache of over 2^31 values: in long sequences, and in many."""
    cache = emulator.lazy_tensor([batch, 8, length, 128], torch.float16)
    q, positions = (
        emulator.lazy_tensor([batch, 8, 1, 128], cache.dtype),
        torch.full([batch], length),
    )
    check_full_size(partial(ours, MOST_SPLITS), q, cache, cache, positions - 1)


class TestGrouped:
    @pytest.fixture(autouse=True)
    def on_a_card_that_can(self, device):
        if reason := kernels.GROUPED_ATTENTION.why_not_on(device):
            pytest.skip(reason)

    @pytest.mark.parametrize("dtype", HALVES)
    def test_any_group_head_and_length_with_nan_in_the_unused_slots(self, device, dtype):
        lengths = st.lists(st.integers(1, 420), min_size=1, max_size=3)
        groups, splits = st.sampled_from([1, 3, 8, 9, 17]), st.sampled_from([None, 1, 3])

        @for_all(30, groups, st.integers(1, 3), st.integers(1, 16), lengths, splits)
        def holds(group, kv_heads, octets, lengths, splits):
            sizes = group * kv_heads, kv_heads, max(lengths) + group % 2, 8 * octets
            q, keys, values, positions = random_inputs(device, dtype, *sizes, *lengths)
            for row, length in enumerate(lengths):
                keys[row, :, length:] = values[row, :, length:] = torch.nan
            check_attention(splits, q, keys, values, positions, grouped=True)

    @pytest.mark.parametrize("offset", [-3000, 3000])
    def test_each_head_has_its_own_largest_score(self, device, offset):
        q, keys, values, positions = random_inputs(device, torch.float16, 4, 1, 700, 16, 700, 5)
        q[..., 0], keys[..., 0] = torch.tensor([[4.0], [-4.0], [0.0], [1.0]]).to(q), offset
        keys[:, :, 600, 0] += 500
        check_attention(2, q, keys, values, positions, grouped=True)

    @pytest.mark.emulator
    def test_a_shared_key_is_read_once(self, device):
        q, keys, values, positions = random_inputs(device, torch.float16, 8, 1, 1024, 64, 1024)
        with emulator.counting() as launches:
            ours(1, q, keys, values, positions, grouped=True)
        assert (
            1
            <= emulator.total(launches[:1])["global_load_bytes"] / (keys.nbytes + values.nbytes)
            < 1.1
        )

    @pytest.mark.emulator
    def test_a_cache_of_over_four_billion_values(self):
        cache = emulator.lazy_tensor([130, 8, 2**15 + 1, 128], torch.float16)
        q, positions = (
            emulator.lazy_tensor([130, 32, 1, 128], cache.dtype),
            torch.full([130], 2**15),
        )
        check_full_size(partial(ours, MOST_SPLITS, grouped=True), q, cache, cache, positions)
