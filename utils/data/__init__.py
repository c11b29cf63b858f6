"""Image data sets: reading them, finding them on disk, downloading them."""

from utils.data.datasets import FASHION_MNIST, MNIST, Dataset, LabelledImages, open_split
from utils.data.idx import DataError, IdxFile

__all__ = [
    "FASHION_MNIST",
    "MNIST",
    "DataError",
    "Dataset",
    "IdxFile",
    "LabelledImages",
    "open_split",
]
