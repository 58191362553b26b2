"""Translate linear models, naive Bayes and networks into integer arithmetic, exactly or with a proved margin.

`from_sklearn` and `from_onnx` read a model into a `network.FloatNetwork`: layers of real arithmetic, each
with a bound on the model's own rounding error. `fixed_point` chooses the coarsest integers that stay within
the margin, and `shift_add` builds their constant multiplications without multipliers.

`from_quantised_onnx` and `from_tflite` read a network that is integer arithmetic already into the layers of a
`quantised.QuantisedNetwork`.
"""

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.arithmetic.fixed_point import plan_fixed_point
from gatelearn.frontends.arithmetic.from_sklearn import reader_for
from gatelearn.frontends.arithmetic.from_tflite import plan_tflite
from gatelearn.frontends.plan import Plan, refuse_unknown_settings
from gatelearn.wrappers.network_model import NetworkModel
from gatelearn.wrappers.onnx_model import OnnxModel
from gatelearn.wrappers.tflite_model import TfliteModel

_ROUTE = "arithmetic"


def plan(adapter: ModelAdapter) -> Plan | None:
    """Plan the translation of a model whose scores are weighted sums, or return None for another model."""
    model = adapter.final
    if isinstance(model, NetworkModel) and model.output is None:
        raise model.ambiguity()
    if type(model) is TfliteModel:
        return plan_tflite(adapter)
    if type(model) is OnnxModel:  # onnx is optional
        from gatelearn.frontends.arithmetic import from_onnx, from_quantised_onnx, onnx_graph

        if onnx_graph.is_quantised(model):
            return from_quantised_onnx.plan_quantised_onnx(adapter)
        network, decision = from_onnx.read_onnx(adapter)
    elif read := reader_for(model):
        refuse_unknown_settings(model)
        network, decision = read(adapter)
    else:
        return None
    network.only = adapter.only
    return plan_fixed_point(_ROUTE, network, decision)
