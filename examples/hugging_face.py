"""Runs a pretrained Hugging Face encoder on your attention kernel, beside its stock attention.

python examples/hugging_face.py --phase phase4_fused "A first sentence." "And a second."
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import argparse
import importlib
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from utils.build.errors import BuildError, NotWrittenYet, ToolchainError
from utils.checking import Operator
from utils.timing.benchmark import default_device

try:
    import transformers
except ModuleNotFoundError:
    sys.exit("This example needs the optional package transformers: pip install transformers")

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PHASES = ("phase2_naive", "phase3_tiled", "phase4_fused", "phase5_complete")
SENTENCES = (
    "Threads of a block share fast memory.",
    "GPU kernels keep their tiles in on-chip storage.",
    "The soup needs more salt.",
)
TOLERANCE = 1e-4  # FP32 rounding after six layers; the hidden states are of order 1


def register(name: str, attention: Operator) -> None:
    """Lets `from_pretrained(..., attn_implementation=name)` call `attention`."""

    def forward(
        module: torch.nn.Module,
        query: torch.Tensor,  # [B, H, N, D], as are key and value
        key: torch.Tensor,
        value: torch.Tensor,
        attention_mask: torch.Tensor | None,
        scaling: float | None = None,
        dropout: float = 0.0,
        **options: Any,
    ) -> tuple[torch.Tensor, None]:
        if dropout > 0:
            raise ValueError("The kernels have no attention dropout. Call model.eval() first.")
        # A decoder leaves out a mask that is merely causal, and one new token sees every key.
        causal = (
            attention_mask is None and query.shape[2] > 1 and getattr(module, "is_causal", False)
        )
        heads = attention(query, key, value, attention_mask, is_causal=causal, scale=scaling)
        return heads.transpose(1, 2).contiguous(), None

    transformers.AttentionInterface.register(name, forward)
    # Without this, the model would pass no mask at all, and padding would count as words.
    transformers.AttentionMaskInterface.register(
        name, transformers.AttentionMaskInterface()["sdpa"]
    )


@torch.no_grad()
def encode(
    sentences: Sequence[str], implementation: str, device: torch.device, model_name: str = MODEL
) -> tuple[torch.Tensor, torch.Tensor]:
    """The hidden states [B, N, hidden], zero at padding, and a unit vector for each sentence."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
    model: Any = transformers.AutoModel.from_pretrained(
        model_name, attn_implementation=implementation, dtype=torch.float32
    )
    batch = tokenizer(list(sentences), padding=True, truncation=True, return_tensors="pt").to(
        device
    )
    hidden = model.to(device).eval()(**batch).last_hidden_state * batch.attention_mask[..., None]
    return hidden, F.normalize(hidden.sum(dim=1), dim=-1)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--phase", choices=PHASES, default=PHASES[-1], help="whose kernel to run")
    parser.add_argument(
        "--model", default=MODEL, help="a name on the Hugging Face hub, or a folder"
    )
    chosen = parser.parse_args(arguments)

    device = default_device()
    register(chosen.phase, importlib.import_module(chosen.phase).attention)
    try:
        stock, _ = encode(chosen.sentences, "sdpa", device, chosen.model)
        ours, embeddings = encode(chosen.sentences, chosen.phase, device, chosen.model)
    except (OSError, BuildError, NotWrittenYet, ToolchainError) as error:
        sys.exit(str(error))

    print("Cosine similarity with the first sentence:")
    for sentence, embedding in zip(chosen.sentences, embeddings, strict=True):
        print(f"  {embedding @ embeddings[0]:6.3f}  {sentence}")
    difference = (ours - stock).abs().max().item()
    where = "GPU" if device.type == "cuda" else "emulator"
    print(f"{chosen.phase} on the {where} differs from stock attention by {difference:.1e}.")
    if not difference <= TOLERANCE:
        sys.exit(f"That is more than {TOLERANCE:.0e}, so the kernel is wrong.")


if __name__ == "__main__":
    main()
