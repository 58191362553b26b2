"""Translate an SVM with an RBF, polynomial or sigmoid kernel into an exact BDD.

`branch_and_bound` splits the box only where the `bounds` on the scores leave the answer undecided. The work
then follows the size of the decision boundary, and not that of the box.
"""

from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.plan import Plan, Unsupported, refuse_unknown_settings


def plan(adapter: ModelAdapter) -> Plan | None:
    """Plan the translation of a kernel SVM, or return None for another model."""
    final = adapter.final
    if type(final) not in (SVC, NuSVC, SVR, NuSVR, OneClassSVM) or final.kernel == "linear":
        return None
    if adapter.covers_ports:  # the work grows with the box, so it is not tried on whole ports
        raise Unsupported("a kernel SVM is translated only on the range of its data")
    if final.kernel not in ("rbf", "poly", "sigmoid"):
        raise Unsupported(f"{type(final).__name__} has a kernel of its own, which cannot be bounded")
    refuse_unknown_settings(final)

    from gatelearn.frontends.svm.branch_and_bound import Cells, block_depth, build_bdd

    cells = Cells(adapter)
    depth = block_depth(cells)
    return Plan("kernel SVM", lambda _: build_bdd(cells, depth), gives_bdd=True)
