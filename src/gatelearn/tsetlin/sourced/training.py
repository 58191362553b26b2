"""Runs a source's kernel through epochs, in calls short enough for Ctrl-C."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.jit import kernel
from gatelearn.rng.bank import LFSRBank
from gatelearn.rng.ideal import Ideal
from gatelearn.rng.source import Source
from gatelearn.tsetlin.automata import Automata, Drawn
from gatelearn.tsetlin.sourced.feeds import BankFeed, Lesson, SerialFeed
from gatelearn.tsetlin.sourced.machine import Machine, true_literals, unpair
from gatelearn.tsetlin.sourced.odds import SHUFFLE, STEPS, Thresholds
from gatelearn.tsetlin.sourced.variant_view import Variant

_WORDS_PER_CALL = 5_000_000  # of clause states: a tenth of a second at worst, and then Python looks up
_ROWS_PER_CALL = 2**15  # short epochs share a call
_SHUFFLE_STREAM = 2**32  # above every model's seed, so that shuffles and `Ideal()` share no numbers


def train_from(
    source: Source,
    automata: Automata,
    rows: NDArray[np.uint64],
    targets: NDArray[Any],
    epochs: int,
    shuffle: bool | str = True,
    on_epoch: Callable[[], None] = lambda: None,
) -> Automata:
    """The automata after `epochs` more passes. The source runs on, unless they last drew from another."""
    drawn = automata.drawn
    if drawn is None or drawn.source != source:
        drawn = Drawn(source, dict.fromkeys(STEPS, 0))
    machine, shape = Machine.around(automata.states)
    counts = np.array([*(drawn.counts[name] for name in STEPS), 0], np.int64)
    design, outputs = automata.design, len(automata.weights)
    rule = design.rule(automata.n_states, shape.clauses, shape.features)
    thresholds = Thresholds.of(source, design.T, design.s, outputs, rule.regression)
    variant = None if design.is_classic else Variant.of(automata, shape)
    examples: Any = (rows, targets[:, None].astype(np.int32))
    if not variant:
        examples = true_literals(rows, shape), targets
    elif not variant.draws_other_class:
        examples = rows, design.goals(targets, outputs)
    lesson = Lesson(machine, shape, rule, thresholds, examples[0], examples[1], counts, variant)
    feed: BankFeed | SerialFeed
    if isinstance(source, LFSRBank):
        feed, clocks = BankFeed(source, lesson, drawn.registers), source.clocks
    else:
        seeded = Ideal(automata.seed) if source == Ideal() else source
        feed, clocks = SerialFeed(seeded, lesson, epochs * len(rows)), 1
    shuffler, in_order = Ideal(_SHUFFLE_STREAM + automata.seed), np.arange(len(rows), dtype=np.uint32)
    effort = variant.lessons * len(variant.corners) if variant else 1
    rows_per_call = max(1, _WORDS_PER_CALL // (shape.clauses * shape.words * clocks * effort))
    epochs_per_call = 1 if shuffle == "source" or design.drop_clause else max(1, _ROWS_PER_CALL // len(rows))

    for first in range(0, epochs, epochs_per_call):
        orders = np.tile(in_order, (min(epochs_per_call, epochs - first), 1))
        for epoch, order in enumerate(orders, automata.epochs + first):
            if shuffle == "source":
                _shuffle(order, feed.take(len(rows) - 1), source.scale)
                counts[SHUFFLE] += len(rows) - 1
            elif shuffle:
                _shuffle(order, shuffler.numbers(len(rows) - 1, epoch << 32), shuffler.scale)
        if variant:
            variant.awake[:] = automata.awake(automata.epochs + first).ravel()
        for start in range(0, orders.size, rows_per_call):
            feed.learn(orders.ravel()[start : start + rows_per_call])
        for _ in orders:
            on_epoch()
    totals = dict(zip(STEPS, counts.tolist(), strict=False))
    drawn = Drawn(source, totals, drawn.epochs + epochs, feed.registers())
    if variant:
        transitions = unpair(variant.transitions, shape) if design.d else None
        automata = replace(automata, weights=variant.weights, transitions=transitions)
    return replace(
        automata, states=unpair(machine.states, shape), epochs=automata.epochs + epochs, drawn=drawn
    )


@kernel
def _shuffle(order: NDArray[np.uint32], numbers: NDArray[np.uint32], scale: int) -> None:
    """Fisher and Yates's: from the last place down, swap with place `floor(u * places)`."""
    for draw in range(len(numbers)):
        last = np.uint64(len(numbers) - draw)
        product = np.uint64(numbers[draw]) * (last + np.uint64(1))
        pick = min(product >> np.uint64(32) if scale == 2**32 else product // np.uint64(scale), last)
        order[last], order[pick] = order[pick], order[last]
