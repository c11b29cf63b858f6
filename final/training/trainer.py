"""`Trainer`: one step of a language model, in 16 bits over FP32 weights."""

import copy
import gc
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from final.language import LanguageModel
from final.training.optimizer import AdamW
from utils.cards import AMPERE, card_of
from utils.operators.cuda_graphs import recording

PLAIN_STEPS = 2  # of a shape, before its capture. The first builds the kernels.
FIRST_LOSS_SCALE, STEPS_TO_DOUBLE_IT = 2.0**16, 1000


class Trainer:
    """Trains `model`, which becomes FP32, by AdamW with clipping. Only matrices decay.

    The arithmetic runs on a copy of the model in `dtype`: by default BF16, or FP16 with a loss
    scale on a card that has none, or FP32 in PyTorch on a CPU. Under `torchrun`, once the process
    group is up, the ranks' gradients are averaged.
    """

    def __init__(
        self,
        model: LanguageModel,
        lr: float = 6e-4,
        *,
        betas: tuple[float, float] = (0.9, 0.95),
        eps: float = 1e-8,
        weight_decay: float = 0.1,
        max_norm: float | None = 1.0,
        dtype: torch.dtype | None = None,
    ) -> None:
        if not isinstance(model, LanguageModel):
            raise TypeError(f"Trainer takes a LanguageModel, not {type(model).__name__}.")
        self.model, self.dtype = model.float(), dtype or usual_dtype(model)
        self.optimizer = AdamW(
            decay_groups(model),
            lr,
            betas,
            eps,
            weight_decay,
            max_norm=max_norm,
            backend=model.backend,
        )
        self.loss_scale = FIRST_LOSS_SCALE if self.dtype == torch.float16 else None
        self._finite_steps = 0

        is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        if is_distributed:
            for weight in model.parameters():
                torch.distributed.broadcast(weight.detach(), src=0)
        is_mixed = self.dtype != torch.float32
        self._working = copy.deepcopy(model).to(self.dtype) if is_mixed else model
        pairs = zip(model.parameters(), self._working.parameters(), strict=True)
        self._rounded: dict[Tensor, Tensor] = {
            weight: rounded for weight, rounded in pairs if rounded is not weight
        }
        self._versions = self._weight_versions()
        self._loss: nn.Module = _Loss(self._working)
        if is_distributed:
            self._loss = DistributedDataParallel(self._loss, gradient_as_bucket_view=True)
        self._uses_graphs = model.device.type == "cuda" and is_mixed and not is_distributed
        self._batch: tuple[Tensor, ...] = ()
        self._graph: tuple[torch.cuda.CUDAGraph, list[tuple[Tensor, Tensor | None]]] | None = None
        self._steps_of_this_shape = 0
        self._scale = torch.full((), self.loss_scale or 1.0, device=model.device)

    def step(self, ids: Tensor, targets: Tensor) -> Tensor:
        """Learns from ids [B, N] and the token after each, or -100 for none. Returns the mean loss,
        as a tensor: reading it makes the host wait for the GPU."""
        self._take_changed_weights()
        self._take_batch(ids, targets)
        self._find_gradients()
        self.optimizer.step(rounded=self._rounded, loss_scale=self.loss_scale)
        self._versions = self._weight_versions()
        if self.loss_scale:
            self._adapt_loss_scale(self.loss_scale)
        return self._last_loss.clone()

    @torch.no_grad()
    def evaluate(self, ids: Tensor, targets: Tensor) -> Tensor:
        """The mean loss, with nothing learnt."""
        self._take_changed_weights()
        return self._working.loss(ids, targets)

    def state_dict(self) -> dict[str, Any]:
        """All that resuming needs, beside the model's weights."""
        scaling = {"loss_scale": self.loss_scale, "finite_steps": self._finite_steps}
        return {"optimizer": self.optimizer.state_dict(), **scaling}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        if self.loss_scale and state["loss_scale"]:
            self._finite_steps = state["finite_steps"]
            self._set_loss_scale(state["loss_scale"])

    def _find_gradients(self) -> None:
        """A shape that comes often enough gets a CUDA graph, which spares the host's time."""
        if self._graph is None and self._uses_graphs and self._steps_of_this_shape > PLAIN_STEPS:
            self._capture()
        if self._graph is None:
            return self._forward_and_backward()
        self._graph[0].replay()
        for weight, gradient in self._graph[1]:  # the caller may have cleared them
            weight.grad = gradient

    def _capture(self) -> None:
        # Nothing older may be freed inside: without PyTorch's caching, that would be a cudaFree.
        self._working.zero_grad()
        del self._last_loss
        # If garbage kept an earlier step's autograd nodes, they would run on that step's stream.
        gc.collect()
        with recording(torch.cuda.Stream(self.model.device)) as graph:
            self._forward_and_backward()
        self._graph = graph, [(weight, weight.grad) for weight in self._working.parameters()]

    def _forward_and_backward(self) -> None:
        self._working.zero_grad()
        with torch.enable_grad():
            loss = self._loss(*self._batch)
        loss.backward(self._scale)
        self._last_loss = loss.detach()

    def _take_batch(self, ids: Tensor, targets: Tensor) -> None:
        self._working.require_batch(ids, targets)
        if not self._batch or self._batch[0].shape != ids.shape:
            self._batch = tuple(
                torch.empty(ids.shape, dtype=torch.int64, device=self.model.device)
                for _ in range(2)
            )
            self._graph, self._steps_of_this_shape = None, 0
        for kept, new in zip(self._batch, (ids, targets), strict=True):
            kept.copy_(new)
        self._steps_of_this_shape += 1

    def _take_changed_weights(self) -> None:
        """Such as `load_state_dict` leaves: the copy must follow them."""
        if self._versions != self._weight_versions():
            with torch.no_grad():
                for weight, rounded in self._rounded.items():
                    rounded.copy_(weight)
            self._versions = self._weight_versions()

    def _weight_versions(self) -> list[tuple[int, int]]:
        return [(weight._version, weight.data_ptr()) for weight in self._rounded]

    def _adapt_loss_scale(self, scale: float) -> None:
        """As large as it can be: halved when a gradient overflows, doubled after a calm spell."""
        is_finite = self.optimizer.norm is not None and bool(self.optimizer.norm.isfinite())
        self._finite_steps = (self._finite_steps + 1) * is_finite
        if self._finite_steps % STEPS_TO_DOUBLE_IT == 0:
            self._set_loss_scale(scale * 2 if is_finite else scale / 2)

    def _set_loss_scale(self, scale: float) -> None:
        self.loss_scale = scale
        self._scale.fill_(scale)


class _Loss(nn.Module):
    """DistributedDataParallel follows only a module's `forward`."""

    def __init__(self, model: LanguageModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, targets: Tensor) -> Tensor:
        return self.model.loss(ids, targets)


def decay_groups(model: nn.Module) -> list[dict[str, Any]]:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if not weights:
        raise ValueError("The model has no weight that requires a gradient.")
    return [
        {"params": [weight for weight in weights if weight.dim() > 1]},
        {"params": [weight for weight in weights if weight.dim() <= 1], "weight_decay": 0.0},
    ]


def usual_dtype(model: LanguageModel) -> torch.dtype:
    if model.device.type == "cpu" and model.backend != "emulator":
        return torch.float32
    return torch.bfloat16 if card_of(model.device).runs(AMPERE) else torch.float16
