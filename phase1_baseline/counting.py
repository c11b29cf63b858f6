"""Exercise: the FLOPs and bytes of the baseline's operators, from their sizes alone.

A multiply-add is 2 FLOPs. Every PyTorch operation reads each of its inputs once and writes its
result once. `size` is the bytes of one element: 8 in FP64, 4 in FP32, 2 in FP16.
"""

from utils.timing.roofline import Cost

# For each element. These are conventions: no exact count exists for exp or erf.
GELU_FLOPS = 8
LAYER_NORM_FLOPS = 7
SOFTMAX_FLOPS = 5


def gelu_cost(elements: int, size: int) -> Cost:
    # BEGIN SOLUTION count_costs: One operation, on a tensor of `elements` values.
    return Cost(GELU_FLOPS * elements, size * 2 * elements)
    # END SOLUTION


def layer_norm_cost(rows: int, width: int, size: int) -> Cost:
    # BEGIN SOLUTION count_costs: One operation on x [rows, width], with a weight and a bias.
    return Cost(LAYER_NORM_FLOPS * rows * width, size * (2 * rows * width + 2 * width))
    # END SOLUTION


def linear_cost(rows: int, inputs: int, outputs: int, size: int) -> Cost:
    # BEGIN SOLUTION count_costs: One operation: x [rows, inputs] times weight [outputs, inputs]
    #   transposed, plus a bias, which takes one more FLOP for each element of the result.
    elements = rows * inputs + outputs * inputs + outputs + rows * outputs
    return Cost((2 * inputs + 1) * rows * outputs, size * elements)
    # END SOLUTION


def mlp_cost(rows: int, hidden: int, ff: int, size: int) -> Cost:
    # BEGIN SOLUTION count_costs: Three operations: a linear layer from `hidden` to `ff`, GELU, and
    #   a linear layer back. Costs can be added with +.
    up, down = linear_cost(rows, hidden, ff, size), linear_cost(rows, ff, hidden, size)
    return up + gelu_cost(rows * ff, size) + down
    # END SOLUTION


def attention_cost(heads: int, length: int, head_dim: int, size: int) -> Cost:
    # BEGIN SOLUTION count_costs: Four operations, on q, k and v of [heads, length, head_dim]:
    #   q times k transposed, the multiplication by the scale, softmax, and the product with v.
    scores, operand = heads * length * length, heads * length * head_dim
    product = Cost(2 * scores * head_dim, size * (scores + 2 * operand))
    scaling = Cost(scores, size * 2 * scores)
    softmax = Cost(SOFTMAX_FLOPS * scores, size * 2 * scores)
    return product + scaling + softmax + product
    # END SOLUTION
