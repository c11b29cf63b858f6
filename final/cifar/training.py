"""Epochs, the schedule, and the checkpoint: everything that is the same for every back end."""

import dataclasses
import math
import zlib
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch

from final.backends import require_backend, resolve_backend
from final.checkpoints import reading_checkpoint, require_same_recipe, save_checkpoint, unusable
from final.cifar import ranks
from final.cifar.cudnn_engine import CudnnEngine
from final.cifar.engine import Engine, Images, Recipe
from final.cifar.network import DEFAULT_RUNG, RUNGS
from final.cifar.torch_engine import TorchEngine
from utils.data.cifar import read_cifar
from utils.files import write_atomically

CHECKPOINT, WEIGHTS = "checkpoint.pt", "weights.safetensors"


class Diverged(ArithmeticError):
    """The loss is no longer a number."""


@dataclasses.dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    loss: float
    test_accuracy: float

    def __str__(self) -> str:
        return f"epoch {self.number}: loss {self.loss:.4f}, test accuracy {self.test_accuracy:.2%}"


def load_images(place: Path | None, device: torch.device) -> tuple[Images, Images]:
    """The training and the test images. `place` is as for `read_cifar`."""
    train, test = (Images(*map(torch.from_numpy, split)) for split in read_cifar(place).values())
    return train.to(device), test.to(device)


def new_engine(
    recipe: Recipe, images: Images, backend: str = "auto", rung: str | None = None
) -> Engine:
    """`auto` is cuDNN and our kernels for images on a GPU, and PyTorch for images on the CPU."""
    resolved = resolve_backend(require_backend(backend), images.pixels.device)
    if rung is not None and rung not in RUNGS:
        raise ValueError(f"rung must be one of {', '.join(RUNGS)}, not {rung!r}.")
    if resolved != "cuda" and rung is not None and (resolved, rung) != ("emulator", DEFAULT_RUNG):
        raise ValueError(f"rung={rung!r} needs a GPU and backend='cuda', not {resolved!r}.")
    if recipe.batch_size % ranks.count():
        raise ValueError(f"{ranks.count()} ranks cannot share a batch_size of {recipe.batch_size}.")
    if len(images) < recipe.batch_size:
        raise ValueError(f"{len(images)} images do not fill a batch_size of {recipe.batch_size}.")
    if resolved == "torch":
        return TorchEngine(recipe, images)
    return CudnnEngine(recipe, images, RUNGS[rung or DEFAULT_RUNG])


class Trainer:
    """Trains `engine`, which was made from the same `recipe` and `train`.

    With `out`, it saves a checkpoint there after every epoch, and goes on from one that it finds.
    The test images decide nothing: the weights that it keeps are the last epoch's.
    """

    def __init__(
        self, engine: Engine, recipe: Recipe, train: Images, test: Images, out: Path | None = None
    ) -> None:
        self.engine, self.recipe, self.out = engine, recipe, out
        self._train, self._test = train, test
        self.steps_per_epoch = len(train) // recipe.batch_size  # the odd images sit the epoch out
        self.history: list[Epoch] = []
        if out is not None:
            labels_sum = zlib.crc32(train.labels.cpu().numpy().data)
            self._fingerprint = zlib.crc32(train.pixels.cpu().numpy().data, labels_sum)
            if (out / CHECKPOINT).exists():
                self._resume(out / CHECKPOINT)

    def train(
        self,
        on_step: Callable[[], object] = lambda: None,
        on_epoch: Callable[[Epoch], object] = lambda epoch: None,
    ) -> Epoch:
        """Runs the epochs that are left, and returns the last."""
        out = self.out if ranks.rank() == 0 else None
        for number in range(len(self.history) + 1, self.recipe.epochs + 1):
            loss = self.run_epoch(number, on_step)
            guesses = self.engine.logits(self._test.pixels).argmax(dim=1)
            accuracy = int((guesses == self._test.labels).sum()) / len(self._test)
            self.history.append(Epoch(number, loss, accuracy))
            if out is not None:
                self._save(out / CHECKPOINT)
            on_epoch(self.history[-1])
        if out is not None:
            write_atomically(out / WEIGHTS, safetensors.torch.save(self.engine.state()["model"]))
        return self.history[-1]

    def run_epoch(self, number: int, on_step: Callable[[], object] = lambda: None) -> float:
        """Returns the mean loss."""
        device, rate = self._train.pixels.device, self.recipe.learning_rate_in(number)
        # An epoch's draws depend on its number alone, so a resumed run repeats an unbroken one.
        shuffler = torch.Generator().manual_seed(hash((self.recipe.seed, number)))
        order = torch.randperm(len(self._train), generator=shuffler)
        batches = order[: self.steps_per_epoch * self.recipe.batch_size]
        shares = batches.view(self.steps_per_epoch, ranks.count(), -1)
        self.engine.begin_epoch(shares[:, ranks.rank()], rate)

        on_gpu = device.type == "cuda"
        with torch.random.fork_rng(devices=[device] if on_gpu else []):  # for PyTorch's dropout
            seed = torch.cuda.manual_seed if on_gpu else torch.default_generator.manual_seed
            seed(hash((self.recipe.seed, number, ranks.rank())))
            for _ in range(self.steps_per_epoch):
                self.engine.step()
                on_step()
        loss = self.engine.loss_sum / self.steps_per_epoch
        ranks.average(loss)
        if not math.isfinite(loss):
            raise Diverged(f"The loss of epoch {number} is {float(loss)}. That epoch is not saved.")
        return float(loss)

    def _save(self, path: Path) -> None:
        save_checkpoint(
            path,
            recipe=dataclasses.asdict(self.recipe),
            data=self._fingerprint,
            history=[dataclasses.astuple(epoch) for epoch in self.history],
            state=self.engine.state(),
        )

    def _resume(self, path: Path) -> None:
        with reading_checkpoint(path, torch.device("cpu")) as saved:
            recipe, fingerprint = Recipe(**saved["recipe"]), saved["data"]
            self.history = [Epoch(*epoch) for epoch in saved["history"]]
            self.engine.load(saved["state"])
        require_same_recipe(path, recipe, self.recipe, but_for=["epochs"])
        if len(self.history) > self.recipe.epochs:
            raise unusable(path, f"is past epoch {self.recipe.epochs} already")
        if fingerprint != self._fingerprint:
            raise unusable(path, "was trained on other images")
