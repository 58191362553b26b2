"""Readers for the benchmarks' data. They need only NumPy, so a peer's environment can use them too."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Labelled = tuple[NDArray[Any], NDArray[Any]]
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # where Debian's dataset-fashion-mnist puts it


def fashion_mnist(folder: Path, part: str) -> Labelled:
    """The part "train" or "t10k", as a byte for each pixel: 1 where it is above 75."""
    labels = np.frombuffer(
        gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())[8:], np.uint8
    )
    rows = np.empty((len(labels), 28 * 28), np.uint8)
    with gzip.open(folder / f"{part}-images-idx3-ubyte.gz") as images:
        images.seek(16)
        for chunk in np.array_split(rows, 100):  # in pieces, so that reading does not set the peak of memory
            chunk[:] = np.frombuffer(images.read(chunk.size), np.uint8).reshape(chunk.shape) > 75
    return rows, labels


def bit_table(path: Path) -> Labelled:
    """Rows of bits between spaces, with the label last."""
    table = np.loadtxt(path, np.uint8)
    return table[:, :-1], table[:, -1]
