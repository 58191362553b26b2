"""Run the fast training kernels through epochs, on threads, in calls short enough for Ctrl-C.

`train_banks` serves machines with a bank of clauses for each class. The banks are independent, so each is a
task for a thread pool. `train_pool` serves machines with one pool of clauses (coalesced or regression). Its
threads each take a share of the clauses, in words of 64, and meet at a barrier on every example. Either way,
the trained machine does not depend on the number of threads.
"""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.runtime.arrays import aligned_zeros, pack_words, words_for
from gatelearn.runtime.barrier import Barrier
from gatelearn.tsetlin.automata import Automata
from gatelearn.tsetlin.fast.bank import ClauseBank
from gatelearn.tsetlin.fast.convolution import PatchPlanes
from gatelearn.tsetlin.fast.deferred_feedback import DeferredFeedback, flush_all
from gatelearn.tsetlin.fast.draws import (
    Updates,
    bank_updates,
    first_windows,
    generator_for,
    plan_epoch,
    tabulate_draws,
    tabulate_runs,
)
from gatelearn.tsetlin.fast.kernels import IncludeMasks, PoolShare, train_bank, train_fuzzy_bank
from gatelearn.tsetlin.fast.narrow import empty_masks, train_narrow_bank

_WORDS_PER_CALL = 50_000_000  # of clause states: at most a tenth of a second between checks for Ctrl-C
_MIN_BITS_TO_DEFER = 512  # on narrower rows, `train_narrow_bank` is faster
_MIN_SHARE = 2**16  # automata: with fewer, a thread would wait for the others more than it works
_MAX_STALLS = 20  # in one call; more suggest that the threads have no cores to themselves
_MAX_CALLS_ALONE = 15  # the longest back-off to one thread after a call that stalled

_Task = Callable[[], None]


class TrainingState:
    """A copy of the automata, padded and aligned for the kernels, with the tables that all threads read."""

    def __init__(self, automata: Automata, rows: NDArray[np.uint64]) -> None:
        self.start, self.design, self.rows = automata, automata.design, rows
        banks, self.clauses, _, self.bits = automata.states.shape
        words, clause_words = words_for(self.bits), words_for(self.clauses)
        self._states = aligned_zeros((banks, self.clauses, 2, 64 * words), automata.states.dtype)
        self._states[..., : self.bits], self._states[..., self.bits :] = automata.states, -1
        self.states = self._states.reshape(banks, self.clauses, -1)
        self.weights = aligned_zeros((len(automata.weights), 64 * clause_words), np.int32)
        self.weights[:, : self.clauses] = automata.weights
        self.rule = self.design.rule(automata.n_states, self.clauses, self.bits)
        generator = generator_for(automata.seed, None)
        self.draws = tabulate_draws(
            generator, self.design.T, 1 if self.design.L else self.design.s, clause_words, words
        )
        defers = self.bits >= _MIN_BITS_TO_DEFER and not (self.design.patch or self.design.L)
        self.run_table = tabulate_runs(generator, self.draws) if defers else None
        positions = np.prod(self.design.patch.places) if self.design.patch else 1
        self.updates_per_call = max(
            8, _WORDS_PER_CALL // (self.clauses * 2 * words * words_for(int(positions)))
        )

    def result(self, epochs: int) -> Automata:
        """Return the trained automata, without the padding."""
        states, weights = self._states[..., : self.bits], self.weights[:, : self.clauses]
        return replace(self.start, states=states, weights=weights, epochs=self.start.epochs + epochs)


class ThreadWorkspace:
    """One thread's working memory, for a bank of clauses or for its share of a pool."""

    def __init__(
        self,
        training: TrainingState,
        states: NDArray[np.signedinteger],
        weights: NDArray[np.int32],
        share: PoolShare | None,
    ) -> None:
        self.training, self.bank = training, ClauseBank.of(states, weights, training.bits)
        self.share = share or PoolShare(0, Barrier.for_threads(1, 1)[0], aligned_zeros((1,), np.int64))
        self._view = PatchPlanes.of(training.design.patch, len(states)) if training.design.patch else None
        self._deferred = (
            None if training.run_table is None else DeferredFeedback.of(training.run_table, *states.shape)
        )
        self._masks = IncludeMasks.of(*states.shape) if training.design.L else None
        is_narrow = not (self._view or self._deferred or self._masks)
        self._narrow_masks = empty_masks(*states.shape) if is_narrow else None

    def share_runs_with(self, whole: "ThreadWorkspace") -> None:
        """Share the deferred feedback of a workspace for the whole pool, so that the two can alternate."""
        if self._deferred and whole._deferred:
            own = slice(first := 64 * self.share.first_word, first + len(self._deferred.lengths))
            self._deferred = self._deferred._replace(
                windows=whole._deferred.windows[own], lengths=whole._deferred.lengths[own]
            )

    def begin_epoch(self, prng_state: np.uint64) -> None:
        if self._deferred:
            self._deferred.windows[:] = first_windows(prng_state, self.training.draws, len(self.bank.states))

    def end_epoch(self) -> None:
        if self._deferred:
            flush_all(self.training.rule, self.bank.states, self._deferred)

    def train(self, updates: Updates) -> int:
        """Run the kernel, and return the number of turns that it completed."""
        training = self.training
        if self._narrow_masks is not None:
            return train_narrow_bank(
                self.bank,
                self._narrow_masks,
                self.share,
                training.rule,
                training.draws,
                training.rows,
                *updates,
            )
        if self._masks is None:
            return train_bank(
                self.bank,
                self._view,
                self._deferred,
                self.share,
                training.rule,
                training.draws,
                training.rows,
                *updates,
            )
        train_fuzzy_bank(
            self.bank, self._masks, training.rule, training.draws, training.bits, training.rows, *updates
        )
        return len(updates[0])


def train_banks(
    training: TrainingState,
    classes: NDArray[Any],
    epochs: range,
    shuffle: bool,
    threads: int,
    on_epoch: Callable[[], None],
) -> None:
    """Train each class's bank independently."""
    stopped, local = threading.Event(), threading.local()

    def workspace_for(bank: int) -> ThreadWorkspace:
        """Point this thread's one workspace at a bank, since it is larger than the bank's states."""
        states, weights = training.states[bank], training.weights[bank : bank + 1]
        if not hasattr(local, "workspace"):
            local.workspace = ThreadWorkspace(training, states, weights, None)
        local.workspace.bank = local.workspace.bank._replace(states=states, weights=weights)
        return local.workspace

    def run(bank: int, prng_state: np.uint64, active: NDArray[np.uint64], visits: NDArray[np.int64]) -> None:
        workspace = workspace_for(bank)
        workspace.bank.prng_states[0], workspace.bank.active[:] = prng_state, active
        workspace.begin_epoch(prng_state)
        for start in range(0, len(visits), training.updates_per_call):
            if not stopped.is_set():
                workspace.train(bank_updates(visits[start : start + training.updates_per_call]))
        workspace.end_epoch()

    def tasks_by_epoch() -> Iterator[list[_Task]]:
        for number in epochs:
            epoch = plan_epoch(training.start.seed, number, classes, len(training.states), shuffle)
            active = pack_words(training.start.active_clauses(number))
            plans = zip(epoch.prng_states, active, epoch.visits(training.design), strict=True)
            yield [partial(run, bank, *plan) for bank, plan in enumerate(plans)]

    if threads == 1:
        for tasks in tasks_by_epoch():
            for task in tasks:
                task()
            on_epoch()
        return
    workspace_for(0).train(bank_updates(np.zeros(0, np.int64)))  # compile here, where Ctrl-C arrives
    workspace_for(0).end_epoch()
    with ThreadPoolExecutor(threads) as pool:
        try:
            _run_overlapped(pool, tasks_by_epoch(), on_epoch)
        finally:
            stopped.set()


def _run_overlapped(
    pool: ThreadPoolExecutor, tasks_by_epoch: Iterator[list[_Task]], on_epoch: Callable[[], None]
) -> None:
    """Start each bank's next epoch as soon as a thread is free, so that none waits for the slowest bank."""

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


def train_pool(
    training: TrainingState,
    targets: NDArray[Any],
    epochs: range,
    shuffle: bool,
    threads: int,
    on_epoch: Callable[[], None],
) -> None:
    """Train one pool of clauses. If the threads stall, fall back to one thread with exponential back-off."""
    design, outputs, words = training.design, len(training.weights), words_for(training.clauses)
    updates = 2 if design.draws_other_class(outputs) else outputs
    threads = max(1, min(threads, words, training.states.size // _MIN_SHARE))
    alone, turns_per_call = _workspaces(training, 1, updates), max(8, training.updates_per_call // updates)
    shared = _workspaces(training, threads, updates) if threads > 1 else alone
    for workspace in shared:
        workspace.share_runs_with(alone[0])
    calls_alone = backoff = 0
    with ThreadPoolExecutor(threads) as pool:
        for number in epochs:
            epoch = plan_epoch(training.start.seed, number, targets, outputs, shuffle, streams=1 + words)
            active, done = pack_words(training.start.active_clauses(number)[0]), 0
            alone[0].begin_epoch(epoch.prng_states[0])
            while done < len(targets):
                workspaces = alone if calls_alone else shared
                turns = slice(done, done + turns_per_call * len(workspaces))
                batch = epoch.pooled_updates(design, targets, outputs, turns)
                done += (reached := _train_shares(pool, workspaces, batch, epoch.prng_states, active))
                if calls_alone:
                    calls_alone -= 1
                elif reached < len(batch[0]):
                    calls_alone, backoff = backoff, min(2 * backoff + 1, _MAX_CALLS_ALONE)
                else:
                    backoff //= 2
            alone[0].end_epoch()
            on_epoch()


def _workspaces(training: TrainingState, threads: int, updates: int) -> list[ThreadWorkspace]:
    """Split the pool's clauses evenly among the threads, in words of 64."""
    edges = np.linspace(0, words_for(training.clauses), threads + 1).round().astype(int).tolist()
    return [
        ThreadWorkspace(
            training,
            training.states[0, 64 * first : 64 * stop],
            aligned_zeros((len(training.weights), 64 * (stop - first)), np.int32),
            PoolShare(first, barrier, aligned_zeros((updates,), np.int64)),
        )
        for (first, stop), barrier in zip(
            itertools.pairwise(edges), Barrier.for_threads(threads, updates), strict=True
        )
    ]


def _train_shares(
    pool: ThreadPoolExecutor,
    workspaces: list[ThreadWorkspace],
    batch: Updates,
    prng_states: NDArray[np.uint64],
    active: NDArray[Any],
) -> int:
    """Copy weights and PRNG states to the workspaces, train, and copy them back. Returns the turns done."""
    weights, parts = workspaces[0].training.weights, []
    for workspace in workspaces:
        words = np.arange(len(workspace.bank.active)) + workspace.share.first_word
        parts.append((clauses := slice(64 * words[0], 64 * words[-1] + 64), own := np.append(0, words + 1)))
        workspace.bank.weights[:], workspace.bank.prng_states[:] = weights[:, clauses], prng_states[own]
        workspace.bank.active[:] = active[words]
    done = workspaces[0].train(batch) if len(workspaces) == 1 else _train_in_lockstep(pool, workspaces, batch)
    for workspace, (clauses, own) in zip(workspaces, parts, strict=True):
        weights[:, clauses], prng_states[own] = workspace.bank.weights, workspace.bank.prng_states
    return done


def _train_in_lockstep(pool: ThreadPoolExecutor, workspaces: list[ThreadWorkspace], batch: Updates) -> int:
    """Run one thread for each workspace, until the batch is done or a thread has stalled too often."""
    (order, updates), stopped = batch, threading.Event()

    def run(workspace: ThreadWorkspace) -> int:
        done = 0
        for _ in range(_MAX_STALLS):
            done += workspace.train((order[done:], updates[done:]))
            if done == len(order) or stopped.is_set():
                break
            time.sleep(0)  # the late thread may be waiting for this core
        stopped.set()
        return done

    workspaces[0].train((order[:0], updates[:0]))  # compile here, where Ctrl-C arrives
    reached = list(pool.map(run, workspaces))
    # A thread can be one turn behind, and the barrier's slots still hold every sum for that turn.
    for workspace, done in zip(workspaces, reached, strict=True):
        if done < max(reached):
            workspace.train((order[done : done + 1], updates[done : done + 1]))
    for workspace in workspaces:
        workspace.share.barrier.slots[:] = workspace.share.barrier.rounds[:] = 0
    return max(reached)
