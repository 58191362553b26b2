"""Train every variant of the machine hardware-exactly, from a serial source or from an LFSR bank.

One general kernel covers weights, coalesced pools, regression, convolution, the literal budget, dropped
clauses, fuzzy-pattern clauses (Hnilov 2025) and deterministic automata (Abeyrathna et al. 2020). It takes its
draws one at a time, so the classic machine, which sizing studies train thousands of times, has vectorised
kernels of its own in `kernels`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.runtime.arrays import aligned_zeros, words_for
from gatelearn.runtime.jit import kernel, step
from gatelearn.runtime.simd import load, lowest_bit, popcount, popcount_lanes, store, where
from gatelearn.tsetlin.automata import Automata
from gatelearn.tsetlin.exact.kernels import (
    BankRegisters,
    Clocking,
    DrawBuffer,
    draw_first,
    draw_selector,
    stepped,
)
from gatelearn.tsetlin.exact.state import (
    GROUP,
    LANES,
    LITERALS_OF_BYTE,
    MISSES,
    OTHER_CLASS,
    SELECTION,
    TYPE_I,
    TYPE_IA,
    TYPE_IB,
    TYPE_II,
    DrawThresholds,
    ExactState,
    StateShape,
    load_example,
    pair,
    step_automata,
)
from gatelearn.tsetlin.fast.convolution import (
    POSITION_LANES,
    PatchPlanes,
    count_matches,
    load_image,
    load_match,
)
from gatelearn.tsetlin.feedback import FeedbackRule, fuzzy_steps, if_excluded, reweighted, selection_odds
from gatelearn.tsetlin.patches import Patch

_NONE = np.zeros(0, np.uint32)
_NO_ROWS = np.zeros((0, 0), np.uint16)
_NO_REGISTERS = BankRegisters(_NONE, _NONE, _NO_ROWS, _NO_ROWS, *[Clocking((0, 0, 0, 0), 0, 0, 0)] * 3)
_NO_PLANES = PatchPlanes.of(Patch(1, 1, image=(1, 1)), 1)

_MISSES_PER_CALL = 2**24  # for Ctrl-C, as a poor source may spend most of its period on one other class


class VariantState(NamedTuple):
    """What the variants add to an `ExactState`."""

    weights: NDArray[np.int32]  # [output, clause of its bank]
    transitions: NDArray[np.int16]  # like the states, or empty
    active: NDArray[np.bool_]  # [clause]
    draws_other_class: bool
    n_updates: int  # for each example
    convolves: bool
    planes: PatchPlanes  # unused unless it convolves
    patch: NDArray[np.uint64]  # the packed bits of the match that a clause learns from
    literals: NDArray[np.uint32]  # [word]: a bit for each true literal, of the row or of `patch`
    failed: NDArray[np.uint32]  # [clause of the bank]: 0 if it holds; if fuzzy, a count
    votes: NDArray[np.int64]  # [clause of the bank]

    @classmethod
    def of(cls, automata: Automata, shape: StateShape) -> "VariantState":
        design, outputs = automata.design, len(automata.weights)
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
            PatchPlanes.of(design.patch, shape.clauses) if design.patch else _NO_PLANES,
            np.zeros(words_for(shape.features), np.uint64),
            np.zeros(shape.words, np.uint32),
            aligned_zeros((shape.groups * GROUP,), np.uint32),
            np.zeros(shape.clauses, np.int64),
        )


class VariantPrng(NamedTuple):
    """A buffered serial source or a bank of registers. The other is empty, so one kernel serves both."""

    thresholds: DrawThresholds
    counts: NDArray[np.int64]
    serial: bool
    numbers: NDArray[np.uint32]
    at: NDArray[np.int64]  # [1]: the position in the buffer
    end: int
    wraps: bool
    registers: BankRegisters

    @classmethod
    def of(
        cls,
        thresholds: DrawThresholds,
        counts: NDArray[np.int64],
        buffer: DrawBuffer | None,
        at: int,
        bank: BankRegisters | None,
    ) -> "VariantPrng":
        numbers, end, wraps = (buffer.numbers, buffer.end, buffer.wraps) if buffer else (_NONE, 1, False)
        return cls(
            thresholds, counts, bank is None, numbers, np.array([at]), end, wraps, bank or _NO_REGISTERS
        )


@kernel
def train_variant(
    machine: ExactState,
    shape: StateShape,
    rule: FeedbackRule,
    variant: VariantState,
    prng: VariantPrng,
    rows: NDArray[np.uint64],
    targets: NDArray[np.int32],
    order: NDArray[np.uint32],
) -> int:
    """Train on the rows of `order`. Returns the number of rows done."""
    done = missed = 0
    while done < len(order) and prng.counts[MISSES] < prng.thresholds.max_misses:
        if prng.at[0] >= prng.end:
            if not prng.wraps or missed > _MISSES_PER_CALL:
                break
            prng.at[0] %= prng.end
        goals, own, other = targets[order[done]], 0, 0
        if variant.draws_other_class:
            own, other = goals[0], _draw(prng, OTHER_CLASS) * len(variant.weights) // prng.thresholds.scale
            if other == own or other == len(variant.weights):
                prng.counts[MISSES] += 1
                missed += 1
                continue
            prng.counts[MISSES] = 0
        if variant.convolves:
            load_image(variant.planes, rows[order[done]])
        else:
            _load_bits(machine, shape, variant, rows[order[done]])
        selections = prng.at[0]
        prng.at[0] += variant.n_updates * shape.clauses * prng.serial
        prng.counts[SELECTION] += variant.n_updates * shape.clauses
        for turn in range(variant.n_updates):
            update = turn ^ (prng.serial and other < own)  # serially, the lower class is first
            if variant.draws_other_class:
                output, goal = other if update else own, 1 - update
            else:
                output, goal = update, goals[update]
            first = 0 if rule.coalesced else output * shape.clauses
            if turn == 0 or not rule.coalesced:
                if variant.convolves:
                    _match(machine, shape, variant, first)
                else:
                    _evaluate(machine, shape, rule, variant, first)
            at = selections + update * shape.clauses
            _update_output(machine, shape, rule, variant, prng, at, first, variant.weights[output], goal)
        done += 1
    return done


@step
def _update_output(
    machine: ExactState,
    shape: StateShape,
    rule: FeedbackRule,
    variant: VariantState,
    prng: VariantPrng,
    selections: int,
    first: int,
    weights: NDArray[np.int32],
    goal: int,
) -> None:
    """Select clauses of the bank that starts at `first`, and give them feedback towards one output's goal."""
    total = 0
    for index in range(shape.clauses):
        total += variant.votes[index] * weights[index]
    odds, upwards = selection_odds(rule, total, goal)
    threshold = -1 if rule.regression and odds == 0 else np.int64(prng.thresholds.select[odds])
    for index in range(shape.clauses):
        clause, fired, rewarded = first + index, variant.votes[index] > 0, (weights[index] >= 0) == upwards
        row = clause if len(prng.registers.literals) > 1 else 0
        number = prng.numbers[selections + index] if prng.serial else draw_selector(prng.registers, clause)
        pick = _draw(prng, SELECTION) if variant.convolves and not prng.serial else 0
        if number <= threshold and variant.active[clause] and (fired or rewarded):
            included = _count_included(machine, clause)
            within = included <= rule.max_literals
            kind = TYPE_II if not rewarded else TYPE_IA if fired and within else TYPE_IB
            if fired:
                weights[index] = reweighted(rule, weights[index], upwards, within)
            if variant.convolves and kind != TYPE_IB:
                pick = _draw(prng, SELECTION) if prng.serial else pick
                matches = count_matches(variant.planes, index)
                skipped = min(pick * matches // prng.thresholds.scale, matches - 1)
                load_match(variant.planes, index, skipped, variant.patch)
                _load_bits(machine, shape, variant, variant.patch)
            if rule.d:
                _deterministic_feedback(machine, shape, rule, prng, variant.transitions, clause, row, kind)
            elif rule.L and kind == TYPE_IB:
                _fuzzy_type_ib(machine, shape, rule, prng, clause, row)
            else:
                _stochastic_feedback(machine, shape, rule, prng, clause, row, kind, included)
        if not prng.serial:
            _step_row(prng.registers, row, shape.words)


@step
def _load_bits(
    machine: ExactState, shape: StateShape, variant: VariantState, bits: NDArray[np.uint64]
) -> None:
    """Make packed bits the example that feedback reads."""
    for word in range(shape.words):
        features = np.int64(bits[word >> 2]) >> 16 * (word & 3)
        low, high = LITERALS_OF_BYTE[features & 255], LITERALS_OF_BYTE[features >> 8 & 255]
        variant.literals[word] = np.int64(low) | np.int64(high) << 16
    load_example(machine, shape, variant.literals)


@step
def _evaluate(
    machine: ExactState, shape: StateShape, rule: FeedbackRule, variant: VariantState, first: int
) -> None:
    """Fill `failed` and `votes` for the bank that starts at clause `first`."""
    for group in range(0, shape.clauses, GROUP):
        failed = load(variant.failed, (0,), GROUP) & 0
        for word in range(shape.words):
            false = load(machine.includes, (word, first + group), GROUP) & ~variant.literals[word]
            failed = failed + popcount_lanes(false) if rule.L else failed | false
        store(variant.failed, (group,), failed)
    for clause in range(shape.clauses):
        vote = rule.LF - np.int64(variant.failed[clause])
        variant.votes[clause] = max(0, vote) * variant.active[first + clause]


@step
def _match(machine: ExactState, shape: StateShape, variant: VariantState, first: int) -> None:
    """Fill the planes' `matches`, and `votes`, for the convolutional bank that starts at clause `first`."""
    planes = variant.planes
    negations = planes.holds.shape[1] >> 1
    for clause in range(shape.clauses):
        fired = False
        for vector in range(len(planes.holds)):
            matches = load(planes.real, (POSITION_LANES * vector,), POSITION_LANES)
            for word in range(shape.words):
                pending = np.uint64(machine.includes[word, first + clause])
                while pending:
                    literal = LANES * word + lowest_bit(pending)
                    plane = np.uint64((literal >> 1) + negations * (literal & 1))
                    matches = matches & load(planes.holds, (vector, plane, 0), POSITION_LANES)
                    pending &= pending - np.uint64(1)
            store(planes.matches, (clause, POSITION_LANES * vector), matches)
            fired |= (matches == 0) != 2**POSITION_LANES - 1
        variant.votes[clause] = fired and variant.active[first + clause]


@step
def _count_included(machine: ExactState, clause: int) -> int:
    count = 0
    for word in range(len(machine.includes)):
        count += popcount(np.uint64(machine.includes[word, clause]))
    return count


@step
def _draw(prng: VariantPrng, kind: int) -> int:
    """Draw the buffer's next number, or that of register 0, and count it under `kind`."""
    prng.counts[kind] += 1
    if prng.serial:
        prng.at[0] += 1
        return np.int64(prng.numbers[prng.at[0] - 1])  # type: ignore[return-value]
    return draw_first(prng.registers)


@step
def _draw_for_literal(prng: VariantPrng, row: int, literal: int) -> int:
    """Draw the buffer's next number, or read a literal's own register."""
    prng.counts[TYPE_I] += 1
    prng.at[0] += prng.serial
    return np.int64(prng.numbers[prng.at[0] - 1] if prng.serial else prng.registers.literals[row, literal])  # type: ignore[return-value]


@step
def _stochastic_feedback(
    machine: ExactState,
    shape: StateShape,
    rule: FeedbackRule,
    prng: VariantPrng,
    clause: int,
    row: int,
    kind: int,
    included: int,
) -> None:
    """Give a clause of ordinary automata any feedback but fuzzy Type Ib."""
    for word in range(shape.words):
        states = load(machine.states, (clause, LANES * word), LANES)
        rising = load(machine.rising, (word, kind, 0), LANES)
        rare = zeros = rising & 0
        if kind == TYPE_II:
            rising = if_excluded(states, rising)
        elif rule.L:
            false = load(machine.rising, (word, TYPE_II, 0), LANES)
            rising, rare = fuzzy_steps(rule, states, rising, false, included)
        else:
            true: int = np.int64(rising >= 1)  # type: ignore[assignment]
            count = min(LANES, 2 * shape.features - LANES * word)
            rare = where(_rare_literals(rule, prng, row, word, count, true), zeros - 1, zeros)
        step_automata(machine, rule, clause, word, rising, rare)


@step
def _rare_literals(rule: FeedbackRule, prng: VariantPrng, row: int, word: int, count: int, true: int) -> int:
    """Draw for the `count` literals of a word. Return the false ones that fall and the true that stay."""
    thresholds, rare = prng.thresholds, 0
    if not prng.serial:
        numbers = load(prng.registers.literals, (row, LANES * word), LANES)
        prng.counts[TYPE_I] += count - popcount(np.uint64(true)) * rule.boost
        falling, rewarded = np.int64(numbers <= thresholds.rare), np.int64(numbers <= thresholds.reward)
        return (falling & ~true | ~rewarded & true) & (1 << count) - 1  # type: ignore[return-value]
    for position in range(count):
        literal = position ^ (true >> (position | 1) & 1)  # the true one of a pair draws first
        if not true >> literal & 1:
            rare |= (_draw(prng, TYPE_I) <= thresholds.rare) << literal
        elif not rule.boost:
            rare |= (_draw(prng, TYPE_I) > thresholds.reward) << literal
    return rare


@step
def _fuzzy_type_ib(
    machine: ExactState, shape: StateShape, rule: FeedbackRule, prng: VariantPrng, clause: int, row: int
) -> None:
    """Give fuzzy Type Ib feedback: decrement a random plain literal and a random negated one in turn."""
    for pick in range(2 * rule.fuzzy_picks):
        feature = min(
            _draw_for_literal(prng, row, pick) * shape.features // prng.thresholds.scale, shape.features - 1
        )
        _step_automaton(machine, rule, clause, 2 * feature + (pick & 1), -1)


@step
def _deterministic_feedback(
    machine: ExactState,
    shape: StateShape,
    rule: FeedbackRule,
    prng: VariantPrng,
    counts: NDArray[np.int16],
    clause: int,
    row: int,
    kind: int,
) -> None:
    """Give feedback to deterministic automata, whose every `d`-th transition depends on a coin toss."""
    for literal in range(2 * shape.features):
        rises = kind != TYPE_IB and machine.rising[literal // LANES, kind, literal % LANES] == 1
        if kind == TYPE_II and not (rises and machine.states[clause, literal] < 0):
            continue
        counts[clause, literal] += 1
        if counts[clause, literal] >= rule.d:
            counts[clause, literal] = 0
            if _draw_for_literal(prng, row, literal) > prng.thresholds.coin:
                continue
        _step_automaton(machine, rule, clause, literal, rule.rise_steps if rises else -1)


@step
def _step_automaton(machine: ExactState, rule: FeedbackRule, clause: int, literal: int, steps: int) -> None:
    before = machine.states[clause, literal]
    after = machine.states[clause, literal] = min(max(before + steps, -rule.n_states), rule.n_states - 1)
    machine.includes[literal // LANES, clause] ^= (before ^ after < 0) << literal % LANES


@step
def _step_row(registers: BankRegisters, row: int, words: int) -> None:
    """Clock every register of one row of the bank."""
    clocking = registers.of_literals
    for word in range(words):
        numbers = load(registers.literals, (row, LANES * word), LANES)
        store(registers.literals, (row, LANES * word), stepped(clocking, numbers, 1, clocking.rounds))
