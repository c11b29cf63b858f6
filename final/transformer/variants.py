"""The models that the benchmark compares: one set of weights, run in several ways."""

import copy
from dataclasses import dataclass
from functools import cached_property, partial

import torch

from final.transformer.capture import CapturedCall
from final.transformer.model import OptimizedTransformer
from phase1_baseline import Transformer
from utils.checking import Operator
from utils.timing import Work

OURS = "OptimizedTransformer"
FP32, FP16 = "PyTorch FP32", "PyTorch FP16"
GRAPH, COMPILED = "PyTorch FP16 + graph", "torch.compile + graph"
AUTOTUNED = "max-autotune + graph"

HEAD_SIZE = 64
FP16_BYTES = 2


@dataclass(frozen=True)
class Size:
    hidden: int
    layers: int
    ff: int = 2048
    vocabulary: int = 10000

    @property
    def matrix_weights(self) -> int:
        """The weights that every token is multiplied by."""
        block = 4 * self.hidden**2 + 2 * self.hidden * self.ff
        return self.layers * block + self.hidden * self.vocabulary

    def products(self) -> list[tuple[int, int, str | None]]:
        """Each linear layer's outputs, inputs and activation."""
        hidden, ff = self.hidden, self.ff
        plain = [(3 * hidden, hidden), (hidden, hidden), (hidden, ff), (self.vocabulary, hidden)]
        return [(ff, hidden, "gelu_tanh"), *((n, k, None) for n, k in plain)]

    def flops(self, batch: int, length: int) -> int:
        attention = self.layers * 4 * length * self.hidden
        return batch * length * (2 * self.matrix_weights + attention)

    def bytes(self, batch: int, length: int) -> int:
        embeddings = (batch + 1) * length * self.hidden
        return FP16_BYTES * (self.matrix_weights + embeddings + batch * length * self.vocabulary)


class Variants:
    def __init__(self, size: Size, device: torch.device) -> None:
        self.size, self.device = size, device
        sizes = size.vocabulary, size.hidden, size.layers, size.hidden // HEAD_SIZE, size.ff
        with device:
            baseline = Transformer(*sizes).half().eval()
            self.ours = OptimizedTransformer(*sizes).half().eval()
        self.ours.backend = "cuda" if device.type == "cuda" else "emulator"
        self.ours.load_state_dict(baseline.state_dict())
        self.fp64 = copy.deepcopy(baseline).double()
        self.fp32 = copy.deepcopy(baseline).float()
        self.fp16 = baseline.with_sdpa()

    @cached_property
    def compiled(self) -> Operator:
        return torch.compile(self.fp16, dynamic=False, fullgraph=True)

    @cached_property
    def autotuned(self) -> Operator:
        mode = "max-autotune-no-cudagraphs"
        return torch.compile(self.fp16, dynamic=False, fullgraph=True, mode=mode)

    def random_ids(self, shape: tuple[int, int]) -> torch.Tensor:
        return torch.randint(self.size.vocabulary, shape, device=self.device)

    def peers(self, ids: torch.Tensor, with_compiled: bool) -> dict[str, Work]:
        peers: dict[str, Work] = {
            FP32: partial(self.fp32, ids),
            FP16: partial(self.fp16, ids),
            GRAPH: _as_graph(self.fp16, ids),
        }
        compiled = {COMPILED: self.compiled, AUTOTUNED: self.autotuned} if with_compiled else {}
        return peers | {name: _as_graph(model, ids) for name, model in compiled.items()}


def _as_graph(model: Operator, ids: torch.Tensor) -> Work:
    """A peer's graph takes new ids in each call. Unlike ours, it is spared the check for moved
    weights, and may leave its logits where the next call will overwrite them."""
    model(ids)
    return partial(CapturedCall(model, [ids]).replay, [ids])
