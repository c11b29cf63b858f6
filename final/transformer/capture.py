"""One call of a function, captured as a CUDA graph and replayed on new inputs."""

from collections.abc import Callable, Sequence

import torch

from utils.operators.cuda_graphs import recording


class CapturedCall:
    """`function`, frozen for inputs of one shape on the current GPU.

    It may take any number of tensors, or none. It must have run once, to build its kernels.
    """

    def __init__(
        self, function: Callable[..., torch.Tensor], examples: Sequence[torch.Tensor]
    ) -> None:
        # BEGIN SOLUTION graph_capture: Record one call of `function` with recording(). The examples
        #   are the caller's, who may change or free them, so the graph cannot read those.
        self._inputs = [example.clone() for example in examples]
        with recording() as self._graph:
            self._output = function(*self._inputs)
        # END SOLUTION

    def replay(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        """function(*inputs), in the graph's own tensor: the next replay overwrites it."""
        # BEGIN SOLUTION graph_capture: Make the graph see `inputs`, run it, and return its output.
        for static, fresh in zip(self._inputs, inputs, strict=True):
            static.copy_(fresh)
        self._graph.replay()
        return self._output
        # END SOLUTION
