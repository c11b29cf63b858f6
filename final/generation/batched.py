"""A token's forward pass for a batch so large that phase 5's GEMMs beat the fused products."""

from torch import Tensor

from final.generation import kernels
from final.generation.activations import Activations
from final.generation.products import Product, Role


class BatchedForward:
    """RoPE with the cache's writes, and the gate, are still the fused products' epilogues."""

    def __init__(self, activations: Activations) -> None:
        self.activations, self.model = activations, activations.model
        self.launchers = activations.launchers | {kernels.FINISH, kernels.JOIN_SPLITS}

    def __call__(self) -> Tensor:
        model, ops, held = self.model, self.model.ops, self.activations
        held.embed()
        x, activation = held.x, model.config.activation
        for layer, block in enumerate(model.layers):
            normalised = block.attention_norm(ops, x)
            self._run(Product(Role.HEADS, block.qkv, normalised, held.q, heads=held.heads(layer)))
            held.attend(layer)
            x = block.out(ops, held.join(), residual=x)
            normalised = block.mlp_norm(ops, x)
            if model.config.is_gpt2:
                hidden = block.up(ops, normalised, activation=activation)
            else:
                hidden = self._run(
                    Product(Role.GATED, block.up, normalised, held.hidden, None, activation)
                )
            x = block.down(ops, hidden, residual=x)
        return model.head(ops, model.norm(ops, x))

    def _run(self, product: Product) -> Tensor:
        sums = self.model.ops.linear(product.x, product.linear.weight)
        overlaps = self.activations.overlaps
        kernels.FINISH(sums, int(product.role), product.epilogue(), *sums.shape, overlaps)
        return product.y
