"""Trains the spiking network. `Recipe`'s defaults are the ones that made the shipped weights."""

import dataclasses
import json
import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from final.checkpoints import reading_checkpoint, require_same_recipe, save_checkpoint, unusable
from final.snn import reference
from final.snn.surrogate import TrainableNet
from final.snn.weights import save_weights
from utils.cards import card_of
from utils.checking.precision import tf32
from utils.data import DataError
from utils.files import write_atomically
from utils.operators.cuda_graphs import Replayed

CHECKPOINT, SUMMARY = "checkpoint.pt", "training.json"
VALIDATION_SHARE = 12  # one image in twelve: 5,000 of Fashion-MNIST's 60,000
VALIDATION_BATCH = 2500
WARM_UP_SHARE = 0.05


@dataclasses.dataclass(frozen=True)
class Recipe:
    epochs: int = 40
    seed: int = 0
    timesteps: int = 4
    batch_size: int = 256
    learning_rate: float = 1e-2
    weight_decay: float = 0.05
    label_smoothing: float = 0.1
    mirrored_share: float = 0.5  # of each epoch's images
    shifted_share: float = 0.5  # moved by up to one pixel along each axis


@dataclasses.dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    loss: float
    validation_accuracy: float

    def __str__(self) -> str:
        accuracy = f"{self.validation_accuracy:.2%}"
        return f"epoch {self.number}: loss {self.loss:.4f}, validation accuracy {accuracy}"


class Trainer:
    """A run that keeps its state in `out`, and picks it up from there after an interruption.

    `pixels` and `labels` stay on their device throughout. Their last twelfth is never trained on,
    and decides which epoch's weights are kept.
    """

    def __init__(
        self, recipe: Recipe, pixels: torch.Tensor, labels: torch.Tensor, out: Path
    ) -> None:
        if len(pixels) < VALIDATION_SHARE:
            raise DataError(f"Training needs {VALIDATION_SHARE} images or more, not {len(pixels)}.")
        self.recipe, self.out, self.device = recipe, out, pixels.device
        self.fingerprint = zlib.crc32(
            pixels.cpu().numpy().tobytes() + labels.cpu().numpy().tobytes()
        )
        split = len(pixels) - len(pixels) // VALIDATION_SHARE
        self.pixels, self.labels = pixels[:split], labels[:split].long()
        self.validation = pixels[split:], labels[split:]
        self.batch_size = min(recipe.batch_size, split)

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)
            self.model = TrainableNet(recipe.timesteps).to(self.device)
        # A step reads and writes these tensors in place, so that its graph sees them change.
        self.learning_rate = torch.zeros((), device=self.device)
        self._epoch_loss = torch.zeros((), device=self.device)
        self._batch_pixels = pixels.new_empty(self.batch_size, *pixels.shape[1:])
        self._batch_labels = self.labels.new_empty(self.batch_size)
        self.optimizer = self._new_optimizer()
        self.history: list[Epoch] = []
        self.best_weights = self.model.folded_weights()
        if (out / CHECKPOINT).exists():
            self._resume()

    @property
    def best(self) -> Epoch:
        return max(self.history, key=lambda epoch: epoch.validation_accuracy)

    @property
    def steps_per_epoch(self) -> int:
        return len(self.pixels) // self.batch_size

    def train(
        self,
        on_step: Callable[[], object] = lambda: None,
        on_epoch: Callable[[Epoch], object] = lambda epoch: None,
    ) -> None:
        """Runs the epochs that are left, then writes the best one's weights and a summary."""
        # Launching a step's small kernels one by one would take longer than they run.
        replayed = Replayed(enabled=self.device.type == "cuda")
        repeatable = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        with tf32(False), repeatable:
            while len(self.history) < self.recipe.epochs:
                loss = self._run_epoch(replayed, on_step)
                weights = self.model.folded_weights()
                self.history.append(Epoch(len(self.history) + 1, loss, self._validate(weights)))
                if self.best is self.history[-1]:
                    self.best_weights = weights
                self._save_checkpoint()
                on_epoch(self.history[-1])
        save_weights(self.best_weights, self.out)
        self._save_summary()

    def _new_optimizer(self) -> torch.optim.Optimizer:
        parameters = list(self.model.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.dim() > 1]},
            {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(
            groups,
            lr=self.learning_rate,
            weight_decay=self.recipe.weight_decay,
            fused=True,
            capturable=self.device.type == "cuda",
        )

    def _run_epoch(self, replayed: Replayed, on_step: Callable[[], object]) -> float:
        epoch, steps = len(self.history), self.steps_per_epoch
        # An epoch's draws depend on its number alone, so a resumed run repeats an unbroken one.
        generator = torch.Generator().manual_seed(hash((self.recipe.seed, epoch)))
        order = torch.randperm(len(self.pixels), generator=generator).to(self.device)
        pixels, labels = augment(self.pixels[order], self.recipe, generator), self.labels[order]
        self._epoch_loss.zero_()
        for index in range(steps):
            progress = (epoch * steps + index + 0.5) / (self.recipe.epochs * steps)
            schedule = min(progress / WARM_UP_SHARE, (1 + math.cos(math.pi * progress)) / 2)
            self.learning_rate.fill_(self.recipe.learning_rate * schedule)
            batch = slice(index * self.batch_size, (index + 1) * self.batch_size)
            self._batch_pixels.copy_(pixels[batch])
            self._batch_labels.copy_(labels[batch])
            replayed(self._step)
            on_step()
        return self._epoch_loss.item() / steps

    def _step(self) -> None:
        self.optimizer.zero_grad()
        pixels, labels = self._batch_pixels, self._batch_labels
        logits = self.model(pixels) / self.recipe.timesteps
        loss = F.cross_entropy(logits, labels, label_smoothing=self.recipe.label_smoothing)
        loss.backward()
        self.optimizer.step()
        self._epoch_loss += loss.detach()

    def _validate(self, weights: dict[str, torch.Tensor]) -> float:
        pixels, labels = self.validation
        classes = [
            reference.classify(weights, batch, self.recipe.timesteps)
            for batch in pixels.split(VALIDATION_BATCH)
        ]
        return int((torch.cat(classes) == labels).sum()) / len(labels)

    def _save_checkpoint(self) -> None:
        save_checkpoint(
            self.out / CHECKPOINT,
            recipe=dataclasses.asdict(self.recipe),
            data=self.fingerprint,
            model=self.model.state_dict(),
            moments=self.optimizer.state_dict()["state"],
            history=[dataclasses.astuple(epoch) for epoch in self.history],
            best_weights=self.best_weights,
        )

    def _resume(self) -> None:
        path = self.out / CHECKPOINT
        with reading_checkpoint(path, self.device) as saved:
            require_same_recipe(path, Recipe(**saved["recipe"]), self.recipe)
            if saved["data"] != self.fingerprint:
                raise unusable(path, "was trained on other images")
            self.model.load_state_dict(saved["model"])
            moments = {"state": saved["moments"]}
            self.optimizer.load_state_dict(self.optimizer.state_dict() | moments)
            self.history = [Epoch(*epoch) for epoch in saved["history"]]
            self.best_weights = saved["best_weights"]
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate  # loading replaced it by a copy

    def _save_summary(self) -> None:
        summary = {
            "recipe": dataclasses.asdict(self.recipe),
            "training_images": len(self.pixels),
            "validation_images": len(self.validation[0]),
            "kept_epoch": dataclasses.asdict(self.best),
            "device": card_of(self.device).name if self.device.type == "cuda" else "cpu",
            "torch": str(torch.__version__),
        }
        write_atomically(self.out / SUMMARY, json.dumps(summary, indent=2) + "\n")


def augment(pixels: torch.Tensor, recipe: Recipe, generator: torch.Generator) -> torch.Tensor:
    """Mirrors some images and moves some by a pixel, a whole epoch's at once on their device."""
    count, side, _ = pixels.shape
    mirrored = torch.rand(count, 1, 1, generator=generator) < recipe.mirrored_share
    shifted = torch.rand(count, 1, 1, generator=generator) < recipe.shifted_share
    shifts = torch.randint(-1, 2, (2, count, 1, 1), generator=generator) * shifted
    down, right = shifts.to(pixels.device)

    padded = F.pad(torch.where(mirrored.to(pixels.device), pixels.flip(2), pixels), (1, 1, 1, 1))
    image = torch.arange(count, device=pixels.device).view(-1, 1, 1)
    inside = torch.arange(1, side + 1, device=pixels.device)
    return padded[image, inside.view(-1, 1) - down, inside - right]
