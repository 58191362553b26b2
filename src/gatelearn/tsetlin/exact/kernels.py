"""Train the classic machine exactly as a chip does: one kernel for a serial source, and one for an LFSR bank.

In `train_serial`, one source feeds every decision in turn: the other class, the selection of each clause, and
then the literals of each clause that gets Type I feedback. A stretch of the source is buffered, and each
number is compared once with both probabilities of Type I, into a byte of flags. A clause's draws are then one
vector load of those bytes.

In `train_lfsr_bank`, many registers step in parallel, on the schedule that `LFSRBank` documents.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.rng.lfsr import LFSR
from gatelearn.runtime.jit import kernel, step
from gatelearn.runtime.simd import double_lanes, load, lowest_bit, store, swap_pairs, where
from gatelearn.tsetlin.exact.state import (
    GROUP,
    LANES,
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
    evaluate,
    give_feedback,
    kind_of_feedback,
    load_example,
)
from gatelearn.tsetlin.feedback import FeedbackRule, open_to_feedback, rewarded_clauses

_RARE, _WITHHELD = 1, 2  # the draw passes 1 / s; it fails (s - 1) / s
_DRAWS_PER_CALL = 2**27  # for Ctrl-C, as a poor source may spend most of its period on one other class
_ONE = np.uint64(1)
_FEATURE_LANES = 0x5555_5555


class DrawBuffer(NamedTuple):
    """A stretch of a serial source, with the flags of each number."""

    numbers: NDArray[np.uint32]
    flags: NDArray[np.int8]
    end: int  # an example may start before here, and the rest is room for its draws
    wraps: bool  # whether `end` is a whole number of periods
    flag_masks: NDArray[np.int8]  # [word, kind of feedback, in place or moved, literal]: which flag applies


@kernel
def flag_numbers(numbers: NDArray[np.uint32], rare: int, reward: int, flags: NDArray[np.int8]) -> None:
    """Compare each number with both thresholds. Only whole words are done; the rest is the buffer's slack."""
    zeros = load(flags, (0,), LANES) & 0
    for position in range(0, len(numbers) - LANES + 1, LANES):
        word = load(numbers, (position,), LANES)
        withheld = where(word <= reward, zeros, zeros + _WITHHELD)
        store(flags, (position,), withheld | where(word <= rare, zeros + _RARE, zeros))


@kernel
def train_serial(
    machine: ExactState,
    shape: StateShape,
    rule: FeedbackRule,
    thresholds: DrawThresholds,
    buffer: DrawBuffer,
    at: int,
    literals: NDArray[np.uint32],
    classes: NDArray[np.intp],
    order: NDArray[np.uint32],
    counts: NDArray[np.int64],
) -> int:
    """Train on the rows of `order`, from position `at` of the buffer. Returns the number of rows done."""
    if _is_tiny(shape):  # with constant sizes, LLVM removes the inner loops
        tiny = StateShape(np.int64(2), shape.clauses, shape.features, np.int64(1), np.int64(1))  # type: ignore[arg-type]
        return _train_serial(machine, tiny, rule, thresholds, buffer, at, literals, classes, order, counts)
    return _train_serial(machine, shape, rule, thresholds, buffer, at, literals, classes, order, counts)


@step
def _is_tiny(shape: StateShape) -> bool:
    return (shape.banks == 2) & (shape.words == 1) & (shape.groups == 1)


@step
def _train_serial(
    machine: ExactState,
    shape: StateShape,
    rule: FeedbackRule,
    thresholds: DrawThresholds,
    buffer: DrawBuffer,
    at: int,
    literals: NDArray[np.uint32],
    classes: NDArray[np.intp],
    order: NDArray[np.uint32],
    counts: NDArray[np.int64],
) -> int:
    done = passed = 0
    while done < len(order) and counts[MISSES] < thresholds.max_misses:
        if at >= buffer.end:
            passed += at
            if not buffer.wraps or passed > _DRAWS_PER_CALL:
                break
            at %= buffer.end
        own, example = classes[order[done]], literals[order[done]]
        other = 0
        if shape.banks > 1:
            usable = _other_classes(thresholds, buffer, at, own)
            drawn = lowest_bit(usable) + 1 if usable else GROUP
            at += drawn
            counts[OTHER_CLASS] += drawn
            if not usable:
                counts[MISSES] += drawn
                continue
            counts[MISSES] = 0
            other = 1 - own if shape.banks == 2 else buffer.numbers[at - 1] * shape.banks // thresholds.scale
        load_example(machine, shape, example)
        _load_flag_masks(machine, shape, rule, buffer, example)
        sides = min(shape.banks, 2)
        selections, at = at, at + sides * shape.clauses
        counts[SELECTION] += sides * shape.clauses
        counts[TYPE_I] -= at
        # The lower class learns first. The banks share no state, so the other's outputs can wait.
        both_pending = both_fired = both_rewarded = np.uint64(0)
        for turn in range(sides):
            is_own = (own < other) == (turn == 0) if sides == 2 else own == 1
            bank = (own if is_own else other) * (sides - 1)
            rewarded = rewarded_clauses(is_own)
            threshold = thresholds.select[np.uint64(evaluate(machine, shape, rule, example, bank, rewarded))]
            first = selections + (0 if is_own else shape.clauses * (sides - 1))
            for part in range((shape.groups + 3) >> 2):
                fired, clause = machine.fired[part], bank * shape.clauses + 64 * part
                pending = _selected(machine, shape, buffer, first, part, threshold) & open_to_feedback(
                    fired, rewarded
                )
                if _is_tiny(shape):  # both banks share one loop, as a loop's end is mispredicted
                    shift = np.uint64(clause)
                    both_pending |= pending << shift
                    both_fired |= fired << shift
                    both_rewarded |= (rewarded & pending) << shift
                else:
                    at = _update_clauses(machine, shape, rule, buffer, at, clause, pending, fired, rewarded)
        if _is_tiny(shape):
            start: int = np.int64(0)  # type: ignore[assignment]
            at = _update_clauses(
                machine, shape, rule, buffer, at, start, both_pending, both_fired, both_rewarded
            )
        counts[TYPE_I] += at
        done += 1
    return done


@step
def _other_classes(thresholds: DrawThresholds, buffer: DrawBuffer, at: int, own: int) -> np.uint64:
    """Return a mask of the next `GROUP` draws that give a class other than `own`."""
    numbers, starts = load(buffer.numbers, (at,), GROUP), thresholds.class_starts
    return (numbers < starts[own]) | (numbers <= thresholds.scale - 1) & ~(numbers <= starts[own + 1] - 1)


@step
def _load_flag_masks(
    machine: ExactState,
    shape: StateShape,
    rule: FeedbackRule,
    buffer: DrawBuffer,
    literals: NDArray[np.uint32],
) -> None:
    """Choose each literal's flag. In Type Ia the true literal draws first, which may swap a pair."""
    for word in range(shape.words):
        zeros = load(machine.rising, (word, TYPE_IB, 0), LANES) & 0
        flags = load(machine.rising, (word, TYPE_IA, 0), LANES) + _RARE  # _WITHHELD for a true literal
        in_place = where(0 if rule.boost else 3 * (literals[word] & _FEATURE_LANES), flags, zeros)
        store(buffer.flag_masks, (word, TYPE_IB, 0, 0), zeros + _RARE)
        store(buffer.flag_masks, (word, TYPE_IA, 0, 0), in_place)
        store(buffer.flag_masks, (word, TYPE_IA, 1, 0), flags ^ in_place)


@step
def _selected(
    machine: ExactState, shape: StateShape, buffer: DrawBuffer, at: int, part: int, threshold: np.uint32
) -> np.uint64:
    """Return a mask of the selected clauses among 64 of a bank, whose draws start at `at`."""
    selected = np.uint64(0)
    for group in range(min(4, shape.groups - 4 * part)):
        numbers = load(buffer.numbers, (at + 64 * part + GROUP * group,), GROUP)
        selected |= (numbers <= threshold) << np.uint64(GROUP * group)
    return selected & machine.real_clauses[part]


@step
def _update_clauses(
    machine: ExactState,
    shape: StateShape,
    rule: FeedbackRule,
    buffer: DrawBuffer,
    at: int,
    first: int,
    pending: np.uint64,
    fired: np.uint64,
    rewarded: np.uint64,
) -> int:
    """Give feedback to the `pending` clauses, counted from `first`. Returns the buffer's next position."""
    while pending:
        position = lowest_bit(pending)
        pending &= pending - _ONE
        kind = kind_of_feedback(fired, rewarded, position)
        halved = np.int64(rule.boost) & np.int64(kind)  # with boost and output 1, a draw per feature
        for word in range(shape.words):
            flags = load(buffer.flags, (at + (LANES * word >> halved),), LANES)
            moved = double_lanes(flags) if rule.boost else swap_pairs(flags)
            flags = flags & load(buffer.flag_masks, (word, kind, 0, 0), LANES)
            flags = flags | (moved & load(buffer.flag_masks, (word, kind, 1, 0), LANES))
            rare = (flags & 0) - min(flags, 1)
            give_feedback(machine, rule, first + position, word, kind, rare)
        at += (2 * shape.features >> halved) * (kind != TYPE_II)
    return at


class Clocking(NamedTuple):
    """A step of a Fibonacci LFSR, as `rounds` shifts that each bring in `bits` new bits."""

    shifts: tuple[int, ...]  # four, that bring each tap to the highest new bit; a pair of equal ones cancels
    bits: int
    rounds: int
    width: int

    @classmethod
    def of(cls, register: LFSR, at_once: bool) -> "Clocking":
        """`at_once` does all the clocks in one round, which needs them to be at most the lowest tap."""
        bits = register.clocks if at_once else 1
        shifts = (*(tap - bits for tap in register.feedback_taps), 0, 0)[:4]
        return cls(shifts, bits, register.clocks // bits, register.width)


class BankRegisters(NamedTuple):
    """The states of an `LFSRBank`. A *row* is one register for each literal."""

    first: NDArray[np.uint32]  # [1]: register 0
    selectors: NDArray[np.uint32]  # [row], or [1] for all rows
    literals: NDArray[np.unsignedinteger]  # [row, literal]: in 16 bits if they fit, for twice the speed
    drawn: NDArray[np.unsignedinteger]  # [64 turns, literal]: the rows as each turn read them
    of_first: Clocking
    of_selectors: Clocking
    of_literals: Clocking


@kernel
def train_lfsr_bank(
    machine: ExactState,
    shape: StateShape,
    rule: FeedbackRule,
    thresholds: DrawThresholds,
    registers: BankRegisters,
    literals: NDArray[np.uint32],
    classes: NDArray[np.intp],
    order: NDArray[np.uint32],
    counts: NDArray[np.int64],
) -> None:
    """Train on the rows of `order`, with the draws of a bank of registers."""
    for row in order:
        own, example = classes[row], literals[row]
        other = own
        while shape.banks > 1 and other == own:
            if counts[MISSES] >= thresholds.max_misses:
                return
            other = draw_first(registers) * shape.banks // thresholds.scale
            counts[OTHER_CLASS] += 1
            counts[MISSES] += 1
        counts[MISSES] = 0
        load_example(machine, shape, example)
        for turn in range(min(shape.banks, 2)):
            bank = 0 if shape.banks == 1 else other if turn else own
            rewarded = rewarded_clauses(own == 1 if shape.banks == 1 else turn == 0)
            counts[SELECTION] += shape.clauses
            counts[TYPE_I] += _update_bank(
                machine, shape, rule, thresholds, registers, example, bank, rewarded
            )


@step
def _update_bank(
    machine: ExactState,
    shape: StateShape,
    rule: FeedbackRule,
    thresholds: DrawThresholds,
    registers: BankRegisters,
    example: NDArray[np.uint32],
    bank: int,
    rewarded: np.uint64,
) -> int:
    """Give each clause of a bank its turn. Returns how many numbers Type I feedback read."""
    threshold, read = thresholds.select[evaluate(machine, shape, rule, example, bank, rewarded)], 0
    zeros = load(machine.rising, (0, TYPE_IB, 0), LANES) & 0
    for part in range(len(machine.fired)):
        first, turns = bank * shape.clauses + 64 * part, min(64, shape.clauses - 64 * part)
        clocks = registers.of_literals.rounds
        if shape.words == 1 and clocks == 1:  # the commonest case, specialised with constants
            selected = _draw_for_clauses(registers, first, turns, threshold, np.int64(1), np.int64(1))  # type: ignore[arg-type]
        else:
            selected = _draw_for_clauses(registers, first, turns, threshold, shape.words, clocks)
        fired = machine.fired[part]
        pending = selected & open_to_feedback(fired, rewarded)
        while pending:
            position = lowest_bit(pending)
            pending &= pending - np.uint64(1)
            kind = kind_of_feedback(fired, rewarded, position)
            for word in range(shape.words):
                numbers = load(registers.drawn, (position, LANES * word), LANES)
                true = np.uint64(example[word] * (kind == TYPE_IA))
                rare = (numbers <= thresholds.rare) & ~true | ~(numbers <= thresholds.reward) & true
                rare = where(rare * (kind != TYPE_II), zeros - 1, zeros)
                give_feedback(machine, rule, first + position, word, kind, rare)
            read += (2 * shape.features >> (rule.boost & (kind == TYPE_IA))) * (kind != TYPE_II)
    return read


@step
def _draw_for_clauses(
    registers: BankRegisters, first: int, turns: int, threshold: np.uint32, words: int, clocks: int
) -> np.uint64:
    """Read and step the register rows of up to 64 clauses. Returns a mask of the selected clauses."""
    selected, own_rows = np.uint64(0), len(registers.literals) > 1
    for position in range(turns):
        row = np.uint64((first + position) * own_rows)
        selected |= np.uint64(draw_selector(registers, first + position) <= threshold) << np.uint64(position)
        for word in range(words):
            numbers = load(registers.literals, (row, LANES * word), LANES)
            store(registers.drawn, (position, LANES * word), numbers)
            store(registers.literals, (row, LANES * word), stepped(registers.of_literals, numbers, 1, clocks))
    return selected


@step
def draw_first(registers: BankRegisters) -> int:
    """Return the number of register 0, and step it."""
    return _draw(registers.first, np.uint64(0), registers.of_first, registers.of_literals.width)


@step
def draw_selector(registers: BankRegisters, clause: int) -> int:
    """Return the number of a clause's selector, and step it."""
    at = np.uint64(clause * (len(registers.selectors) > 1))
    return _draw(registers.selectors, at, registers.of_selectors, registers.of_literals.width)


@step
def _draw(states: NDArray[np.uint32], at: np.uint64, clocking: Clocking, bits: int) -> int:
    state = np.int64(states[at])
    states[at] = stepped(clocking, state, clocking.bits, clocking.rounds)
    return np.int64(np.uint64(state) << np.uint64(bits) >> np.uint64(clocking.width))  # type: ignore[return-value]


@step
def stepped(clocking: Clocking, state: Any, bits: int, rounds: int) -> Any:
    """Step a Fibonacci LFSR, or a vector of them. `bits` and `rounds` are constants where they can be."""
    a, b, c, d = clocking.shifts
    for _ in range(rounds):
        new = ((state >> a) ^ (state >> b) ^ (state >> c) ^ (state >> d)) & (1 << bits) - 1
        state = (state << bits) & (1 << clocking.width) - 1 | new
    return state
