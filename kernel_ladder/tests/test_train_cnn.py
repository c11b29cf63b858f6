import struct

from typer.testing import CliRunner

from final.cnn.test_cnn import bars
from kernel_ladder.commands.train import train


def test_the_command_trains_from_a_folder(tmp_path):
    def run():
        options = ["--data", str(tmp_path), "--out", str(tmp_path / "w"), "--epochs", "4"]
        return CliRunner().invoke(train, ["cnn", *options])

    assert "train-images-idx3-ubyte is in neither" in run().output
    for split, count in (("train", 360), ("t10k", 10)):
        for name, array in zip(("images-idx3", "labels-idx1"), bars(count), strict=True):
            header = struct.pack(f">HBB{array.dim()}I", 0, 8, array.dim(), *array.shape)
            (tmp_path / f"{split}-{name}-ubyte").write_bytes(header + array.numpy().tobytes())
    assert "Test accuracy 100.00%" in run().output
