"""What a variant adds to a `Machine`, and its clauses' votes on one example."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.arrays import aligned_zeros
from gatelearn.native.jit import step
from gatelearn.native.vectors import count_bits, count_lane_bits, load, store
from gatelearn.tsetlin.automata import Automata
from gatelearn.tsetlin.feedback import Rule
from gatelearn.tsetlin.patches import Patch
from gatelearn.tsetlin.sourced.machine import GROUP, LANES, Machine, Shape, pair


class Variant(NamedTuple):
    """A flat row counts as an image with one place."""

    weights: NDArray[np.int32]  # [output, clause of its bank]
    transitions: NDArray[np.int16]  # like the states, or empty
    awake: NDArray[np.bool_]  # [clause]
    draws_other_class: bool
    lessons: int  # of each example
    convolves: bool
    corners: NDArray[np.int64]
    offsets: NDArray[np.int64]
    views: NDArray[np.uint32]  # [place, word]: a bit for each true literal
    failed: NDArray[np.uint32]  # [place, clause of the bank]: its false literals, or any but 0 if not fuzzy
    votes: NDArray[np.int64]  # [clause of the bank]

    @classmethod
    def of(cls, automata: Automata, shape: Shape) -> "Variant":
        design, outputs = automata.design, len(automata.weights)
        patch = design.patch or Patch(1, 1, image=(1, 1, shape.features))
        seen = np.zeros((len(patch.positions()), shape.words * LANES // 2), bool)
        seen[:, patch.window_bits : patch.n_bits] = patch.positions()
        views = np.packbits(np.stack([seen, ~seen], axis=2).reshape(len(seen), -1), axis=1, bitorder="little")
        transitions = np.zeros((0, 0), np.int16)
        if design.d:
            fresh = np.zeros(automata.states.shape, np.int16)
            transitions = pair(fresh if automata.transitions is None else automata.transitions, shape)
        paired = design.draws_other_class(outputs)
        return cls(
            automata.weights.copy(),
            transitions,
            np.ones(shape.banks * shape.clauses, bool),
            paired,
            2 if paired else outputs,
            design.patch is not None,
            patch.corners().ravel(),
            patch.offsets(),
            views.view(np.uint32),
            aligned_zeros((len(seen), shape.groups * GROUP), np.uint32),
            np.zeros(shape.clauses, np.int64),
        )


@step
def look(variant: Variant, row: NDArray[np.uint64]) -> None:
    """Put a row's bits in the views."""
    for place in range(len(variant.corners)):
        view = variant.views[place]
        for bit in range(len(variant.offsets)):
            at, shift = variant.corners[place] + variant.offsets[bit], 2 * (bit & 15)
            literals = 2 - (np.int64(row[at >> 6]) >> (at & 63) & 1)
            view[bit >> 4] = view[bit >> 4] & ~(3 << shift) | literals << shift


@step
def evaluate(machine: Machine, shape: Shape, rule: Rule, variant: Variant, first: int) -> None:
    """Fill `failed` and `votes` for the bank that starts at clause `first`."""
    for clause in range(shape.clauses):
        variant.votes[clause] = 0
    for place in range(len(variant.views)):
        for group in range(0, shape.clauses, GROUP):
            failed = load(variant.failed, (0, 0), GROUP) & 0
            for word in range(shape.words):
                false = load(machine.includes, (word, first + group), GROUP) & ~variant.views[place, word]
                failed = failed + count_lane_bits(false) if rule.L else failed | false
            store(variant.failed, (place, group), failed)
        for clause in range(shape.clauses):
            vote = (rule.LF - np.int64(variant.failed[place, clause])) * variant.awake[first + clause]
            variant.votes[clause] = max(variant.votes[clause], vote)


@step
def matching_place(variant: Variant, clause: int, number: int, scale: int) -> int:
    """Match `floor(u * matches)` of a clause of the bank, or the last."""
    matches = 0
    for place in range(len(variant.views)):
        matches += variant.failed[place, clause] == 0
    skipped, place = min(number * matches // scale, matches - 1), -1
    while skipped >= 0:
        place += 1
        skipped -= variant.failed[place, clause] == 0
    return place


@step
def count_included(machine: Machine, clause: int) -> int:
    count = 0
    for word in range(len(machine.includes)):
        count += count_bits(np.uint64(machine.includes[word, clause]))
    return count
