"""out = softmax(q k^T / sqrt(D)) v, as in phase 4. A program owns a block of one head's queries,
and walks over the keys with an online softmax."""

import torch
import triton
import triton.language as tl


@triton.jit
def attention_kernel(
    q: tl.tensor,  # [heads, N, D], as are the next three
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    N: int,
    scale: float,
    D: tl.constexpr,
    IS_CAUSAL: tl.constexpr,
    QUERIES: tl.constexpr,  # in a program's block
    KEYS: tl.constexpr,  # in one step
) -> None:
    # BEGIN SOLUTION triton_attention: Keep each query's maximum, sum and output in FP32, and
    #   rescale them at each step. If it is causal, stop at the last key that the block can see.
    first = tl.program_id(0) * QUERIES
    query = (first + tl.arange(0, QUERIES))[:, None]
    features = tl.program_id(1) * N * D + tl.arange(0, D)[None, :]  # of this head's first row
    queries = tl.load(q + features + query * D, mask=query < N, other=0.0)

    maximum = tl.full((QUERIES,), float("-inf"), tl.float32)
    total = tl.zeros((QUERIES,), tl.float32)
    weighted = tl.zeros((QUERIES, D), tl.float32)
    end = tl.minimum(first + QUERIES, N) if IS_CAUSAL else N
    for start in range(0, end, KEYS):
        key = start + tl.arange(0, KEYS)
        keys = tl.load(k + features + key[:, None] * D, mask=key[:, None] < N, other=0.0)
        values = tl.load(v + features + key[:, None] * D, mask=key[:, None] < N, other=0.0)
        visible = key[None, :] <= query if IS_CAUSAL else key[None, :] < N
        scores = tl.where(visible, tl.dot(queries, tl.trans(keys)) * scale, float("-inf"))

        # Every query sees key 0, so from the first step on no maximum is -inf.
        new_maximum = tl.maximum(maximum, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_maximum[:, None])
        rescale = tl.exp(maximum - new_maximum)
        total = total * rescale + tl.sum(weights, axis=1)
        weighted = tl.dot(weights.to(tl.float16), values, weighted * rescale[:, None])
        maximum = new_maximum
    tl.store(out + features + query * D, weighted / total[:, None], mask=query < N)
    # END SOLUTION


def launch(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor, is_causal: bool
) -> None:
    """All are contiguous, in FP16. D is 16, 32, 64 or 128, and N up to a million.

    There are up to 65,535 heads.
    """
    # BEGIN SOLUTION triton_attention: Launch a program for each block of queries in each head.
    heads, N, D = q.shape
    grid = (triton.cdiv(N, 64), heads)
    attention_kernel[grid](q, k, v, out, N, D**-0.5, D, is_causal, QUERIES=64, KEYS=64)
    # END SOLUTION
