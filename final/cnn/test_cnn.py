import copy
import pickle

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F

from final.cnn import MnistCnn, fused, network, training
from utils import emulator
from utils.checking import check
from utils.checking.precision import tf32
from utils.data import DataError
from utils.testing import contracts
from utils.testing.full_size import check_full_size

REFERENCES = {
    "conv1": lambda x, w, b: F.max_pool2d(F.silu(F.conv2d(x, w, b, padding=1)), 2),
    "conv2": lambda x, w, b: F.max_pool2d(F.gelu(F.conv2d(x, w, b, padding=1)), 2),
    "fc1": lambda x, w, b: F.gelu(F.linear(x, w, b)),
    "fc2": lambda x, w, b: F.linear(x, w, b).softmax(1),
}
INPUT_SHAPES = {"conv1": (1, 28, 28), "conv2": (16, 14, 14), "fc1": (1568,), "fc2": (128,)}
LARGEST_BATCH = 5_000_001  # the images then have over 2^31 pixels, and their features pass 2^32


def check_layer(layer, batch, device, shift=0.0, step=0.0):
    """Inputs are rounded to multiples of `step`, if there is one."""

    def ours(x, weight, bias):
        return fused.FusedLayer(layer, {f"{layer}.weight": weight, f"{layer}.bias": bias})(x)

    weight = torch.randn(network.LAYERS[layer])
    terms = weight[0].numel()
    inputs = (
        torch.randn(batch, *INPUT_SHAPES[layer]),
        weight / terms**0.5,
        torch.randn(len(weight)) + shift,
    )
    if step:
        inputs = tuple((x / step).round() * step for x in inputs)
    check(ours, REFERENCES[layer], *(x.to(device) for x in inputs), reduction=terms)


@pytest.mark.exercise("cnn_fused_conv")
@pytest.mark.parametrize("layer", ["conv1", "conv2"])
def test_convolutions(layer, device):
    check_layer(layer, 3, device)
    # Far below zero both activations fall as their input rises, so pooling may not come first.
    check_layer(layer, 1, device, shift=-3.0)


@pytest.mark.emulator
@pytest.mark.exercise("cnn_fused_conv")
def test_a_convolution_works_from_shared_memory(device):
    with emulator.counting() as launches:
        check_layer("conv2", 1, device)
    counts, multiply_adds = emulator.total(launches), 14 * 14 * 32 * 144
    assert counts["global_store_bytes"] <= 4 * 32 * 7 * 7, "store the pooled pixels alone"
    assert counts["global_load_bytes"] < multiply_adds / 4, "stage the image and the weights"


@pytest.mark.exercise("cnn_classifier")
@pytest.mark.parametrize("layer", ["fc1", "fc2"])
def test_linear_layers(layer, device):
    for batch in (1, 6, 1030) if layer == "fc2" else (1, 6):
        check_layer(layer, batch, device)
    # exp() overflows. The sums are exact, so it does not matter when the large bias joins them.
    check_layer(layer, 2, device, shift=100.0, step=2**-6)


@pytest.mark.emulator
@pytest.mark.exercise("cnn_classifier")
def test_the_hidden_layer_shares_packs_of_weights_among_images(device):
    """A multiply-add loads 8 bytes by itself, and 5 if four images share the weight."""
    with emulator.counting() as launches:
        check_layer("fc1", 4, device)
    counts, multiply_adds = emulator.total(launches), 4 * 128 * 1568
    loaded = counts["global_load_bytes"]
    assert loaded < 5.5 * multiply_adds, "use each weight that you load for all kImages images"
    assert loaded > 256 * counts["global_load_requests"], "load 16 bytes a lane"


@pytest.mark.emulator
@pytest.mark.parametrize(
    "layer",
    [
        pytest.param("conv1", marks=pytest.mark.exercise("cnn_fused_conv")),
        pytest.param("conv2", marks=pytest.mark.exercise("cnn_fused_conv")),
        pytest.param("fc1", marks=pytest.mark.exercise("cnn_classifier")),
        pytest.param("fc2", marks=pytest.mark.exercise("cnn_classifier")),
    ],
)
def test_full_size(layer):
    weights = {name: torch.randn(shape) for name, shape in network.SHAPES.items()}
    x = emulator.lazy_tensor([LARGEST_BATCH, *INPUT_SHAPES[layer]])
    check_full_size(fused.FusedLayer(layer, weights), x)


def kernels_on(device):
    return "cuda" if device.type == "cuda" else "emulator"


@pytest.mark.parametrize(
    "kind", ["fused", "activations", pytest.param("triton", marks=pytest.mark.triton)]
)
def test_back_ends_agree_with_fp64(kind, device):
    backend = "triton" if kind == "triton" else kernels_on(device)
    model = MnistCnn.load(backend=backend, fuse=kind == "fused")
    assert model.backend == backend

    def reference(x):
        return network.logits({name: w.to(x) for name, w in model.weights.items()}, x).softmax(1)

    images = torch.rand(2, 1, 28, 28).to(model.device)
    with tf32(False):
        for view in (images.mT, images[:0]):
            check(model, reference, view, reduction=1568)


def test_a_copy_has_weights_of_its_own(device):
    model, images = MnistCnn.load(backend=kernels_on(device)), torch.rand(1, 1, 28, 28).to(device)
    wanted = model(images)
    copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    model.weights["fc1.weight"].zero_()
    assert all(torch.equal(clone(images), wanted) for clone in copies)


def test_the_shipped_weights_read_drawn_digits():
    one, seven, zero = pixels = torch.zeros(3, 28, 28, dtype=torch.uint8)
    one[4:24, 13:16] = 255
    seven[7:10, 6:21] = 255
    for row in range(9, 26):
        seven[row, 22 - row // 2 : 25 - row // 2] = 255
    rows, columns = torch.meshgrid(torch.arange(28) - 14, torch.arange(28) - 14, indexing="ij")
    zero[((rows / 9) ** 2 + (columns / 6) ** 2 - 1).abs() < 0.4] = 255
    assert MnistCnn.load(backend="torch").predict(pixels).tolist() == [1, 7, 0]


@pytest.mark.gpu
@pytest.mark.parametrize("contract", [contracts.check_side_stream, contracts.check_graph_replay])
def test_streams_and_graphs(contract, device):
    contract(MnistCnn.load(), torch.rand(130, 1, 28, 28, device=device))


def test_bad_arguments_are_named():
    model = MnistCnn.load(backend="emulator")
    images = torch.zeros(1, 1, 28, 28)
    for error, message, call in [
        (TypeError, "images must be float32", lambda: model(images.half())),
        (ValueError, r"images must be \[B, 1, 28, 28\]", lambda: model(images[0])),
        (ValueError, "images is on meta", lambda: model(images.to("meta"))),
        (RuntimeError, "forward-only", lambda: model(images.clone().requires_grad_())),
        (TypeError, "pixels must be uint8", lambda: model.predict(images[0])),
        (ValueError, "backend must be one of.*triton", lambda: MnistCnn.load(backend="jax")),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("fault", ["missing", "cut short", "wrong shape", "NaN", "another layer"])
def test_a_bad_weights_file_is_named(fault, tmp_path):
    path, weights = tmp_path / "mine.safetensors", network.load_weights(network.SHIPPED_WEIGHTS)
    if fault == "cut short":
        path.write_bytes(network.SHIPPED_WEIGHTS.read_bytes()[:5000])
    elif fault == "another layer":
        safetensors.torch.save_file(weights | {"bn1.weight": torch.ones(16)}, path)
    elif fault != "missing":
        weights["fc2.bias"] = torch.full((10,), torch.nan) if fault == "NaN" else torch.zeros(9)
        safetensors.torch.save_file(weights, path)
    with pytest.raises(DataError, match=r"mine\.safetensors"):
        MnistCnn.load(path)


def bars(count):
    """Ten classes that any training can tell apart: a bar at one of ten heights."""
    labels = torch.arange(count) % 10
    bar = torch.arange(28)[None, :, None] // 2 == labels[:, None, None] + 2
    return (255 * bar.expand(-1, -1, 28)).to(torch.uint8), labels.to(torch.uint8)


def test_training_learns_and_repeats_with_its_seed(tmp_path):
    files = [tmp_path / name for name in ("first", "again", "other")]
    for file, seed in zip(files, (1, 1, 2), strict=True):
        assert training.train(*bars(360), file, epochs=4, seed=seed) == 1.0
    assert files[0].read_bytes() == files[1].read_bytes() != files[2].read_bytes()
    pixels, labels = bars(10)
    assert torch.equal(MnistCnn.load(files[0], "torch").predict(pixels), labels.long())
