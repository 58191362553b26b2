import math
import shutil

import numpy as np
import pytest

import gatelearn as gl


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"{tool} is not installed")


def machine(source="bank:8", classes=2, clauses=2, bits=2, coalesced=False, **settings):
    kind = gl.CoalescedTsetlinClassifier if coalesced else gl.TsetlinClassifier
    settings = {"T": 3, "s": 2.7, "n_states": 3, "shuffle": False, "random_state": 0} | settings
    X, y = rows(classes, math.prod(settings["patch"].image) if "patch" in settings else bits, 12)
    return kind(clauses, rng=source and gl.rng.parse(source), **settings).partial_fit(
        X, y, np.arange(classes)
    )


def rows(classes, bits, count):
    generator = np.random.default_rng(count)
    return generator.random((count, bits)) < 0.5, generator.integers(classes, size=count)
