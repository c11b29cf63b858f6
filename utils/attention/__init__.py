"""What the attention operators of every phase share: their arguments, tests and benchmark."""

from utils.attention.arguments import (
    MAX_HEAD_DIM,
    AttentionInputs,
    attention_fake,
    plain_options,
    require_attention_arguments,
    require_mask,
)

__all__ = [
    "MAX_HEAD_DIM",
    "AttentionInputs",
    "attention_fake",
    "plain_options",
    "require_attention_arguments",
    "require_mask",
]
