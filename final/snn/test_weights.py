import pytest
import torch

from final.snn.samples import random_weights
from final.snn.weights import load_weights, read_tensor, require_weights, save_weights
from utils.data import DataError

VALUES = [0.5, -1.25, 0.001, 2.0]


def read(tmp_path, content):
    path = tmp_path / "fc9.bias.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_tensor(path, (4,))


def test_saved_weights_come_back_bit_for_bit(tmp_path):
    weights = random_weights()
    weights["fc3.bias"][:3] = torch.tensor([1e-42, torch.finfo(torch.float32).max, 0.0])
    save_weights(weights, tmp_path)
    loaded = load_weights(str(tmp_path))
    assert all(torch.equal(loaded[name], weights[name]) for name in weights)
    assert len((tmp_path / "conv1.weight.txt").read_text().splitlines()) == 150


@pytest.mark.parametrize(
    "content",
    [
        "0.5\r\n-1.25\r\n0.001\r\n2\r\n",
        "0.5\r-1.25\r0.001\r2",
        "\ufeff0.5\n-1.25\n0.001\n2\n",
        "0.5\r\n-1.25\r\n0.001\r\n2\r\n".encode("utf-16"),
        "0.5 -1.25\n0.001\t2\n",
        "0.5,-1.25,0.001,2",
        "0.5, -1.25,\n0.001, 2,\n",
        "0.5;-1.25\n0.001;2\n",
        '"0.5","-1.25"\n"0.001","2"\n',
        "\n\n  0.5  \n\n-1.25\n0.001\n2\n\n",
        "# saved by numpy.savetxt\n+.5\n\N{MINUS SIGN}1.25\n1.0E-03\n2.\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert torch.equal(read(tmp_path, content), torch.tensor(VALUES))


@pytest.mark.parametrize("content", ["0,0,1,0", "0,0\n1.0,0.0"])
def test_commas_between_whole_numbers_when_nothing_else_fits(tmp_path, content):
    assert read(tmp_path, content).tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds 0 values"),
        ("1\n2\n3\n", r"holds 3 values, but its shape \[4\] needs 4"),
        ("1\n2\n3\n4\n5\n", "holds 5 values"),
        ("1\nnan\n3\n4\n", "line 2: 'nan' is not a finite"),
        ("1\n2\n-inf\n4\n", "line 3: '-inf' is not a finite"),
        ("1\n2\n3\n1e39\n", "line 4: '1e39' is not a finite"),
        ("1_0\n2\n3\n4\n", "line 1: '1_0' is not a finite"),
        ("bias\n1\n2\n3\n4\n", "line 1: 'bias' is not a finite"),
        (b"\x93NUMPY\x01\x00", "line 1: .* is not a finite"),
        ("0,5\n-1,25\n0,001\n2\n", "line 1: '0,5' is ambiguous"),
        ("0,5;1,25\n", "line 1: '0,5' is ambiguous"),  # as four values, the count would be right
        ("0.5\n1,234.5\n3\n4\n", "line 2: '1,234.5' is ambiguous"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    with pytest.raises(DataError, match=rf"fc9\.bias\.txt.*{message}"):
        read(tmp_path, content)


def test_a_missing_file_or_folder_is_named(tmp_path):
    with pytest.raises(DataError, match="nowhere is not a folder"):
        load_weights(tmp_path / "nowhere")
    save_weights(random_weights(), tmp_path)
    (tmp_path / "fc2.bias.txt").unlink()
    with pytest.raises(DataError, match=r"fc2\.bias\.txt: No such file"):
        load_weights(tmp_path)


@pytest.mark.parametrize("bad", [None, torch.zeros(5), torch.full((6,), torch.nan)])
def test_a_bad_tensor_is_named(bad):
    with pytest.raises(ValueError, match=r"conv1\.bias"):
        require_weights(random_weights() | {"conv1.bias": bad})


@pytest.mark.parametrize("name", ["bn1.weight", "fc4.bias", "conv1.running_mean", "net.0.weight"])
def test_a_layer_that_the_network_lacks_is_refused(tmp_path, name):
    save_weights(random_weights(), tmp_path)
    (tmp_path / f"{name}.txt").write_text("1\n")
    with pytest.raises(DataError, match=f"holds {name}, but the network has no such layer"):
        load_weights(tmp_path)
    with pytest.raises(ValueError, match="no such layer"):
        require_weights(random_weights() | {name: torch.ones(6)})


def test_other_files_beside_the_weights_are_left_alone(tmp_path):
    save_weights(random_weights(), tmp_path)
    for name in ("README.txt", "._fc1.bias.txt", "Copy of fc1.bias.txt", "fc1.bias (1).txt"):
        (tmp_path / name).write_text("notes")
    assert len(load_weights(tmp_path)) == 10
