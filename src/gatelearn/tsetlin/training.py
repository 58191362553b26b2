"""Runs the learning kernel through epochs, on threads, and stops it on Ctrl-C."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.arrays import aligned_zeros, words_for
from gatelearn.tsetlin.automata import Automata
from gatelearn.tsetlin.bank import Bank
from gatelearn.tsetlin.draws import tabulate_draws
from gatelearn.tsetlin.feedback import Rule
from gatelearn.tsetlin.learning import train_bank
from gatelearn.tsetlin.schedule import generator_for, plan_epoch

_WORDS_PER_CALL = 30_000_000  # of clause states: a tenth of a second at worst, and then Python looks up
_Task = Callable[[], None]


def train(
    automata: Automata,
    rows: NDArray[np.uint64],
    classes: NDArray[np.intp],
    *,
    T: int,
    s: float,
    boost: bool,
    epochs: int,
    shuffle: bool = True,
    threads: int = 1,
    on_epoch: Callable[[], None] = lambda: None,
) -> Automata:
    """The automata after `epochs` more passes over the packed rows. The given ones stay as they are."""
    n_classes, clauses, _, bits = automata.states.shape
    words = words_for(bits)
    states = aligned_zeros((n_classes, clauses, 2, 64 * words), automata.states.dtype)
    states[..., :bits], states[..., bits:] = automata.states, -1
    banks = list(states.reshape(n_classes, clauses, -1))
    rule = Rule(T, automata.n_states, boost)
    draws = tabulate_draws(generator_for(automata.seed, None), T, s, words_for(clauses), words)
    visits_per_call = max(8, _WORDS_PER_CALL // (clauses * 2 * words))
    stopped, local = threading.Event(), threading.local()

    def borrow(bank_states: NDArray[np.signedinteger]) -> Bank:
        """The working memory is larger than the states, so each thread has one for all its classes."""
        if not hasattr(local, "bank"):
            local.bank = Bank.around(bank_states, bits)
        return local.bank._replace(states=bank_states)

    def task(bank_states: NDArray[np.signedinteger], cursor: np.uint64, visits: NDArray[np.int64]) -> _Task:
        def run() -> None:
            bank = borrow(bank_states)
            bank.cursor[0] = cursor
            for start in range(0, len(visits), visits_per_call):
                if not stopped.is_set():
                    train_bank(bank, rule, draws, rows, visits[start : start + visits_per_call])

        return run

    def tasks_by_epoch() -> Iterator[list[_Task]]:
        for number in range(automata.epochs, automata.epochs + epochs):
            epoch = plan_epoch(automata.seed, number, classes, n_classes, shuffle)
            yield list(map(task, banks, epoch.cursors, epoch.visits()))

    if threads == 1:
        for tasks in tasks_by_epoch():
            for run in tasks:
                run()
            on_epoch()
    else:
        # Compile here, where Ctrl-C arrives.
        train_bank(borrow(banks[0]), rule, draws, rows, np.zeros(0, np.int64))
        with ThreadPoolExecutor(threads) as pool:
            try:
                _run_overlapped(pool, tasks_by_epoch(), on_epoch)
            finally:
                stopped.set()
    return replace(automata, states=states[..., :bits], epochs=automata.epochs + epochs)


def _run_overlapped(
    pool: ThreadPoolExecutor, tasks_by_epoch: Iterator[list[_Task]], on_epoch: Callable[[], None]
) -> None:
    """A class starts its next epoch as soon as a thread is free, so no thread waits for the slowest class."""

    def after(earlier: Future[None], task: _Task) -> None:
        earlier.result()
        task()

    running = [pool.submit(task) for task in next(tasks_by_epoch)]
    while running:
        tasks = next(tasks_by_epoch, [])
        following = [pool.submit(after, *pair) for pair in zip(running, tasks, strict=False)]
        for future in running:
            future.result()
        on_epoch()
        running = following
