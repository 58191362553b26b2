"""A float network beside Verilog gets the sums that suit C, where a microcontroller is what counts."""

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
BOX = gl.Box([(0, 255)] * 4)


@pytest.fixture(scope="module")
def network():
    X = np.random.default_rng(0).integers(0, 256, (100, 4))
    return MLPClassifier(2, max_iter=20, random_state=3).fit(X, X[:, 0] > X[:, 1])


def test_gates_can_be_made_from_the_graph_of_c_alone(network):
    alone, both = (
        gl.compile(network, BOX, tolerance=1, **side) for side in ({"only": "c"}, {"shape_for": "c"})
    )
    assert both.has_gates and both.graph == alone.graph and both.facts["shaped_for"] == "c"
    assert gl.verify(both, network).finding.value == "bounded"


def test_an_unknown_side_is_refused(network):
    with pytest.raises(InputError, match="expected shape_for"):
        gl.compile(network, BOX, shape_for="C")


@pytest.mark.parametrize(
    ("style", "side"),
    [
        (Style(), None),
        (Style(device="avr"), "c"),
        (Style(cc="arm-none-eabi-gcc"), "c"),
        (Style(device="avr", fpga="xilinx7"), None),
        (Style(device="avr", constant_time=True), None),
    ],
)
def test_the_named_device_decides(style, side):
    assert style.side_shaped_for == side
