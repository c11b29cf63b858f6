"""What training asks of a back end, and the state that any of them can take over from another."""

from dataclasses import dataclass
from typing import Protocol, TypedDict

import torch

from final.cifar.reference import CLASSES, COLOURS, SIDE
from utils.operators.tensors import require_shape, require_tensors

ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-8

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Recipe:
    epochs: int = 15
    seed: int = 0
    batch_size: int = 128  # of all ranks together
    learning_rate: float = 1e-3
    weight_decay: float = 1e-4
    halved_after: int = 10  # epochs

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be 1 or more, not {getattr(self, name)}.")

    def learning_rate_in(self, epoch: int) -> float:
        """Epochs count from 1."""
        return self.learning_rate / (2 if epoch > self.halved_after else 1)


@dataclass(frozen=True)
class Images:
    pixels: torch.Tensor  # uint8 [N, 3, 32, 32]
    labels: torch.Tensor  # uint8 [N]

    def __post_init__(self) -> None:
        for name, shape in (("pixels", (COLOURS, SIDE, SIDE)), ("labels", ())):
            tensor = getattr(self, name)
            require_tensors([torch.uint8], **{"pixels": self.pixels, name: tensor})
            require_shape(name, tensor, (len(self.pixels), *shape))
            if not tensor.is_contiguous():
                raise ValueError(f"{name} must be contiguous.")
        if (self.labels >= CLASSES).any():
            raise ValueError(f"labels must be 0 to {CLASSES - 1}, not {int(self.labels.max())}.")

    def __len__(self) -> int:
        return len(self.pixels)

    @staticmethod
    def random(count: int) -> "Images":
        pixels = torch.randint(256, (count, COLOURS, SIDE, SIDE), dtype=torch.uint8)
        return Images(pixels, torch.randint(CLASSES, (count,), dtype=torch.uint8))

    def __getitem__(self, chosen: slice | torch.Tensor) -> "Images":
        return Images(self.pixels[chosen].contiguous(), self.labels[chosen].contiguous())

    def to(self, device: torch.device) -> "Images":
        return Images(self.pixels.to(device), self.labels.to(device))


class State(TypedDict):
    """On the CPU, with the reference's names and shapes."""

    model: Tensors  # the reference's state_dict
    first_moment: Tensors
    second_moment: Tensors
    steps: int


class Engine(Protocol):
    """Trains on images that stay on its device. Under torchrun, the ranks average gradients."""

    def begin_epoch(self, order: torch.Tensor, learning_rate: float) -> None:
        """`order` is [steps, this rank's share of a batch]: the images that each step takes."""

    def step(self) -> None:
        """Queues one step, and does not wait for it."""

    @property
    def loss_sum(self) -> torch.Tensor:
        """Of this epoch's steps so far."""

    def logits(self, pixels: torch.Tensor) -> torch.Tensor:
        """FP32 [N, 10], without dropout and with BatchNorm's running statistics."""

    def state(self) -> State: ...

    def load(self, state: State) -> None: ...
