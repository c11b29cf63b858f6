"""CIFAR-10 trained on cuDNN and our own kernels, without autograd."""

from final.cifar.engine import Images, Recipe
from final.cifar.network import RUNGS
from final.cifar.reference import ReferenceModel, Twin
from final.cifar.training import Trainer, load_images, new_engine

__all__ = [
    "RUNGS",
    "Images",
    "Recipe",
    "ReferenceModel",
    "Trainer",
    "Twin",
    "load_images",
    "new_engine",
]
