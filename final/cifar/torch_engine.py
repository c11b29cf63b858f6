"""The training step in PyTorch: eager for the back end without a GPU, and tuned for the peer."""

from collections.abc import Callable

import torch
import torch.nn.functional as F

from final.cifar import ranks
from final.cifar.cudnn_engine import LOSS_SCALE
from final.cifar.engine import ADAM_BETAS, ADAM_EPSILON, Images, Recipe, State, Tensors
from final.cifar.reference import ReferenceModel, normalize, pixel_moments
from utils.cards import AMPERE, card_of
from utils.operators.cuda_graphs import Replayed

EVALUATION_BATCH = 500


class TorchEngine:
    """An `Engine`: FP32, autograd and torch.optim.AdamW."""

    def __init__(self, recipe: Recipe, images: Images) -> None:
        device = images.pixels.device
        self._images, self._moments = images, pixel_moments(device)
        self.model = ReferenceModel(recipe.seed).to(device)
        self.loss_sum = torch.zeros((), device=device)
        self._optimizer = self._new_optimizer(recipe)
        self._loss_scale: torch.Tensor | None = None
        self._batches = iter(torch.empty(0))

    def begin_epoch(self, order: torch.Tensor, learning_rate: float) -> None:
        self._batches = iter(order.to(self.loss_sum.device))
        self._set_learning_rate(learning_rate)
        self.loss_sum.zero_()
        self.model.train()

    def step(self) -> None:
        self._learn(self._loss, next(self._batches))

    @torch.no_grad()
    def logits(self, pixels: torch.Tensor) -> torch.Tensor:
        self.model.eval()
        parts = pixels.to(self._moments.device).split(EVALUATION_BATCH)
        logits = torch.cat([self.model(normalize(part, self._moments)) for part in parts])
        self.model.train()
        return logits

    def state(self) -> State:
        def moments(key: str) -> Tensors:
            return {
                name: self._optimizer.state[value].get(key, torch.zeros_like(value)).cpu().clone()
                for name, value in self.model.named_parameters()
            }

        model = {name: value.cpu().clone() for name, value in self.model.state_dict().items()}
        return State(
            model=model,
            first_moment=moments("exp_avg"),
            second_moment=moments("exp_avg_sq"),
            steps=int(model["norm1.num_batches_tracked"]),
        )

    def load(self, state: State) -> None:
        self.model.load_state_dict(state["model"])
        moments = {
            index: {
                "step": torch.tensor(float(state["steps"])),
                "exp_avg": state["first_moment"][name].clone(),
                "exp_avg_sq": state["second_moment"][name].clone(),
            }
            for index, (name, _) in enumerate(self.model.named_parameters())
        }
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})

    def _new_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            self.model.parameters(), 0.0, ADAM_BETAS, ADAM_EPSILON, recipe.weight_decay
        )

    def _set_learning_rate(self, learning_rate: float) -> None:
        self._optimizer.param_groups[0]["lr"] = learning_rate

    def _loss(self, chosen: torch.Tensor) -> torch.Tensor:
        logits = self.model(normalize(self._images.pixels[chosen], self._moments))
        return F.cross_entropy(logits, self._images.labels[chosen].long())

    @torch.enable_grad()
    def _learn(self, loss_of: Callable[[torch.Tensor], torch.Tensor], chosen: torch.Tensor) -> None:
        self._optimizer.zero_grad()
        loss = loss_of(chosen)
        loss.backward(self._loss_scale)
        ranks.average(*(each.grad for each in self.model.parameters() if each.grad is not None))
        self._optimizer.step()
        self.loss_sum += loss.detach()


class TunedTorchEngine(TorchEngine):
    """PyTorch at its best on one GPU: 16 bits, channels-last, fused AdamW, and one CUDA graph."""

    def __init__(self, recipe: Recipe, images: Images, compiled: bool = True) -> None:
        super().__init__(recipe, images)
        self._chosen = torch.zeros(
            recipe.batch_size, dtype=torch.int64, device=self._moments.device
        )
        # A T4's tensor cores take no BF16.
        self.dtype = torch.bfloat16 if card_of(self._chosen.device).runs(AMPERE) else torch.float16
        if self.dtype == torch.float16:
            # Fused AdamW divides by `grad_scale`. A GradScaler would also search the gradients for
            # infinities, which our step does not pay for.
            self._loss_scale = torch.full_like(self.loss_sum, LOSS_SCALE)
            self._optimizer.grad_scale = self._loss_scale  # type: ignore[attr-defined]
        self._loss_of = torch.compile(_mixed_loss, dynamic=False) if compiled else _mixed_loss
        self._replayed = Replayed()

    def step(self) -> None:
        self._chosen.copy_(next(self._batches))
        self._replayed(lambda: self._learn(self._loss, self._chosen))

    def _new_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        for layer in self.model:
            if isinstance(layer, torch.nn.Conv2d):
                layer.bias = None  # our step skips these, so the peer is spared them too
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        return torch.optim.AdamW(
            self.model.parameters(),
            *(torch.zeros_like(self.loss_sum), ADAM_BETAS, ADAM_EPSILON, recipe.weight_decay),
            fused=True,
            capturable=True,
        )

    def _set_learning_rate(self, learning_rate: float) -> None:
        self._optimizer.param_groups[0]["lr"].fill_(learning_rate)

    def _loss(self, chosen: torch.Tensor) -> torch.Tensor:
        images = self._images
        return self._loss_of(
            self.model, images.pixels, images.labels, self._moments, chosen, self.dtype
        )


def _mixed_loss(
    model: ReferenceModel,
    pixels: torch.Tensor,
    labels: torch.Tensor,
    moments: torch.Tensor,
    chosen: torch.Tensor,
    dtype: torch.dtype,
) -> torch.Tensor:
    x = normalize(pixels[chosen], moments).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cuda", dtype, cache_enabled=False):
        return F.cross_entropy(model(x), labels[chosen].long())
