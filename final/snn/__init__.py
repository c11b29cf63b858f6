"""A spiking network for Fashion-MNIST, from twelve kernels a time step to two in all."""

from final.snn.model import SpikingNet
from final.snn.rungs import RUNGS

__all__ = ["RUNGS", "SpikingNet"]
