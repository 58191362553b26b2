import numpy as np
import pytest

from gatelearn.ir.aig import Aig, AigBuilder, split, stitch


@pytest.mark.kernels
@pytest.mark.parametrize("count", [0, 1, 40, 3000])
def test_stitching_hashes_as_the_builder_does(count):
    generator, n_inputs = np.random.default_rng(count), 4
    # So few signals are read that many gates repeat, or are constant.
    signals = 1 + n_inputs + np.arange(count)
    fanins = generator.integers(2 * np.minimum(signals, 9 + signals // 20)[:, None], size=(count, 2))
    outputs = generator.integers(2 * (1 + n_inputs + count), size=count // 3 + 1)
    aig, gates = Aig(n_inputs, fanins.astype(np.int32), outputs.astype(np.int32)), AigBuilder(n_inputs)
    expected, found = gates.finish(gates.embed(aig, gates.inputs)), stitch(split(aig, 100), n_inputs)
    assert (found.fanins.tolist(), found.outputs.tolist()) == (
        expected.fanins.tolist(),
        expected.outputs.tolist(),
    )
