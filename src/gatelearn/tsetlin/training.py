"""The one way in to training, whatever the machine and its source."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.rng.ideal import Ideal
from gatelearn.rng.source import Source
from gatelearn.tsetlin.automata import Automata
from gatelearn.tsetlin.sourced.training import train_from
from gatelearn.tsetlin.tabled.banked import train_banks
from gatelearn.tsetlin.tabled.course import Course
from gatelearn.tsetlin.tabled.pooled import train_pool


def train(
    automata: Automata,
    rows: NDArray[np.uint64],
    targets: NDArray[Any],
    *,
    epochs: int,
    rng: Source | None = None,
    shuffle: bool | str = True,
    threads: int = 1,
    on_epoch: Callable[[], None] = lambda: None,
) -> Automata:
    """The automata after `epochs` more passes over the packed rows. The given ones stay as they are.

    A target is the index of a class, a 0 or 1 for each label, or the sum that a regressor should give.
    """
    design = automata.design
    if rng or design.d:  # the tables have no coins
        return train_from(rng or Ideal(), automata, rows, targets, epochs, shuffle, on_epoch)
    course, numbers = Course(automata, rows), range(automata.epochs, automata.epochs + epochs)
    run = train_pool if design.coalesced or design.scale else train_banks
    run(course, targets, numbers, bool(shuffle), threads, on_epoch)
    return course.result(epochs)
