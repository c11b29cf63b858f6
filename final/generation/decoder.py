"""Writes a batch of sequences a token at a time, on one step of the ladder."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from final.generation import kernels
from final.generation.activations import Activations
from final.generation.batched import BatchedForward
from final.generation.cache import KVCache
from final.generation.fused import FusedForward
from final.generation.graph import as_graph
from final.generation.quantization import QuantizedLinear
from final.generation.sampling import Sampling
from final.generation.schedule import Tuning, gains_by_fusing
from final.generation.sequences import Prompts, Sequences
from final.generation.steps import choose_step, includes
from final.generation.unfused import CachedForward, on_matvec, recompute
from final.language import LanguageModel

# The FP32 GEMM pays for a whole tile of rows, so a prompt this short goes through `matvec`.
FEW_FP32_TOKENS = 16


class Decoder:
    """Holds the cache, the buffers and the graph for `batch` sequences of up to `capacity` tokens.

    It can be started again and again. It reads the weights where they were when it was made.
    """

    def __init__(
        self,
        model: LanguageModel,
        batch: int,
        capacity: int,
        step: str | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        self.model, self.step = model, choose_step(step, model, batch)
        self._overlaps = False
        self._replay: Callable[[], None] | None = None
        self._end = 0
        with self._inference():
            self.sequences = Sequences(batch, capacity, model.config.vocabulary, model.device)
            slots = capacity if includes(self.step, "cache") else 0
            self.cache = KVCache(model.config, batch, slots, model.dtype, model.device)
            self._forward = self._forward_for(tuning or Tuning())

    def start(self, prompts: Prompts, new_tokens: int, sampling: Sampling) -> None:
        """Takes in the prompts but for their last tokens, with which the first `advance` begins."""
        model, sequences = self.model, self.sequences
        with self._inference():
            sequences.start(prompts, new_tokens, sampling)
            self._end = sequences.longest + new_tokens
            if includes(self.step, "cache") and sequences.longest > 1:
                ids = sequences.tokens[:, : sequences.longest - 1]
                is_short = model.dtype == torch.float32 and ids.numel() <= FEW_FP32_TOKENS
                uses_matvec = is_short and includes(self.step, "matvec")
                ops = on_matvec(model.ops) if uses_matvec else model.ops
                model.features(ids, attend=partial(self.cache.fill, ops), ops=ops)

    def advance(self, count: int = 1) -> None:
        """Appends so many tokens to each sequence. On a GPU it does not wait for them."""
        sequences = self.sequences
        if sequences.longest + count > self._end:
            raise ValueError("That is more tokens than the decoder was started for.")
        with self._inference():
            if not self._replay and includes(self.step, "graph") and sequences.tokens.is_cuda:
                self._replay = as_graph(self._append_token, sequences.positions)
            for _ in range(count):
                (self._replay or self._append_token)()
                sequences.longest += 1

    def logits(self) -> torch.Tensor:
        """[batch, vocabulary]: those from which the next `advance` will pick."""
        with self._inference():
            return self._forward()[:, : self.sequences.vocabulary].clone()

    def _append_token(self) -> None:
        if includes(self.step, "sampled"):
            self.sequences.append_with_kernel(self._forward(), self._overlaps)
        else:
            self.sequences.append_with_torch(self._forward())

    def _forward_for(self, tuning: Tuning) -> Callable[[], torch.Tensor]:
        step, parts = self.step, (self.model, self.sequences, self.cache)
        if step == "recompute":
            return partial(recompute, self.model, self.sequences)
        if not includes(step, "fused"):
            return CachedForward(*parts, includes(step, "matvec"), includes(step, "split_keys"))
        # The emulator lets a launcher's first kernel read nothing before its wait.
        self._overlaps = step == "overlapped" and self.model.device.type == "cuda"
        activations = Activations(*parts, self._overlaps, tuning)
        is_quantized = isinstance(self.model.head, QuantizedLinear)
        layer_bytes = sum(weight.nbytes for weight in self.model.layers[0].parameters())
        forward = (
            FusedForward(activations, step == "overlapped", tuning)
            if is_quantized or gains_by_fusing(layer_bytes, self.sequences.batch, tuning)
            else BatchedForward(activations)
        )
        if self.model.device.type == "cuda":  # builds them side by side
            sampler = {kernels.SAMPLE} if includes(step, "sampled") else set()
            launchers = forward.launchers | sampler
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda launcher: launcher.load(self.model.device), launchers))
        return forward

    @contextlib.contextmanager
    def _inference(self) -> Iterator[None]:
        """The same, whatever modes the caller has on."""
        device = self.model.device
        on_its_gpu = (
            torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext()
        )
        plain_dtypes = torch.autocast(device.type, enabled=False)
        with torch.inference_mode(False), torch.no_grad(), plain_dtypes, on_its_gpu:
            yield
