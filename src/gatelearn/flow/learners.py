"""The learners that `build` and `train` can be handed."""

from typing import Any

from gatelearn.data.booleanizer import Booleanizer
from gatelearn.data.box import Box
from gatelearn.flow.build import Learner
from gatelearn.flow.examples import Rows
from gatelearn.tsetlin.classifier import TsetlinClassifier


def tsetlin_learner(n_thresholds: int | None = None, **settings: Any) -> Learner:
    """A setting of None keeps its default."""

    def learn(box: Box, rows: Rows) -> TsetlinClassifier:
        encoder = box if n_thresholds is None else Booleanizer(n_thresholds, box)
        given = {name: value for name, value in settings.items() if value is not None}
        return TsetlinClassifier(encoder=encoder, **given).fit(*rows)

    return learn
