"""Machine learning as logic, for devices too small for anything else."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gatelearn.version import __version__ as __version__

if TYPE_CHECKING:
    from gatelearn.api.cascade import cascade as cascade
    from gatelearn.api.cascade import vote as vote
    from gatelearn.api.compile import compile as compile
    from gatelearn.api.compile_table import compile_table as compile_table
    from gatelearn.api.evaluate import evaluate as evaluate
    from gatelearn.api.export import export as export
    from gatelearn.api.grow import grow as grow
    from gatelearn.api.logic_files import read_circuit as read_circuit
    from gatelearn.api.logic_files import write_circuit as write_circuit
    from gatelearn.api.measure import measure as measure
    from gatelearn.api.search import search as search
    from gatelearn.chip.bundle import export_chip as export_chip
    from gatelearn.chip.bundle import read_chip as read_chip
    from gatelearn.devices.microcontroller import run_on as run_on
    from gatelearn.encoding.booleanizer import AdaptiveBooleanizer as AdaptiveBooleanizer
    from gatelearn.encoding.booleanizer import Booleanizer as Booleanizer
    from gatelearn.errors import GatelearnError as GatelearnError
    from gatelearn.frontends.cascade_classifier import CascadeClassifier as CascadeClassifier
    from gatelearn.frontends.truth_table import encode as encode
    from gatelearn.frontends.window_features import WindowFeatures as WindowFeatures
    from gatelearn.io.glz import load as load
    from gatelearn.io.glz import save as save
    from gatelearn.io.tsetlin import import_machine as import_machine
    from gatelearn.io.tsetlin import machine_from_includes as machine_from_includes
    from gatelearn.io.tsetlin_arrays import save_arrays as save_arrays
    from gatelearn.ir.box import Box as Box
    from gatelearn.ir.circuit import Circuit as Circuit
    from gatelearn.runtime.cluster import on_cluster as on_cluster
    from gatelearn.sizing.study import size_rng as size_rng
    from gatelearn.tsetlin.classifier import TsetlinClassifier as TsetlinClassifier
    from gatelearn.tsetlin.clauses import ClauseSet as ClauseSet
    from gatelearn.tsetlin.coalesced import CoalescedTsetlinClassifier as CoalescedTsetlinClassifier
    from gatelearn.tsetlin.fuzzy import FuzzyTsetlinClassifier as FuzzyTsetlinClassifier
    from gatelearn.tsetlin.patches import Patch as Patch
    from gatelearn.tsetlin.pruning import prune as prune
    from gatelearn.tsetlin.regressor import TsetlinRegressor as TsetlinRegressor
    from gatelearn.tsetlin.rules import explain as explain
    from gatelearn.tsetlin.rules import pictures as pictures
    from gatelearn.tsetlin.rules import rules as rules
    from gatelearn.verification.model import verify as verify
    from gatelearn.verification.verdict import Verdict as Verdict

# Names load on first use, which keeps Numba and scikit-learn out of programs that need neither.
_HOMES = {
    "AdaptiveBooleanizer": "encoding.booleanizer",
    "Booleanizer": "encoding.booleanizer",
    "Box": "ir.box",
    "CascadeClassifier": "frontends.cascade_classifier",
    "Circuit": "ir.circuit",
    "ClauseSet": "tsetlin.clauses",
    "CoalescedTsetlinClassifier": "tsetlin.coalesced",
    "FuzzyTsetlinClassifier": "tsetlin.fuzzy",
    "GatelearnError": "errors",
    "Patch": "tsetlin.patches",
    "TsetlinClassifier": "tsetlin.classifier",
    "TsetlinRegressor": "tsetlin.regressor",
    "Verdict": "verification.verdict",
    "WindowFeatures": "frontends.window_features",
    "cascade": "api.cascade",
    "compile": "api.compile",
    "compile_table": "api.compile_table",
    "encode": "frontends.truth_table",
    "evaluate": "api.evaluate",
    "explain": "tsetlin.rules",
    "export": "api.export",
    "export_chip": "chip.bundle",
    "grow": "api.grow",
    "import_machine": "io.tsetlin",
    "load": "io.glz",
    "machine_from_includes": "io.tsetlin",
    "measure": "api.measure",
    "on_cluster": "runtime.cluster",
    "pictures": "tsetlin.rules",
    "prune": "tsetlin.pruning",
    "read_chip": "chip.bundle",
    "read_circuit": "api.logic_files",
    "rules": "tsetlin.rules",
    "run_on": "devices.microcontroller",
    "save": "io.glz",
    "save_arrays": "io.tsetlin_arrays",
    "search": "api.search",
    "size_rng": "sizing.study",
    "verify": "verification.model",
    "vote": "api.cascade",
    "write_circuit": "api.logic_files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "rng":
        return import_module("gatelearn.rng")
    if name not in _HOMES:
        raise AttributeError(f"module 'gatelearn' has no attribute {name!r}")
    return getattr(import_module(f"gatelearn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
