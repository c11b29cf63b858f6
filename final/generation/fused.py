"""A token's forward pass in five kernels a layer: four fused products, and attention."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial

from torch import Tensor

from final.generation import kernels
from final.generation.activations import Activations
from final.generation.products import Product, Role, stored_weights
from final.generation.schedule import Tuning
from utils.build.launcher import Argument
from utils.operators.tensors import new_output


class FusedForward:
    """Calling it returns the logits, in rows that are padded to a multiple of 8."""

    def __init__(self, activations: Activations, overlapped: bool, tuning: Tuning) -> None:
        self.activations, vocabulary = activations, activations.model.config.vocabulary
        padded = vocabulary + -vocabulary % kernels.OCTET
        self.logits = new_output((len(activations.x), padded), activations.x)
        q = activations.q
        self._joins_apart = len(q) > 1 and q.numel() > tuning.most_joined_values
        products = list(self._products())
        self._launches: list[Callable[[], object]] = [activations.embed]
        self.launchers = set(activations.launchers)
        if overlapped:
            tuning = dataclasses.replace(tuning, resident_warps=tuning.resident_overlapped_warps)
        for i, product in enumerate(products):
            schedule = product.schedule(tuning)
            launcher = product.overlapped_launcher(schedule) if overlapped else product.launcher()
            ahead = _ahead(products, i, tuning) if overlapped else ()
            self._launches.append(
                partial(launcher, product.arguments(schedule), activations.overlaps, ahead)
            )
            self.launchers.add(launcher)
            if product.role == Role.HEADS:
                self._launches.append(partial(activations.attend, i // 4))
                if self._joins_apart:
                    self._launches.append(activations.join)
                    self.launchers.add(kernels.JOIN_SPLITS)

    def __call__(self) -> Tensor:
        for launch in self._launches:
            launch()
        return self.logits

    def _products(self) -> Iterator[Product]:
        held = self.activations
        model, x, hidden = held.model, held.x, held.hidden
        expanding = Role.PLAIN if model.config.is_gpt2 else Role.GATED
        for layer, block in enumerate(model.layers):
            heads = held.heads(layer)
            yield Product(Role.HEADS, block.qkv, x, held.q, block.attention_norm, heads=heads)
            if self._joins_apart:
                yield Product(Role.ADDED, block.out, held.q, x)
            else:
                yield Product(Role.ATTENDED, block.out, None, x, splits=held.attention.splits)
            yield Product(expanding, block.up, x, hidden, block.mlp_norm, model.config.activation)
            yield Product(Role.ADDED, block.down, hidden, x)
        yield Product(Role.PLAIN, model.head, x, self.logits, model.norm)


def _ahead(products: list[Product], i: int, tuning: Tuning) -> tuple[Argument, ...]:
    """overlapped.cu's `Ahead`. Only while attention runs has the memory time to spare."""
    if i > 0 and products[i - 1].role == Role.HEADS:
        weights = stored_weights(products[i + 1].linear)[0]
        if weights.nbytes > tuning.ahead_bytes:  # else their product loads them all before its wait
            return weights, tuning.ahead_bytes
    return None, 0
