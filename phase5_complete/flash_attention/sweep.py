"""Attention on shapes and masks drawn at random, beside PyTorch's back ends that take them."""

import math
import random
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

import phase1_baseline
from phase5_complete.flash_attention.general.kernel import GeneralKernel
from phase5_complete.flash_attention.operators import attention, rung_for
from utils.attention.arguments import AttentionInputs, lower_right_mask, with_heads
from utils.checking import compare, expected
from utils.results.records import Record
from utils.timing import Within, Work, time_on_device
from utils.timing.benchmark import Workload, measure

MASKS = ("none", "causal", "padding", "window", "matrix", "bias")
BACK_ENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "FlashAttention-2": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}


class Draw(NamedTuple):
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    head_dim: int
    mask: str  # one of MASKS

    def shape(self) -> dict[str, int]:
        sizes = dict(zip(("B", "H", "Hkv", "Nq", "Nk", "D"), self[:6], strict=True))
        return sizes | ({} if self.mask == "none" else {self.mask: 1})

    def __str__(self) -> str:
        return " ".join(n if n in MASKS else f"{n}={size}" for n, size in self.shape().items())


EXAMPLES = (
    Draw(2, 16, 16, 4096, 4096, 256, "none"),
    Draw(8, 12, 12, 1024, 1024, 64, "matrix"),
    Draw(1, 32, 8, 1, 8192, 128, "none"),
    Draw(32, 32, 8, 1, 4096, 128, "none"),
    Draw(4, 32, 8, 1, 250, 128, "none"),
)


def draws(seed: int, count: int) -> list[Draw]:
    chance = random.Random(seed)

    def draw() -> Draw:
        heads, group = chance.choice((8, 16, 24, 32)), chance.choice((1, 4, 8))
        keys = round(math.exp(chance.uniform(math.log(100), math.log(8000))))
        queries = chance.choice((1, chance.randint(2, 8), chance.randint(24, 96), keys, keys))
        sizes = chance.randint(1, 16), heads, heads // group, queries, keys
        return Draw(*sizes, 16 * chance.randint(2, 16), chance.choice(MASKS))

    return [draw() for _ in range(count)]


def build_for(draw: Draw, dtype: torch.dtype, device: torch.device) -> None:
    one = torch.empty((), dtype=dtype, device=device)
    q = one.expand(draw.batch, draw.heads, draw.queries, draw.head_dim)
    k = one.expand(draw.batch, draw.kv_heads, draw.keys, draw.head_dim)
    mask = None
    if draw.mask not in ("none", "causal"):
        rows = 1 if draw.mask == "padding" else draw.queries
        mask = one.new_empty((rows, 1), dtype=dtype if draw.mask == "bias" else torch.bool)
    causal, square = draw.mask == "causal" and draw.queries > 1, draw.queries == draw.keys
    inputs = AttentionInputs.of(q, k, k, mask, causal and square, None, causal and not square)
    rung_for(inputs).run.launcher_for(inputs).load(device)


class Case:
    """A draw's inputs. The last query stands on the last key, as it does when a model generates."""

    CHECKED_QUERIES = 256

    def __init__(self, draw: Draw, dtype: torch.dtype, device: torch.device) -> None:
        self.draw = draw
        normal = partial(torch.randn, dtype=dtype, device=device)
        self.q = normal(draw.batch, draw.heads, draw.queries, draw.head_dim)
        self.k, self.v = normal(2, draw.batch, draw.kv_heads, draw.keys, draw.head_dim)
        self.mask = self._mask()
        self.rows = torch.linspace(0, draw.queries - 1, self.CHECKED_QUERIES).long().unique()

    def options(self) -> dict[str, Any]:
        """The arguments after q, k and v, as a user would give them."""
        queries, keys = self.draw.queries, self.draw.keys
        if self.draw.mask != "causal":
            return {"attn_mask": self.mask}
        if queries in (1, keys):
            return {"is_causal": queries > 1}
        return {"attn_mask": causal_lower_right(queries, keys)}

    def ours(self, rung: str | None = None) -> Work:
        options: dict[str, Any] = self.options() | {"enable_gqa": True, "rung": rung}
        return partial(attention, self.q, self.k, self.v, **options)

    def with_schedule(self, **changes: Any) -> Work:
        """An unmasked call, with the schedule that a general rung chose changed so."""
        inputs = AttentionInputs.of(self.q, self.k, self.v, None, False, None)
        kernel = rung_for(inputs).run
        if isinstance(kernel, GeneralKernel):
            kernel = replace(kernel, schedule=kernel.schedule_for(inputs)._replace(**changes))
        return partial(kernel, inputs)

    def peers(self) -> dict[str, Work]:
        """One that takes no groups gets its keys repeated, and one that takes no `CausalBias` gets
        the matrix, both made beforehand."""
        peers: dict[str, Work] = {}
        for name, back_end in BACK_ENDS.items():
            k, v, options = self.k, self.v, self.options()
            if name == "efficient":
                k, v = (with_heads(x, self.draw.heads) for x in (k, v))
            if name == "cuDNN" and options.get("attn_mask") is not None:
                options["attn_mask"] = self.mask
            options["enable_gqa"] = k.shape[1] < self.draw.heads
            call = partial(F.scaled_dot_product_attention, self.q, k, v, **options)
            if _runs(work := Within(partial(sdpa_kernel, back_end), call)):
                peers[name] = work
        return peers

    def verify(self, output: torch.Tensor) -> float:
        """Holds the first, a middle and the last head to the checker's bound."""
        draw, errors = self.draw, []
        for matrix in {0, draw.batch * draw.heads // 2, draw.batch * draw.heads - 1}:
            batch, head = divmod(matrix, draw.heads)
            k, v = (x[batch, head * draw.kv_heads // draw.heads] for x in (self.k, self.v))
            mask = self.mask
            if mask is not None:
                mask = mask.expand(*self.q.shape[:3], draw.keys)[batch, head, self.rows]
            q = self.q[batch, head, self.rows]
            exact, plain = expected(phase1_baseline.attention, q, k, v, mask)
            errors.append(compare(output[batch, head, self.rows], exact, plain).error)
        return max(errors)

    def measure(self, name: str = "attention sweep") -> list[Record]:
        draw = self.draw
        is_bool = self.mask is not None and self.mask.dtype == torch.bool
        visible = self.mask.float().mean().item() if self.mask is not None and is_bool else 1
        flops = round(4 * self.q.numel() * draw.keys * visible)
        moved = 2 * (self.q.nbytes + self.k.nbytes)
        workload = Workload(name, draw.shape(), self.q.dtype, self.q.device, flops, moved)
        peers = self.peers() if self.q.is_cuda else {}
        timer = partial(time_on_device, seconds_each=0.01)
        return measure(workload, {"ours": self.ours()}, peers, self.verify, timer)

    def _mask(self) -> torch.Tensor | None:
        batch, heads, _, queries, keys, _, kind = self.draw
        if kind == "none":
            return None
        if kind == "bias":
            return self.q.new_empty(1, heads, queries, keys).normal_()
        device = self.q.device
        lengths = torch.randint(keys // 2, keys + 1, (batch, 1, 1, 1), device=device)
        padding = torch.arange(keys, device=device) < lengths
        if kind == "padding":
            return padding
        causal = lower_right_mask(self.q, self.k)
        if kind == "window":
            return causal.triu(keys - queries - keys // 4)
        return causal & padding if kind == "matrix" else causal


def _runs(work: Work) -> bool:
    """Whether a back end takes the call. One that does not warns of its reasons, and raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            work()
        except RuntimeError:
            return False
    return True
