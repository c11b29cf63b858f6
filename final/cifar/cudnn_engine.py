"""One training step as one CUDA graph: gather, forward, loss, backward and Adam."""

import torch

from final.cifar import kernels, ranks
from final.cifar.engine import ADAM_BETAS, ADAM_EPSILON, Images, Recipe, State
from final.cifar.network import Design, Network
from final.cifar.parameters import FlatGroup
from final.cifar.reference import CLASSES, ReferenceModel, pixel_moments
from utils.operators.cuda_graphs import Replayed

# Gradients are computed this many times too large, which lifts the small ones above FP16's
# smallest normal number, 6e-5, and still leaves room for true gradients of up to 255.
LOSS_SCALE = 256.0


class CudnnEngine:
    """An `Engine`. With images on the CPU, the emulator runs the kernels and PyTorch convolves."""

    def __init__(self, recipe: Recipe, images: Images, design: Design) -> None:
        device = images.pixels.device
        self._recipe, self._images = recipe, images
        batch = recipe.batch_size // ranks.count()

        # Whatever changes from step to step lives on the card, where a replayed graph finds it.
        self.steps = torch.zeros((), dtype=torch.int32, device=device)
        self.loss_sum = torch.zeros((), device=device)
        self._learning_rate = torch.zeros((), device=device)
        self._order = self.steps.new_zeros(len(images) // recipe.batch_size, batch).long()

        self._moments = pixel_moments(device)
        self._labels = images.labels.new_zeros(batch)
        self._to_classify = images.pixels.new_zeros(batch, *images.pixels.shape[1:])
        self._in_turn = torch.arange(batch, device=device)
        seed = recipe.seed * ranks.count() + ranks.rank()
        self.network = Network(design, batch, seed, self.steps)
        graphed = design.graphed and device.type == "cuda"
        self._step, self._update, self._classify = (Replayed(graphed) for _ in range(3))
        self._load_model(ReferenceModel(recipe.seed).state_dict())

    def begin_epoch(self, order: torch.Tensor, learning_rate: float) -> None:
        # The kernel takes row `steps % len(order)`, even if the last epoch was cut short.
        self._order.copy_(order.roll(int(self.steps) % len(order), dims=0))
        self._learning_rate.fill_(learning_rate)
        self.loss_sum.zero_()

    def step(self) -> None:
        if ranks.count() == 1:
            self._step(self._whole_step)
        else:
            self._step(self.find_gradients)
            ranks.average(*(group.gradient for group in self.network.groups))
            self._update(self.update)

    def find_gradients(self) -> None:
        """A step without its update. The gradients are left `LOSS_SCALE` times too large."""
        self._forward_and_dense_gradients()
        self.network.backward_blocks()
        self.network.fork.join()

    def logits(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self.network.output
        logits = self.loss_sum.new_empty(len(pixels), CLASSES)
        batch = len(self._to_classify)
        for first in range(0, len(pixels), batch):
            part = pixels[first : first + batch]
            self._to_classify[: len(part)] = part
            self._classify(self._forward_only)
            logits[first : first + batch] = output.product.value[: len(part), :CLASSES]
        return logits + output.bias.value

    def state(self) -> State:
        model, steps = self.network.read("master"), int(self.steps)
        for number, norm in enumerate(self.network.norms, start=1):
            model[f"norm{number}.running_mean"] = (
                norm.running_mean.cpu() + model[f"conv{number}.bias"]
            )
            model[f"norm{number}.running_var"] = norm.running_variance.cpu().clone()
            model[f"norm{number}.num_batches_tracked"] = torch.tensor(steps)
        first, second = self.network.read("first_moment"), self.network.read("second_moment")
        return State(model=model, first_moment=first, second_moment=second, steps=steps)

    def load(self, state: State) -> None:
        self._load_model(state["model"])
        self.network.write("first_moment", state["first_moment"])
        self.network.write("second_moment", state["second_moment"])
        self.steps.fill_(state["steps"])

    def _load_model(self, model: dict[str, torch.Tensor]) -> None:
        self.network.write("master", model)
        for number, norm in enumerate(self.network.norms, start=1):
            norm.running_mean.copy_(
                model[f"norm{number}.running_mean"] - model[f"conv{number}.bias"]
            )
            norm.running_variance.copy_(model[f"norm{number}.running_var"])

    def _whole_step(self) -> None:
        network = self.network
        self._forward_and_dense_gradients()
        with network.fork.aside():  # nine parameters in ten, while the convolutions go on
            self._adam(network.matrices)
        network.backward_blocks()
        network.fork.join()
        self._adam(network.vectors)
        self._adam(network.filters)
        self.steps += 1

    def update(self) -> None:
        for group in self.network.groups:
            self._adam(group)
        self.steps += 1

    def _forward_and_dense_gradients(self) -> None:
        network, output = self.network, self.network.output
        source = self._images.pixels, self._images.labels, self._order, len(self._order), self.steps
        kernels.gather_batch(source, self._moments, network.images, self._labels)
        network.forward(training=True)
        kernels.cross_entropy(
            *(output.product.value, output.bias.value, self._labels, LOSS_SCALE),
            *(output.product.gradient, output.bias.gradient, self.loss_sum, len(self._labels)),
        )
        network.backward_dense()

    def _forward_only(self) -> None:
        source = self._to_classify, self._labels, self._in_turn, 1, self.steps
        kernels.gather_batch(source, self._moments, self.network.images, self._labels)
        self.network.forward(training=False)

    def _adam(self, group: FlatGroup) -> None:
        constants = (*ADAM_BETAS, ADAM_EPSILON, self._recipe.weight_decay, 1 / LOSS_SCALE)
        kernels.adam(
            (group.master, group.first_moment, group.second_moment),
            *(group.gradient, group.rounded),
            (self._learning_rate, self.steps, *constants),
            group.count,
        )
