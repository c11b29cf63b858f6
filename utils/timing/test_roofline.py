"""Costs that were worked out on paper, and ceilings that any card must have."""

import pytest
import torch
import torch.nn.functional as F

from utils.timing.roofline import Cost, count_cost, measure_ceilings


def test_a_product_costs_two_flops_a_term_and_its_three_matrices():
    cost = count_cost(torch.mm, torch.zeros(2, 3), torch.zeros(3, 5))
    assert cost == Cost(flops=60, bytes=4 * (6 + 15 + 10))


def test_views_are_free_and_copies_are_not():
    x = torch.zeros(4, 6, dtype=torch.float16)
    assert count_cost(lambda: x.T[1:].unsqueeze(0)) == Cost(0, 0)
    assert count_cost(lambda: x.T.reshape(24)) == Cost(0, 96)


def test_a_lookup_reads_only_its_rows():
    ids, table = torch.zeros(3, dtype=torch.int64), torch.zeros(1000, 5)
    assert count_cost(F.embedding, ids, table) == Cost(0, 24 + 60 + 60)


def test_meta_tensors_cost_what_real_ones_do():
    x = torch.zeros(4, 6)
    assert count_cost(F.gelu, x.to("meta")) == count_cost(F.gelu, x) == Cost(192, 192)


@pytest.mark.gpu
@pytest.mark.slow
def test_ceilings_are_in_the_range_of_real_cards(device):
    ceilings = measure_ceilings(device)
    assert 2e10 < ceilings.bytes_per_second < 2e13
    assert 2e11 < ceilings.fp32_flops < 3e14
