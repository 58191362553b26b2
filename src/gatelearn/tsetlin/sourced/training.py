"""Runs a source's kernel through epochs, in calls short enough for Ctrl-C."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.jit import kernel
from gatelearn.rng.bank import LFSRBank
from gatelearn.rng.ideal import Ideal
from gatelearn.rng.source import Source
from gatelearn.tsetlin.automata import Automata, Drawn
from gatelearn.tsetlin.feedback import Rule
from gatelearn.tsetlin.sourced.feeds import BankFeed, Lesson, SerialFeed
from gatelearn.tsetlin.sourced.machine import Machine, true_literals
from gatelearn.tsetlin.sourced.odds import SHUFFLE, STEPS, Thresholds

_WORDS_PER_CALL = 5_000_000  # of clause states: a tenth of a second at worst, and then Python looks up
_ROWS_PER_CALL = 2**15  # short epochs share a call
_SHUFFLE_STREAM = 2**32  # above every model's seed, so that shuffles and `Ideal()` share no numbers


def train_from(
    source: Source,
    automata: Automata,
    rows: NDArray[np.uint64],
    classes: NDArray[np.intp],
    *,
    T: int,
    s: float,
    boost: bool,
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
    rule, thresholds = Rule(T, automata.n_states, boost), Thresholds.of(source, T, s, shape.banks)
    lesson = Lesson(machine, shape, rule, thresholds, true_literals(rows, shape), classes, counts)
    feed: BankFeed | SerialFeed
    if isinstance(source, LFSRBank):
        feed, clocks = BankFeed(source, lesson, drawn.registers), source.clocks
    else:
        seeded = Ideal(automata.seed) if source == Ideal() else source
        feed, clocks = SerialFeed(seeded, lesson, epochs * len(rows)), 1
    shuffler, in_order = Ideal(_SHUFFLE_STREAM + automata.seed), np.arange(len(rows), dtype=np.uint32)
    rows_per_call = max(1, _WORDS_PER_CALL // (shape.clauses * shape.words * clocks))
    epochs_per_call = 1 if shuffle == "source" else max(1, _ROWS_PER_CALL // len(rows))

    for first in range(0, epochs, epochs_per_call):
        orders = np.tile(in_order, (min(epochs_per_call, epochs - first), 1))
        for epoch, order in enumerate(orders, automata.epochs + first):
            if shuffle == "source":
                _shuffle(order, feed.take(len(rows) - 1), source.scale)
                counts[SHUFFLE] += len(rows) - 1
            elif shuffle:
                _shuffle(order, shuffler.numbers(len(rows) - 1, epoch << 32), shuffler.scale)
        for start in range(0, orders.size, rows_per_call):
            feed.learn(orders.ravel()[start : start + rows_per_call])
        for _ in orders:
            on_epoch()
    totals = dict(zip(STEPS, counts.tolist(), strict=False))
    drawn = Drawn(source, totals, drawn.epochs + epochs, feed.registers())
    return replace(automata, states=machine.unpaired(shape), epochs=automata.epochs + epochs, drawn=drawn)


@kernel
def _shuffle(order: NDArray[np.uint32], numbers: NDArray[np.uint32], scale: int) -> None:
    """Fisher and Yates's: from the last place down, swap with place `floor(u * places)`."""
    for draw in range(len(numbers)):
        last = np.uint64(len(numbers) - draw)
        product = np.uint64(numbers[draw]) * (last + np.uint64(1))
        pick = min(product >> np.uint64(32) if scale == 2**32 else product // np.uint64(scale), last)
        order[last], order[pick] = order[pick], order[last]
