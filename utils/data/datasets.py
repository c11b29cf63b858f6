"""Where a data set's images and labels come from: a folder, the course itself, or a download."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from utils.data.download import download
from utils.data.idx import Bytes, DataError, IdxFile

Split = Literal["train", "test"]

IMAGE_SHAPE = (28, 28)
CLASSES = 10

_FILES = {
    "train": ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
    "test": ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
}


@dataclass(frozen=True)
class Dataset:
    name: str  # also its folder in torchvision's layout
    url: str  # of the folder that holds the gzipped files
    checksums: Mapping[str, str]  # by file name, as "algorithm:digest"
    shipped_test_set: Path | None = None


FASHION_MNIST = Dataset(
    name="FashionMNIST",
    url="https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    checksums={  # as its authors publish them
        "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
    },
    shipped_test_set=Path(__file__).parent / "fashion_mnist",
)

MNIST = Dataset(  # by LeCun, Cortes and Burges
    name="MNIST",
    url="https://ossci-datasets.s3.amazonaws.com/mnist/",
    checksums={
        "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
    },
)


class LabelledImages:
    """A file of 28 x 28 images and the file of their classes, checked against each other."""

    def __init__(self, images: Path, labels: Path) -> None:
        self.images, self.labels = IdxFile(images), IdxFile(labels)
        if self.images.shape[1:] != IMAGE_SHAPE:
            raise DataError(f"{images} has shape {list(self.images.shape)}, not [N, 28, 28].")
        if self.labels.shape != (len(self.images),):
            raise DataError(
                f"{labels} has shape {list(self.labels.shape)}, "
                f"but should hold a label for each of the {len(self.images)} images in {images}."
            )

    def __len__(self) -> int:
        return len(self.images)

    def read(self) -> tuple[Bytes, Bytes]:
        return self.images.read(), self._checked(self.labels.read())

    def batches(self, size: int) -> Iterator[tuple[Bytes, Bytes]]:
        for images, labels in zip(
            self.images.batches(size), self.labels.batches(size), strict=True
        ):
            yield images, self._checked(labels)

    def _checked(self, labels: Bytes) -> Bytes:
        if (largest := labels.max(initial=0)) >= CLASSES:
            raise DataError(
                f"{self.labels.path} holds the label {largest}; classes are 0 to {CLASSES - 1}."
            )
        return labels


def open_split(dataset: Dataset, split: Split, folder: Path | None = None) -> LabelledImages:
    """The split in `folder`. Without one: the shipped test set, or a download that is kept."""
    if folder is None and split == "test":
        folder = dataset.shipped_test_set
    if folder is None:
        return LabelledImages(*_download(dataset, split))
    return LabelledImages(*_find(dataset, split, Path(folder).expanduser()))


def _find(dataset: Dataset, split: Split, folder: Path) -> tuple[Path, Path]:
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Name the folder that holds the IDX files.")
    images_name, labels_name = _FILES[split]
    for place in (folder, folder / "raw", folder / dataset.name / "raw", folder / dataset.name):
        if images := _find_file(place, images_name):
            # From the same place, or one data set's images could get another's labels.
            if labels := _find_file(place, labels_name):
                return images, labels
            raise DataError(f"{place / labels_name} is missing, with or without .gz.")
    raise DataError(
        f"{images_name} is in neither {folder} nor {folder / dataset.name / 'raw'}, "
        "with or without .gz."
    )


def _find_file(place: Path, name: str) -> Path | None:
    dotted = name.replace("-idx", ".idx")  # the name inside the original archives
    # Some unpackers put each file into a folder of its own name.
    spellings = (name, f"{name}.gz", dotted, f"{dotted}.gz", f"{name}/{name}", f"{name}/{dotted}")
    return next((place / each for each in spellings if (place / each).is_file()), None)


def _download(dataset: Dataset, split: Split) -> list[Path]:
    names = [f"{name}.gz" for name in _FILES[split]]
    mend = f"Or put {dataset.name}'s {' and '.join(names)} into a folder, and pass it as --data."
    return [
        download(dataset.url + name, dataset.checksums[name], dataset.name, mend) for name in names
    ]
