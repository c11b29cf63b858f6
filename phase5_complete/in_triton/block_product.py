"""out = a b. A program owns one tile of the result, and walks along K a block at a time."""

import torch
import triton
import triton.language as tl


@triton.jit
def product_kernel(
    a: tl.tensor,  # [M, K]
    b: tl.tensor,  # [K, N]
    out: tl.tensor,  # [M, N]
    M: int,
    N: int,
    K: int,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    # BEGIN SOLUTION triton_product: Sum tl.dot of blocks of a and b in FP32, and store the tile.
    #   No size need be a multiple of its block.
    across = tl.cdiv(N, BLOCK_N)
    rows = (tl.program_id(0) // across * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    columns = (tl.program_id(0) % across * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * K + k[None, :], (rows < M) & (k[None, :] < K), other=0.0)
        right = tl.load(b + k[:, None] * N + columns, (k[:, None] < K) & (columns < N), other=0.0)
        sums = tl.dot(left, right, sums)
    tl.store(out + rows * N + columns, sums, mask=(rows < M) & (columns < N))
    # END SOLUTION


def launch(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    """All are contiguous, in FP16. M and N are up to a million."""
    # BEGIN SOLUTION triton_product: Choose the blocks, and launch a program for each tile.
    (M, K), N = a.shape, b.shape[1]
    tiles = triton.cdiv(M, 128) * triton.cdiv(N, 128)
    product_kernel[(tiles,)](a, b, out, M, N, K, BLOCK_M=128, BLOCK_N=128, BLOCK_K=64)
    # END SOLUTION
