"""Each bitwise kernel alone, against the FP64 reference's spikes."""

import pytest
import torch
import torch.nn.functional as F

from final.snn import reference
from final.snn.model import MAX_TIMESTEPS
from final.snn.rungs.bitwise import FEATURES, Bitwise
from final.snn.samples import (
    assert_same,
    clear_cases,
    random_pixels,
    random_weights,
    widen,
    zero_weights,
)
from utils import emulator
from utils.operators.tensors import new_output, poisoned_outputs


def features_of(activity):
    """The reference's conv2 spikes, pooled, as int32 trains [N, 256]."""
    spikes = activity["conv2"]
    pooled = F.max_pool2d(spikes.flatten(0, 1), 2).view(len(spikes), -1, 256).long()
    return (pooled << torch.arange(len(spikes)).view(-1, 1, 1)).sum(dim=0).int()


def check_features(device, weights, pixels, activity):
    kernels = Bitwise(weights, len(activity["conv2"]), device)
    with poisoned_outputs():
        features = kernels.find_features(pixels.to(device))
    assert_same("spike trains", features, features_of(activity))


def check_classes(device, weights, activity):
    features = features_of(activity).to(device)
    with poisoned_outputs():
        classes = new_output([len(features)], features, torch.int64)
    Bitwise(weights, len(activity["conv2"]), device).choose_classes(features, classes)
    assert_same("classes", classes, activity["logits"].argmax(dim=1))


@pytest.mark.exercise("snn_bitwise_conv")
@pytest.mark.parametrize(("images", "timesteps"), [(1, 4), (9, 1), (1, 32)])
def test_convolutions(device, images, timesteps):
    weights = random_weights()
    check_features(device, weights, *clear_cases(weights, images, timesteps))


@pytest.mark.exercise("snn_bitwise_conv")
def test_convolutions_fire_on_exactly_the_threshold(device):
    weights = zero_weights()
    weights["conv1.bias"] = torch.tensor([1, 0.5, 0.25, 0.5 - 2**-12, 0, -1])[torch.randperm(6)]
    for channel in range(6):  # passes conv1's train on
        weights["conv2.weight"][channel, channel, 2, 2] = 1
    weights["conv2.bias"][6:] = torch.randint(0, 9, (10,)) / 8
    pixels = random_pixels(1)
    check_features(device, weights, pixels, reference.run(widen(weights), pixels, 6))


@pytest.mark.emulator
@pytest.mark.exercise("snn_bitwise_conv")
def test_conv2_runs_on_the_tensor_cores_and_only_trains_are_stored(device):
    weights = random_weights()
    with emulator.counting() as launches:
        check_features(device, weights, *clear_cases(weights, 1, timesteps=2))
    counts = emulator.total(launches)
    assert counts["tensor_core_flops"] >= 2 * (2 * 16 * 64 * 150), "conv2 should use add_product."
    assert counts["global_store_bytes"] <= 256 * 4, "Store each train once, after the last step."


@pytest.mark.exercise("snn_bitwise_fc")
@pytest.mark.parametrize(("images", "timesteps"), [(35, 4), (16, 1), (9, 7), (3, 32)])
def test_classifier(device, images, timesteps):
    weights = random_weights()
    check_classes(device, weights, clear_cases(weights, images, timesteps)[1])


@pytest.mark.exercise("snn_bitwise_fc")
def test_classifier_fires_on_exactly_the_threshold(device):
    # Sums of eighths are exact in any order, and often exactly 1.
    weights = {name: (8 * tensor).round() / 8 for name, tensor in random_weights().items()}
    pixels = random_pixels(16)
    check_classes(device, weights, reference.run(widen(weights), pixels, 4))

    # Class 1 wins only if a current of exactly 1 fires a neuron of each layer at every step.
    weights = zero_weights()
    weights["fc1.bias"][0] = weights["fc2.weight"][0, 0] = weights["fc3.weight"][1, 0] = 1
    weights["fc3.bias"][0] = 0.875
    check_classes(device, weights, reference.run(widen(weights), pixels, 4))


@pytest.mark.emulator
@pytest.mark.exercise("snn_bitwise_fc")
def test_classifier_runs_on_the_tensor_cores_and_shares_weights_between_steps(device):
    weights = random_weights()
    with emulator.counting() as launches:
        check_classes(device, weights, clear_cases(weights, 16, timesteps=4)[1])
    counts, matrices = emulator.total(launches), 256 * 120 + 120 * 84
    assert counts["tensor_core_flops"] >= 2 * 16 * 4 * matrices, "Use add_product in both layers."
    assert counts["global_load_bytes"] <= 2.5 * 4 * matrices, "Fetch a weight once for four steps."


@pytest.mark.emulator
@pytest.mark.parametrize(
    "kernel",
    [
        pytest.param("convolutions", marks=pytest.mark.exercise("snn_bitwise_conv")),
        pytest.param("classifier", marks=pytest.mark.exercise("snn_bitwise_fc")),
    ],
)
def test_full_size(device, kernel):
    """The launches are given, so the first block and the last stand for all."""
    kernels, images = Bitwise(random_weights(), MAX_TIMESTEPS, device), Bitwise.batch_size
    with emulator.sampling(blocks=2, accesses=500_000):
        if kernel == "convolutions":
            kernels.find_features(emulator.lazy_tensor([images, 28, 28], torch.uint8))
        else:
            features = emulator.lazy_tensor([images, FEATURES], torch.int32)
            kernels.choose_classes(features, new_output([images], features, torch.int64))
