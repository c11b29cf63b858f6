import pytest
import torch

from final.transformer.embedding import embed
from utils import emulator
from utils.checking import check
from utils.operators.tensors import FLOATS
from utils.testing import contracts
from utils.testing.full_size import check_full_size

VOCABULARY = 23


def reference(ids, tokens, positions):
    return tokens[ids] + positions[: ids.shape[1]]


def random_inputs(device, dtype=torch.float16, width=64, shape=(3, 5), vocabulary=VOCABULARY):
    tables = (torch.randn(rows, width).to(device, dtype) for rows in (vocabulary, shape[1] + 3))
    ids = torch.randint(vocabulary, shape)
    ids[0, 0], ids[-1, -1] = vocabulary - 1, 0
    return ids.to(device), *tables


@pytest.mark.exercise("embedding")
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "sizes",
    [
        *({"width": width} for width in (64, 21, 1027, 4104, 8200)),
        {"width": 8, "shape": (1030, 2)},
        {"width": 8, "shape": (2, 1030)},
        {"width": 8, "vocabulary": 70_000},
    ],
    ids=lambda sizes: "-".join(map(str, sizes.values())),
)
def test_matches_pytorch(device, dtype, sizes):
    check(embed, reference, *random_inputs(device, dtype, **sizes))


@pytest.mark.exercise("embedding")
@pytest.mark.emulator  # where a stray read is reported, and harms no later test
@pytest.mark.parametrize("unknown", [-1, VOCABULARY, 2**32 + 1])
def test_an_unknown_id_gives_a_row_of_nan(device, unknown):
    ids, tokens, positions = random_inputs(device)
    wanted = reference(ids, tokens, positions)
    ids[1, 2], wanted[1, 2] = unknown, torch.nan
    torch.testing.assert_close(embed(ids, tokens, positions), wanted, equal_nan=True)


@pytest.mark.exercise("embedding")
@pytest.mark.emulator
@pytest.mark.parametrize(
    ("batch", "length", "width"), [(1, 2**21, 4104), (1, 2**21, 4099), (70_000, 30_000, 8)]
)
def test_full_size(batch, length, width):
    """One sequence takes the last row of tables that pass 2^32 elements. Many take no memory."""
    tokens, positions = (emulator.lazy_tensor([length, width], torch.float16) for _ in range(2))
    ids = emulator.lazy_tensor([batch, length], torch.int64)
    check_full_size(
        embed, torch.full_like(ids, length - 1) if batch == 1 else ids, tokens, positions
    )


def test_views_and_empty_input(device):
    ids, tokens, positions = random_inputs(device)
    for view in (ids.T, ids.int(), ids[:1].expand(2, -1), ids[:0], ids[:, :0]):
        check(embed, reference, view, tokens[:, 1:], positions[1:, :-1])


def test_bad_arguments_are_named(device):
    ids, tokens, positions = random_inputs(device)
    for error, message, inputs in [
        (TypeError, "ids must be int64", (ids.float(), tokens, positions)),
        (ValueError, "ids is on meta", (ids.to("meta"), tokens, positions)),
        (ValueError, r"ids must be \[batch", (ids[0], tokens, positions)),
        (ValueError, "tables of one width", (ids, tokens, positions[:, 1:])),
        (ValueError, "positions only 4", (ids, tokens, positions[:4])),
    ]:
        with pytest.raises(error, match=message):
            embed(*inputs)


def with_tokens_first(tokens, ids, positions):
    return embed(ids, tokens, positions)


def test_is_a_well_behaved_torch_operator(device):
    ids, tokens, positions = random_inputs(device)
    torch.library.opcheck(torch.ops.final.embed, (ids, tokens, positions))
    contracts.check_differentiable(with_tokens_first, tokens, ids, positions)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "contract",
    [contracts.check_side_stream, contracts.check_graph_replay, contracts.check_second_gpu],
)
def test_streams_graphs_and_devices(device, contract):
    ids, tokens, positions = random_inputs(device)
    contract(with_tokens_first, tokens, ids, positions)
