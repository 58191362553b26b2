"""Noisy XOR and Binary Iris, made here or read from Granmo's files."""

import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris

from gatelearn.errors import InputError
from gatelearn.study.sources.trial import Rows

_XOR_ROWS, _XOR_BITS, _XOR_NOISE, _IRIS_BITS = 5000, 12, 0.4, 16


def noisy_xor(folder: Path | None) -> tuple[Rows, Rows]:
    """The training rows, of whose labels 40% are wrong, and the clean test rows."""
    if folder:
        train, test = (_read(folder / f"NoisyXOR{part}Data.txt", _XOR_BITS) for part in ("Training", "Test"))
        return train, test
    generator = np.random.RandomState(0)  # its numbers are the same in every NumPy version
    X = generator.randint(2, size=(2, _XOR_ROWS, _XOR_BITS), dtype=np.uint8)
    y = X[..., 0] ^ X[..., 1]
    y[0] ^= generator.permutation(_XOR_ROWS) < _XOR_NOISE * _XOR_ROWS
    return Rows(X[0], y[0]), Rows(X[1], y[1])


def binary_iris(folder: Path | None) -> Rows:
    """The high four bits of each length in millimetres."""
    if folder:
        return _read(folder / "BinaryIrisData.txt", _IRIS_BITS)
    X, y = load_iris(return_X_y=True)
    X[37, 1] = 3.1  # as in UCI's copy, which Granmo used; scikit-learn corrects it to Fisher's 3.6
    millimetres = np.rint(10 * X).astype(np.uint8)
    bits = np.unpackbits(millimetres[..., None], axis=2, count=4)
    return Rows(bits.reshape(len(y), _IRIS_BITS), y.astype(np.uint8))


def _read(file: Path, bits: int) -> Rows:
    expected = f"expected {file} to hold rows of {bits} bits and a label, as in cair/TsetlinMachine"
    try:
        with warnings.catch_warnings(action="ignore"):  # of an empty file, which is refused below
            table = np.loadtxt(file, np.uint8, ndmin=2)
    except (OSError, ValueError) as error:
        raise InputError(f"{expected} ({error})") from None
    if table.shape[1] != bits + 1 or (table[:, :-1] > 1).any():
        raise InputError(f"{expected}, got other numbers")
    return Rows(table[:, :-1], table[:, -1])
