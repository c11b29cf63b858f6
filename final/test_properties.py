"""The embedding, the Transformer and the MNIST network, over sizes, strides and dtypes."""

import pytest
import torch
from hypothesis import strategies as st

from final.cnn import MnistCnn
from final.transformer import OptimizedTransformer
from final.transformer.embedding import embed
from phase1_baseline import Transformer
from utils.checking import check, compare
from utils.operators.tensors import FLOATS
from utils.testing import contracts
from utils.testing.properties import LAYOUT, LAYOUTS, for_all, laid_out, on_views

VOCABULARY = 56
ID_DTYPES = st.sampled_from([torch.int64, torch.int32])
BEYOND_A_GRID = 65_537


def plain_embed(ids, tokens, positions):
    return tokens[ids] + positions[: ids.shape[1]]


def test_embedding(device):
    sizes = st.tuples(st.integers(0, 3), st.integers(0, 9), st.integers(1, 300))

    @for_all(15, sizes, LAYOUTS, st.sampled_from(FLOATS), ID_DTYPES)
    def holds(sizes, layouts, dtype, id_dtype):
        batch, length, width = sizes
        ids = torch.randint(VOCABULARY, (batch, length)).to(device, id_dtype)
        tables = (torch.randn(rows, width).to(device, dtype) for rows in (VOCABULARY, 9))
        check(on_views(embed, layouts), plain_embed, ids, *tables)


@pytest.mark.gpu
@pytest.mark.slow
def test_embedding_of_more_than_2_to_the_31_elements(device):
    batch, length, width = 2**20 + 3, 2, 1024
    contracts.skip_without_memory(device, 3 * batch * length * width)
    ids = torch.randint(VOCABULARY, (batch, length), device=device)
    tables = [torch.randn(rows, width, device=device).half() for rows in (VOCABULARY, length)]
    assert torch.equal(embed(ids, *tables)[-4:], plain_embed(ids[-4:], *tables))


@torch.no_grad()
def check_transformer(ids, dtype, heads, head_dim, ff_size):
    sizes = dict(vocab_size=VOCABULARY, hidden_size=heads * head_dim, num_layers=1)
    sizes |= dict(num_heads=heads, ff_size=ff_size)
    baseline = Transformer(**sizes).to(ids.device, dtype).eval()
    ours = OptimizedTransformer(**sizes, backend="cuda" if ids.is_cuda else "emulator")
    ours.to(ids.device, dtype).eval().load_state_dict(baseline.state_dict())
    plain = baseline(ids)
    compare(ours(ids), baseline.double()(ids), plain, reduction=heads * head_dim + ff_size)


def test_transformer(device):
    shapes = st.tuples(st.integers(1, 3), st.integers(4, 20))
    widths = st.tuples(st.integers(1, 3), st.integers(9, 40), st.integers(9, 70))

    @for_all(6, shapes, widths, LAYOUT, st.sampled_from(FLOATS), ID_DTYPES)
    def holds(shape, widths, layout, dtype, id_dtype):
        ids = torch.randint(VOCABULARY, shape).to(device, id_dtype)
        check_transformer(laid_out(ids, layout), dtype, *widths)


@pytest.mark.gpu
@pytest.mark.slow
def test_transformer_with_more_sequences_than_a_grid_is_high(device):
    ids = torch.randint(VOCABULARY, (BEYOND_A_GRID, 2), device=device)
    check_transformer(ids, torch.float16, heads=1, head_dim=64, ff_size=96)


@pytest.mark.gpu
@pytest.mark.slow
def test_mnist_network_with_more_images_than_a_grid_is_high(device):
    model, images = MnistCnn.load(), torch.rand(BEYOND_A_GRID, 1, 28, 28, device=device)
    torch.testing.assert_close(model(images)[-4:].clone(), model(images[-4:]), rtol=0, atol=1e-4)
