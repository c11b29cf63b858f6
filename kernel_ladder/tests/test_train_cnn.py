from typer.testing import CliRunner

from final.cnn.test_cnn import bars
from kernel_ladder.commands.train import train
from utils.data.test_data import write_split


def test_the_command_trains_from_a_folder(tmp_path):
    def run():
        options = ["--data", str(tmp_path), "--out", str(tmp_path / "w"), "--epochs", "4"]
        return CliRunner().invoke(train, ["cnn", *options])

    assert "train-images-idx3-ubyte is in neither" in run().output
    for split, count in (("train", 360), ("t10k", 10)):
        images, labels = bars(count)
        write_split(tmp_path, split, images=images.numpy(), labels=labels.numpy())
    assert "Test accuracy 100.00%" in run().output
