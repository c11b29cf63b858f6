"""The memory-bound operators, written in Triton (`in_triton.py` beside the `.cu` files).

CPU tensors run on Triton's interpreter. Without Triton, a call says how to install it.
"""

from functools import partial

from phase5_complete import activations, norms

gelu = partial(activations.gelu, rung="triton")
swish = partial(activations.swish, rung="triton")
layer_norm = partial(norms.layer_norm, rung="triton")
layer_norm_gelu = partial(norms.layer_norm_gelu, rung="triton")
