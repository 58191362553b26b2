"""The models of López et al. (2018). Their data is published only as plots, so this is shaped like it."""

import numpy as np
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from gatelearn.circuit.circuit import Circuit
from gatelearn.data.box import Box
from gatelearn.flow.cascade import cascade
from gatelearn.flow.compile import compile


def running_example() -> tuple[SVC, Box]:
    """The SVM and the box of the paper's section 4."""
    ones = [(0, -2), (1, -2), (2, -1), (3, -2), (4, -1), (4, 0), (3, 0)]
    zeros = [(-2, -1), (-2, 1), (-1, 0), (-1, 2), (0, 1), (1, 2), (2, 2)]
    return SVC().fit(ones + zeros, np.repeat([1, 0], 7)), Box([(-2, 4), (-2, 2)])


def iris_on_codes() -> Circuit:
    X, y = load_iris(return_X_y=True)
    return compile(SVC().fit(Box.from_data(X, bits=4).quantize(X), y), Box([(0, 15)] * 4))


def iris_on_centimetres() -> Circuit:
    X, y = load_iris(return_X_y=True)
    return compile(SVC().fit(X, y), Box.from_data(X, bits=4))


def five_class_cascade() -> Circuit:
    """As in section 5: all classes lie apart but 3 and 4, which a second SVM tells apart."""
    generator, y = np.random.default_rng(0), 1 + np.arange(250) % 5
    centres = np.array([[8, 8], [55, 8], [32, 32], [32, 32], [8, 55]])[y - 1]
    turn = np.exp(2j * np.pi * generator.random(len(y)))
    offsets = turn * (generator.uniform(0, 2, len(y)) + 4 * (y == 4))
    X = (centres + np.column_stack([offsets.real, offsets.imag])).round()
    tangled, box = np.isin(y, [3, 4]), Box([(0, 63)] * 2)
    principal = compile(SVC().fit(X, np.where(tangled, 6, y)), box)
    return cascade(principal, compile(SVC().fit(X[tangled], y[tangled]), box), virtual_class=6)


FOR_FPGA = {
    "Iris SVC, trained on 4-bit codes": iris_on_codes,
    "Iris SVC, trained on centimetres": iris_on_centimetres,
    "cascade of two SVCs": five_class_cascade,
}
