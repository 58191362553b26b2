"""Each tool's C for a model, behind `int32_t entry(const void *row)`. A row is in the tool's own type."""

import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import emlearn
import m2cgen
from emlearn import net

from gatelearn.backends import Style
from gatelearn.backends.c.source import write_header, write_source
from gatelearn.ir.circuit import Circuit

_TREE_MODES = [("inline", "uint8_t"), ("inline", "int16_t"), ("inline", "float"), ("loadable", "int16_t")]
_HIGHEST = "int best = 0; for (int at = 1; at < {0}; at++) if (out[at] > out[best]) best = at; return best;"
# m2cgen gives the score of each pair of classes, as libsvm does.
_VOTES = """int out[{0}]; for (int a = 0; a < {0}; a++) out[a] = a;
for (int a = 0, at = 0; a < {0}; a++)
  for (int b = a + 1; b < {0}; b++) if (pairs[at++] > 0) out[a]++, out[b]--;"""


class Code(NamedTuple):
    sources: dict[str, bytes]
    dtype: str  # of a row's values


def ours(circuit: Circuit, style: Style) -> Code:
    (dtype,) = {str(feature.wire) for feature in circuit.box}
    files = {"model.inc": write_source(circuit, style), "model.h": write_header(circuit, style)}
    return _code('#include "model.inc"', "return model_predict(row);", dtype, files)


def peers(model: Any, n_features: int) -> dict[str, Code]:
    """Without those that refuse the model."""
    return {**dict(_emlearn(model, n_features)), **dict(_m2cgen(model))}


def _emlearn(model: Any, n_features: int) -> Iterator[tuple[str, Code]]:
    headers = {path.name: path.read_text() for path in Path(emlearn.includedir).glob("*.h")}
    call, kind = f"return peer_predict(row, {n_features});", type(model).__name__
    if kind in emlearn.trees.SUPPORTED_ESTIMATORS:
        for (method, dtype), bits in product(_TREE_MODES, (0, 8)):
            text = emlearn.convert(model, method=method, dtype=dtype, leaf_bits=bits).save(name="peer")
            mode = f"emlearn {method} {dtype.removesuffix('_t')}{' soft' * bool(bits)}"
            yield mode, _code(text, call, dtype.removesuffix("_t").replace("float", "float32"), headers)
    elif kind == "MLPClassifier":  # `convert` would also build a program in the working folder
        layers = [model.activation, model.out_activation_], model.coefs_, model.intercepts_, "peer"
        yield "emlearn loadable", _code(net.c_generate_net_loadable(*layers), call, "float32", headers)
        # As released, its inline mode takes an activation's name for a number.
        # Its fixed-point variant is left out: it has no activation functions, and gives a constant.
        with patch.object(net.cgen, "constant_declare", "static const int {} = {};".format):
            text = net.c_generate_net_inline(*layers)
        yield "emlearn inline", _code(text, call, "float32", headers)


def _m2cgen(model: Any) -> Iterator[tuple[str, Code]]:
    sys.setrecursionlimit(100_000)
    try:
        text, classes = m2cgen.export_to_c(model), len(model.classes_)
    except NotImplementedError:
        return
    if type(model).__name__ == "LogisticRegression" and classes == 2:
        call = "return score((double *)row) > 0;"
    elif type(model).__name__ != "SVC":
        call = f"double out[{classes}]; score((double *)row, out); {_HIGHEST}"
    elif classes > 2:
        call = (
            f"double pairs[{classes * (classes - 1) // 2}]; score((double *)row, pairs); {_VOTES} {_HIGHEST}"
        )
    else:
        call = "return score((double *)row) > 0;"
    yield "m2cgen", _code(text, call.format(classes), "float64", {})


def _code(text: str, call: str, dtype: str, headers: dict[str, str]) -> Code:
    """In one file with its caller, so that the compiler may inline any tool's function alike."""
    main = f"#include <math.h>\n#include <stdint.h>\n{text}\nint32_t entry(const void *row) {{ {call} }}\n"
    return Code({name: content.encode() for name, content in {**headers, "main.c": main}.items()}, dtype)
