"""Capture and replay, on plain PyTorch operators: no kernel of ours is needed."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from final.transformer.capture import CapturedCall
from final.transformer.graphs import GraphCache

WIDTH = 6


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def formula(a, b):
    return (a * b).tanh() + a


def random_pair(device):
    return [torch.randn(5, WIDTH).to(device) for _ in range(2)]


def captured_formula(examples, function=formula):
    function(*examples)
    return CapturedCall(function, examples)


@pytest.mark.exercise("graph_capture")
def test_a_replay_computes_on_new_inputs(graph_device):
    examples = random_pair(graph_device)
    call = captured_formula(examples)
    for inputs in (examples, random_pair(graph_device), random_pair(graph_device)):
        torch.testing.assert_close(call.replay(inputs), formula(*inputs))


@pytest.mark.exercise("graph_capture")
def test_a_replay_does_not_run_the_python_again(graph_device):
    runs = []

    def counted(a, b):
        runs.append(None)
        return formula(a, b)

    call = captured_formula(random_pair(graph_device), counted)
    runs.clear()
    inputs = random_pair(graph_device)
    torch.testing.assert_close(call.replay(inputs), formula(*inputs))
    assert not runs, "replay() must launch the graph, and not call the function"


@pytest.mark.exercise("graph_capture")
def test_the_callers_tensors_stay_the_callers(graph_device):
    examples, inputs = random_pair(graph_device), random_pair(graph_device)
    originals = copy.deepcopy([examples, inputs])
    call = captured_formula(examples)
    torch.testing.assert_close(call.replay(inputs), formula(*originals[1]))
    torch.testing.assert_close([examples, inputs], originals, msg="a caller's tensor was changed")


class Cached:
    """A small model behind a cache, used as `OptimizedTransformer` uses it."""

    def __init__(self, device, capacity=2):
        layers = nn.Linear(WIDTH, WIDTH), nn.Dropout(0.5), nn.Tanh()
        self.model = nn.Sequential(*layers).to(device).eval()
        self.cache, self.device = GraphCache(capacity), device

    def record(self, example):
        call = CapturedCall(self.model, [example])
        return lambda x, mask: call.replay([x]).clone()

    def replays(self, rows=3):
        """Makes one call, checks its result, and says whether a graph served it."""
        x = torch.randn(rows, WIDTH).to(self.device)
        result = self.cache.replay(x, None)
        if result is None:
            self.model(x)
            self.cache.capture(self.model, x, None, lambda: self.record(x))
            return False
        torch.testing.assert_close(result, self.model(x))
        return True


def test_values_changed_in_place_need_no_new_graph(graph_device):
    cached = Cached(graph_device)
    assert [cached.replays(), cached.replays()] == [False, True]
    cached.model.load_state_dict(Cached(graph_device).model.state_dict())
    assert cached.replays()
    cached.model[0].weight.data.mul_(2)
    assert cached.replays()


MOVES = {
    "new parameter": lambda m: setattr(m[0], "bias", nn.Parameter(m[0].bias + 1)),
    "new data": lambda m: setattr(m[0].weight, "data", m[0].weight + 1),
    "transposed data": lambda m: setattr(m[0].weight, "data", m[0].weight.T),
    "fewer rows": lambda m: [setattr(p, "data", p[:4]) for p in m[0].parameters()],
    "shorter bias": lambda m: setattr(m[0].bias, "data", m[0].bias[:1]),
    "repeated bias": lambda m: setattr(m[0].bias, "data", m[0].bias[:1].expand(WIDTH)),
    "no bias": lambda m: setattr(m[0], "bias", None),
    "assigned": lambda m: m.load_state_dict(copy.deepcopy(m.state_dict()), assign=True),
    "new layer": lambda m: m.__setitem__(2, nn.Sigmoid()),
    "new class": lambda m: setattr(m[2], "__class__", nn.Sigmoid),
    "one more layer": lambda m: m.append(nn.Tanh()),
}


@pytest.mark.parametrize("move", MOVES)
def test_a_moved_weight_or_a_new_layer_retires_every_graph(graph_device, move):
    cached = Cached(graph_device)
    cached.replays(3), cached.replays(4)
    MOVES[move](cached.model)
    assert [cached.replays(rows) for rows in (3, 4, 3, 4)] == [False, False, True, True]


@pytest.mark.parametrize("everywhere", [False, True])
def test_hooks_and_live_dropout_are_never_skipped(graph_device, everywhere):
    cached = Cached(graph_device)
    cached.replays()
    on_all = nn.modules.module.register_module_forward_hook
    on_one = cached.model[0].register_forward_hook
    with (on_all if everywhere else on_one)(lambda *_: None):
        assert [cached.replays(), cached.replays()] == [False, False]
    assert [cached.replays(), cached.replays()] == [False, True]
    cached.model[1].train()
    assert [cached.replays(), cached.replays()] == [False, False]


def test_a_layer_with_python_of_its_own_is_never_recorded(graph_device):
    cached = Cached(graph_device)
    cached.replays()
    nn.utils.parametrizations.weight_norm(cached.model[0])
    assert not any(cached.replays() for _ in range(3))


def test_a_full_cache_admits_only_a_shape_that_comes_back(graph_device):
    cached = Cached(graph_device, capacity=2)
    assert not any(cached.replays(rows) for rows in range(1, 9))
    assert cached.replays(2) and cached.replays(1)
    assert [cached.replays(9) for _ in range(3)] == [False, False, True]
    assert len(cached.cache) == 2
    assert cached.replays(1) and not cached.replays(2)


def test_no_capacity_means_no_graphs(graph_device):
    cached = Cached(graph_device, capacity=0)
    assert not any(cached.replays() for _ in range(3))


def test_a_graph_from_inference_mode_replays_outside_it(graph_device):
    cached = Cached(graph_device)
    with torch.inference_mode():
        cached.replays()
    assert cached.replays()


def test_threads_take_turns(graph_device):
    cached = Cached(graph_device)
    cached.replays()
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(torch.no_grad()(cached.replays), [3] * 100))


@pytest.mark.gpu
def test_a_graph_in_the_garbage_does_not_ruin_a_capture(device):
    garbage = [captured_formula(random_pair(device))]
    garbage.append(garbage)
    holder = [garbage]
    del garbage

    def makes_the_collector_run(a, b):
        holder.clear()
        if gc.isenabled():
            gc.collect()
        return formula(a, b)

    inputs = random_pair(device)
    call = CapturedCall(makes_the_collector_run, inputs)
    torch.testing.assert_close(call.replay(inputs), formula(*inputs))
    assert gc.isenabled()


def test_a_copy_starts_empty(graph_device):
    cached = Cached(graph_device)
    cached.replays()
    for clone in (copy.deepcopy(cached.cache), pickle.loads(pickle.dumps(cached.cache))):
        assert (len(clone), clone.capacity) == (0, cached.cache.capacity)
