"""What goes on between epochs: class weights, validation, early stopping and the history."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.tsetlin.automata import Automata

History = list[dict[str, float]]


class Examples(NamedTuple):
    rows: NDArray[np.uint64]
    targets: NDArray[Any]
    repeats: NDArray[np.float64] | None = None  # [row]: how often an epoch shows it, on average

    def of_epoch(self, automata: Automata) -> tuple[NDArray[np.uint64], NDArray[Any]]:
        if self.repeats is None:
            return self.rows, self.targets
        chances = np.random.default_rng([automata.epochs, automata.seed, 4]).random(len(self.rows))
        counts = (self.repeats + chances).astype(np.intp)
        return self.rows.repeat(counts, axis=0), self.targets.repeat(counts, axis=0)


def hold_out(share: float, seed: int, count: int, strata: NDArray[Any] | None) -> NDArray[np.bool_]:
    """The rows to validate on: `share` of each stratum, and never its only row."""
    order = np.random.default_rng([0, seed, 5]).permutation(count)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    held = np.zeros(count, bool)
    held[order] = np.diff((np.arange(count + 1) * share).astype(np.intp))
    held[order[[0] if strata is None else np.unique(strata[order], return_index=True)[1]]] = False
    if not held.any():
        raise InputError(f"expected rows to validate on, but {share} of {count} is none; raise validation")
    return held


def run_epochs(
    train: Callable[..., Automata],
    automata: Automata,
    examples: Examples,
    epochs: int,
    score: Callable[[Automata], float] | None,
    patience: int | None,
    on_epoch: Callable[[], None],
) -> tuple[Automata, History]:
    """The automata of the last epoch, or with `patience` those of the first that scored best."""
    history: History = []
    first, start = automata.epochs + 1, time.perf_counter()

    def record() -> None:
        history.append({"epoch": first + len(history), "seconds": time.perf_counter() - start})
        on_epoch()

    if score is None and examples.repeats is None:
        return train(automata, *examples.of_epoch(automata), epochs=epochs, on_epoch=record), history
    best, best_score = automata, -np.inf
    for _ in range(epochs):
        rows, targets = examples.of_epoch(automata)
        if len(rows):
            automata = train(automata, rows, targets, epochs=1, on_epoch=record)
        else:  # a small batch of a light class
            automata = replace(automata, epochs=automata.epochs + 1)
            record()
        if score:
            history[-1]["validation"] = score(automata)
        if not patience or history[-1]["validation"] > best_score:
            best, best_score = automata, history[-1].get("validation", 0)
        elif automata.epochs - best.epochs >= patience:
            break
    return best, history
