"""Define the contract between the search and a family of learners.

A family is two functions:

- `trials(task, max_gates) -> Iterable[Trial]` lists the settings worth trying, without learning anything. The
  most promising for its time comes first. The list is empty if the family does not suit the task. `max_gates`
  is a rough limit, or None.
- `learn(task, **settings) -> Sequence[CandidateModel]` returns a *size path*: models of rising size. The same
  task and settings must give the same models. An index must mean the same on any subset of the rows, because
  the search pools the folds' models by index. If one fold's path is shorter, its last model stands in for the
  missing ones.

A task is of one `kind`, and a family is given only the kinds that it lists. A model's output is an integer:

- "classify": the class.
- "regress": the prediction of `task.targets`, which are already in units of the output's step.
- "anomaly": a score that rises with abnormality. All the rows are healthy; see `learners.anomalies`.

Besides `gates`, a model may estimate its `luts` (of six inputs), and its `flash` and `instructions` on a
Cortex-M0.

Many learners minimise `loss + price * gates`, so a *price* is what one gate must gain to be worth having.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from threading import RLock
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph

Classes = NDArray[np.int64]  # [row], each from 0 to n_classes - 1
TaskKind = Literal["classify", "regress", "anomaly"]
_Cached = TypeVar("_Cached")

_SIZE_STEP = 1.5  # the ratio between the size limits of a size path


@dataclass(frozen=True, eq=False)
class Task:
    """The training rows that a learner gets. A class may have no rows.

    Unless the task is to classify, there is one class, which every row has.
    """

    box: Box
    points: Points  # [row, feature], quantised to the box
    classes: Classes
    weights: NDArray[np.float64]  # [row]: the cost of an error, about 1 on average
    n_classes: int
    seed: int
    kind: TaskKind = "classify"
    targets: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))  # [row], only to regress
    _cache: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)
    _lock: RLock = field(default_factory=RLock, init=False, repr=False)

    def part(self, rows: NDArray[np.intp]) -> "Task":
        """Return the task with only these rows."""
        columns = {"points": self.points, "classes": self.classes, "weights": self.weights}
        if self.kind == "regress":
            columns["targets"] = self.targets
        return replace(self, **{name: column[rows] for name, column in columns.items()})  # type: ignore[arg-type]

    def once(self, make: Callable[["Task"], _Cached]) -> _Cached:
        """Return `make(self)`, which is computed once and shared by all trials on these rows."""
        with self._lock:
            if make not in self._cache:
                self._cache[make] = make(self)
            return self._cache[make]

    def __reduce__(self) -> tuple[Any, ...]:
        return Task, tuple(getattr(self, each.name) for each in fields(self) if each.init)


class Trial(NamedTuple):
    """One setting of a family's hyperparameters, and what it costs to try."""

    settings: Mapping[str, Any]  # the keyword arguments of `learn`; they are stored as JSON in reports
    seconds: float  # the time of `learn` on one core, from a formula of the task's shape and never a clock


class CandidateModel(Protocol):
    """What the search needs of a learned model."""

    @property
    def gates(self) -> int:
        """A quick estimate of the optimised module's gates, including those that read the ports."""

    @property
    def summary(self) -> str:
        """A short description for users, such as "a tree of 12 leaves"."""

    def predict(self, points: Points) -> Classes:
        """Return the output that `graph` gives at each point of the box, without building the graph."""

    def graph(self, box: Box) -> Graph:
        """Build the model as a graph whose last node is the output."""


_Model = TypeVar("_Model", bound=CandidateModel)


def best_of_each_size(pool: Sequence[tuple[_Model, float]]) -> list[_Model]:
    """Make a size path from (model, loss) pairs.

    For each of a fixed geometric series of size limits, it takes the model of least loss that fits, or the
    smallest if none does.
    """
    gates, losses = np.array([(model.gates, loss) for model, loss in pool]).T
    size_path, limit = [], 3.0
    while True:
        best = int(np.where(gates <= max(limit, gates.min()), losses, np.inf).argmin())
        size_path.append(pool[best][0])
        if best == losses.argmin():
            return size_path
        limit *= _SIZE_STEP
