"""What a release wrote opens whole today. The release itself is run to write it."""

import dataclasses
import json
import shutil

import pytest
import safetensors.torch
import torch

from final import MnistCnn, SpikingNet
from kernel_ladder.grading.course import Course
from kernel_ladder.grading.records import read_records
from kernel_ladder.roots import own_root
from kernel_ladder.tests.released.releases import rows_of
from utils.results import load_results

pytestmark = pytest.mark.slow

ADD = "phase2_naive/vector_add.cu"
POINTS = """\
[points]            # an exercise's total; its tests keep their shares of it
vector_add = 2
fused_plain = 30

[speed_points]
fused_tuned = 10

[speed_goals]       # the speed relative to PyTorch that earns all of them
fused_tuned = 1.2
"""
PREDICT = """
import sys, torch
from final import MnistCnn, SpikingNet
from utils.data import FASHION_MNIST, open_split
pixels = torch.from_numpy(open_split(FASHION_MNIST, "test").read()[0][:200])
models = SpikingNet.load(backend="torch"), MnistCnn.load(backend="torch")
torch.save([pixels, *(model.predict(pixels) for model in models)], sys.argv[1])
"""
# Trains both networks in the working folder. With "stop", it is interrupted after one epoch.
TRAIN = """
import contextlib, sys, torch
from pathlib import Path
from final import cifar
from final.snn import training as snn

def on_epoch(epoch):
    print("trained epoch", epoch.number)
    if sys.argv[1] == "stop":
        raise KeyboardInterrupt

torch.set_num_threads(1)
torch.manual_seed(0)
pixels, labels = torch.randint(256, (24, 28, 28)).byte(), torch.randint(10, (24,)).byte()
images = cifar.Images(torch.randint(256, (8, 3, 32, 32)).byte(), labels[:8])
recipe = cifar.Recipe(epochs=2, batch_size=4)
for trainer in (
    snn.Trainer(snn.Recipe(epochs=2), pixels, labels, Path("snn")),
    cifar.Trainer(cifar.new_engine(recipe, images), recipe, images, images, Path("cifar")),
):
    with contextlib.suppress(KeyboardInterrupt):
        trainer.train(on_epoch=on_epoch)
"""


def assert_holds(today, stored, where="the file"):
    """Everything that was stored is there. Fields may have been added."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in today, f"{where} has lost {key}"
            assert_holds(today[key], value, f"{where}/{key}")
    elif isinstance(stored, list):
        assert len(today) == len(stored), where
        for index, pair in enumerate(zip(today, stored, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    else:
        assert today == stored, where


def test_a_gpu_runs_results_open_whole(released):
    path = released.root / "docs/results.json"
    stored = json.loads(path.read_bytes())
    assert stored.pop("format_version") == 1
    assert_holds(dataclasses.asdict(load_results(path)), stored)


@pytest.mark.end_to_end
def test_its_results_make_a_report(released, today, tmp_path):
    pytest.importorskip("nbconvert")
    path = released.root / "docs/results.json"
    today.ladder("report", path, "--out", "report.html", cwd=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<img" in page and json.loads(path.read_bytes())["commit"] in page


def test_its_weights_give_the_same_classes(released, tmp_path):
    released.python(PREDICT, tmp_path / "classes.pt", cwd=tmp_path)
    pixels, spiking, convolutional = torch.load(tmp_path / "classes.pt")
    snn = SpikingNet.load(released.root / "final/snn/trained", backend="torch")
    cnn = MnistCnn.load(released.root / "final/cnn/weights.safetensors", backend="torch")
    assert torch.equal(snn.predict(pixels), spiking)
    assert torch.equal(cnn.predict(pixels), convolutional)


@pytest.mark.end_to_end
def test_training_goes_on_from_its_checkpoints_as_it_would_have(released, today, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    released.python(TRAIN, "stop", cwd=old)
    shutil.copytree(old, new)
    for copy, folder in ((released, old), (today, new)):
        said = copy.python(TRAIN, "go on", cwd=folder)
        assert (said.count("trained epoch 1"), said.count("trained epoch 2")) == (0, 2)

    def outcome(folder):
        spiking = torch.load(folder / "snn/checkpoint.pt")
        weights = safetensors.torch.load_file(folder / "cifar/weights.safetensors")
        return spiking["model"], spiking["best_weights"], spiking["history"], weights

    torch.testing.assert_close(outcome(new), outcome(old))


def test_its_points_file_means_the_same(tmp_path):
    (tmp_path / "points.toml").write_text(POINTS)
    policy = Course.load(own_root(), points=tmp_path / "points.toml").policy
    assert policy.points == {"vector_add": 2, "fused_plain": 30}
    assert (policy.speed_points, policy.speed_goals) == ({"fused_tuned": 10}, {"fused_tuned": 1.2})


@pytest.mark.end_to_end
def test_its_grades_folder_opens_whole_and_is_graded_on(released, today, tmp_path):
    for name in ("right", "wrong", "late"):
        released.hand_in([ADD], tmp_path / name)
    wrong = tmp_path / "wrong" / ADD
    wrong.write_text(wrong.read_text().replace("a[i] + b[i]", "a[i] * b[i]"))
    (tmp_path / "points.toml").write_text(POINTS)
    grades, options = tmp_path / "grades", ["--only=vector_add", "--points=points.toml"]
    options += ["--out=grades", "--time-limit=600"]
    released.ladder("grade", "right", "wrong", *options, cwd=tmp_path)
    rows, seed = rows_of(grades), (grades / "seed.txt").read_text()
    assert (rows["right"]["score"], rows["wrong"]["score"]) == ("2", "0")

    records = read_records(grades)
    for name in rows:
        stored = json.loads((grades / name / "record.json").read_bytes())
        assert stored.pop("format") == 1
        assert_holds(dataclasses.asdict(records[name]), stored)

    # Those who were graded with the release's tests keep their row, or else are named.
    said = today.ladder("grade", "late", *options, cwd=tmp_path)
    assert "It leaves out right, wrong" in said or set(rows) <= set(rows_of(grades))
    assert all(read_records(grades)[name] == records[name] for name in rows)

    today.ladder("grade", "right", "wrong", *options, cwd=tmp_path)
    assert rows_of(grades) == rows | {"late": rows["right"]}
    assert (grades / "seed.txt").read_text() == seed
