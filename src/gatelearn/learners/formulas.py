"""Train an ensemble of AND/OR formulas by coordinate descent on the softmax loss: the `votes` family.

Each class has its own formulas, and its score is a bias plus the number of them that hold. A formula is a
list of tokens in prefix order. `AND` and `OR` each join the next two subformulas, and any other token is a
literal, `2 * cut + inverted`.

A sweep visits every formula with the others held fixed. It first computes each row's gradient, which is the
loss saved if the formula holds on that row. Then it makes a few greedy edits. An edit picks a subformula at
random, and joins to it the literal, by AND or OR, whose gradients on the subformula's care set most exceed
the price of its gates. An edit may also remove or replace a literal. Gradients are rounded stochastically to
small integers, so most rows get 0 and cost no time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import and_, or_
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph, GraphBuilder
from gatelearn.learners.bit_matrix import (
    ROW_WEIGHT,
    WORDS_PER_CALL,
    BitMatrix,
    Words,
    matrix_seconds,
    matrix_shape,
    unpacked,
)
from gatelearn.learners.cuts import Cuts, Integers, sample_rows
from gatelearn.learners.task import Classes, Task, Trial
from gatelearn.runtime.arrays import aligned_zeros, row_chunks
from gatelearn.runtime.jit import kernel
from gatelearn.runtime.simd import add_saturating, load, lowest_bit, store, where
from gatelearn.tables.cells import counted

_Bit = TypeVar("_Bit")

AND, OR = -1, -2  # the tokens that are not literals
_VOTE = 16  # Scores and margins are integers, in which one vote is worth so much.
_FRACTION_BITS = 20  # of a row's weight times its entry in the sigmoid table
NOISE = 4096  # the number of random fractions with which gradients are rounded

_MAX_GRADIENT = 127  # Gradients are int8.
_USUAL_GRADIENT = 16  # of a row of average weight that is certainly misclassified
_MAX_TOTAL_GRADIENT = 8192  # over all rows, for one class; this bounds the time of an edit
_ROWS_PER_SUM = 256  # So many rows' gradients add up within 16 bits.
_SATURATED_LOG_ODDS = 9.0  # The sigmoid table ends here, where a row's gradient is about 0.
_MAX_LOG_ODDS = 80.0  # The exponential of this fits a float32, with room for sums.

_VOTERS = (1, 3, 5, 7, 11, 15, 23, 31, 47, 63, 95, 127, 191, 255)  # formulas per class, along a size path
_MAX_ROWS = 200_000  # The workspace has a byte for each row and cut, and an edit reads far fewer rows.
_MOVES = 16  # edits of each formula in a sweep
_TRIALS = (  # voters, literals, sweeps, price, sharpness, as `learn_votes` takes them
    (7, 16, 3, 0.5, 4.0),
    (31, 32, 4, 1.0, 2.4),
    (15, 8, 8, 0.5, 4.0),
    (63, 32, 8, 1.0, 2.4),
    (31, 32, 8, 0.3, 4.0),
    (31, 32, 12, 1.0, 3.0),
    (15, 24, 24, 2.0, 2.4),
    (31, 64, 24, 1.0, 2.4),
    (127, 48, 16, 0.7, 2.0),
    (63, 16, 64, 0.5, 3.0),
    (255, 64, 32, 1.0, 2.0),
)


@dataclass(frozen=True, eq=False)
class FormulaEnsemble:
    """A class scores its bias plus 1 for each of its formulas that holds. Ties go to the first class."""

    cuts: Cuts
    formulas: list[list[list[int]]]  # [class][formula][token]
    biases: list[int]

    @cached_property
    def _all_formulas(self) -> list[list[int]]:
        return [formula for class_formulas in self.formulas for formula in class_formulas]

    @cached_property
    def _used(self) -> list[int]:
        return sorted({token >> 1 for formula in self._all_formulas for token in formula if token >= 0})

    @cached_property
    def gates(self) -> int:
        joins = sum(len(formula) // 2 for formula in self._all_formulas)
        counter_gates = _popcount_gates(max(map(len, self.formulas)), sum(map(bool, self.formulas)))
        return (
            joins
            + self.cuts.gates_together(self._used)
            + self.cuts.port_gates(self._used)
            + max(0, counter_gates)
        )

    @property
    def summary(self) -> str:
        return f"a vote of {counted(len(self._all_formulas), 'formula')}"

    def predict(self, points: Points) -> Classes:
        packed = np.packbits(self.cuts.bits(points, np.array(self._used, np.int64)).T, axis=1)
        literals = {
            2 * cut + inverted: ~bits if inverted else bits
            for cut, bits in zip(self._used, packed, strict=True)
            for inverted in (0, 1)
        }
        scores = np.repeat(np.array(self.biases, np.int32)[:, None], len(points), axis=1)
        for score, class_formulas in zip(scores, self.formulas, strict=True):
            for formula in class_formulas:
                score += np.unpackbits(_fold(formula, literals.__getitem__, and_, or_), count=len(points))
        return scores.argmax(axis=0)

    def graph(self, box: Box) -> Graph:
        builder = GraphBuilder(box)
        nodes = {cut: self.cuts.node(builder, cut) for cut in self._used}

        def literal(token: int) -> int:
            return builder.invert(nodes[token >> 1]) if token & 1 else nodes[token >> 1]

        def and_node(*bits: int) -> int:
            return builder.all_of(bits)

        def or_node(*bits: int) -> int:
            return builder.invert(builder.all_of(map(builder.invert, bits)))

        scores = [
            builder.sum(((1, _fold(formula, literal, and_node, or_node)) for formula in class_formulas), bias)
            for class_formulas, bias in zip(self.formulas, self.biases, strict=True)
        ]
        return builder.finish(builder.argmax(scores))


def votes_trials(task: Task, max_gates: int | None) -> Iterator[Trial]:
    """Yield trials, each cut down to the number of formulas that may fit."""
    (words, cuts), n_scores = matrix_shape(task), task.n_classes - (task.n_classes == 2)
    seconds_per_formula = 1e-6 * (40 + 0.3 * cuts + 0.9 * words + 0.004 * min(words, 128) * cuts)
    for voters, literals, sweeps, price, sharpness in _TRIALS:
        sizes = [count for count in _VOTERS if count <= voters]
        if max_gates is not None:  # A formula seldom ends with under a quarter of its literals.
            sizes = [
                each
                for each in sizes
                if _popcount_gates(each, n_scores) + each * n_scores * literals // 4 <= max_gates
            ]
        if sizes:
            shape = {"voters": sizes[-1], "literals": literals}
            settings = {**shape, "sweeps": sweeps, "price": price, "sharpness": sharpness}
            yield Trial(
                settings, sweeps * n_scores * (8 + sum(sizes)) * seconds_per_formula + matrix_seconds(task)
            )


def learn_votes(
    task: Task, voters: int, literals: int, sweeps: int, price: float, sharpness: float
) -> list[FormulaEnsemble]:
    """Grow an ensemble up to `voters` formulas per class, and return it at each size.

    A formula has at most `literals` literals, and each size gets `sweeps` sweeps. `price` is that of a gate,
    in rows. A vote is worth `sharpness / sqrt(formulas per class)` in log-odds.
    """
    matrix = task.once(_sampled_matrix if len(task.points) > _MAX_ROWS else BitMatrix)
    if not matrix.signals:
        sizes = [matrix.weight_of(matrix.class_mask(label)) for label in range(task.n_classes)]
        return [
            FormulaEnsemble(matrix.cuts, [[] for _ in sizes], [int(size == max(sizes)) for size in sizes])
        ]
    trainer, size_path = EnsembleTrainer(matrix, literals, price), []
    for count in _VOTERS[: _VOTERS.index(voters) + 1]:
        trainer.enlarge(count)
        for _ in range(sweeps):
            trainer.sweep(sharpness / count**0.5, _MOVES)
        size_path.append(trainer.ensemble())
    return size_path


def _sampled_matrix(task: Task) -> BitMatrix:
    return BitMatrix(sample_rows(task, _MAX_ROWS))


class EnsembleTrainer:
    """The state of an ensemble in training. With two classes, only the second has formulas."""

    def __init__(self, matrix: BitMatrix, literals: int, price: float) -> None:
        n_classes, rows = matrix.task.n_classes, matrix.rows
        self._matrix, self._rng = matrix, np.random.default_rng(matrix.task.seed)
        self._voting = range(n_classes == 2, n_classes)
        self._formulas = np.zeros((n_classes, 0, 2 * literals - 1), np.int64)
        self._lengths = np.zeros((n_classes, 0), np.int64)
        self._biases = np.zeros(n_classes, np.int64)
        self._scores = np.zeros((n_classes, 64 * len(rows.weights)), np.int32)  # biases included
        self._scores[0] = _VOTE // 2 * (n_classes == 2)  # The first class wins a tie.
        self._weights = (np.repeat(rows.weights, 64) * unpacked(rows.present)).astype(np.float32) / ROW_WEIGHT
        self._max_scale = min(_USUAL_GRADIENT, (_MAX_GRADIENT - 1) * ROW_WEIGHT / max(1, rows.weights.max()))
        self._workspace, self._price = empty_workspace(matrix, 2 * literals - 1), price

    def enlarge(self, voters: int) -> None:
        """Grow each class to so many formulas. A new formula is one random, cheap literal."""
        old, cuts = self._lengths.shape[1], self._matrix.cuts
        self._formulas = np.pad(self._formulas, ((0, 0), (0, voters - old), (0, 0)))
        self._lengths = np.pad(self._lengths, ((0, 0), (0, voters - old)), constant_values=1)
        for label in self._voting:
            literals = self._rng.choice(
                np.flatnonzero((cuts.gates <= np.median(cuts.gates)).repeat(2)), voters - old
            )
            self._formulas[label, old:, 0] = literals
            np.add.at(self._workspace.uses, literals >> 1, 1)
            votes = sum(self._matrix.bits(literal >> 1) ^ (literal & 1) for literal in literals)
            self._scores[label] += _VOTE * votes
            self._shift_bias(label, -round(np.mean(votes)))

    def sweep(self, sharpness: float, moves: int) -> None:
        """For each class, take a Newton step on its bias and then edit each of its formulas `moves` times.

        `sharpness` is the log-odds that one vote is worth.
        """
        top, slope = self._scores.max(axis=0), sharpness / _VOTE

        def odds_of(scores: NDArray[np.int32]) -> NDArray[np.float32]:
            return np.exp(np.clip(slope * (scores - top).astype(np.float32), -_MAX_LOG_ODDS, _MAX_LOG_ODDS))

        odds = odds_of(self._scores)
        for label in self._voting:
            others = odds[:label].sum(axis=0) + odds[label + 1 :].sum(axis=0)
            probabilities = odds[label] / (odds[label] + others)
            residuals = self._weights * (np.repeat(self._matrix.rows.classes == label, 64) - probabilities)
            newton = residuals.sum() / (1 + (self._weights * probabilities * (1 - probabilities)).sum())
            self._shift_bias(label, round(float(np.clip(newton, -2, 2)) / sharpness))
            other_scores = top + np.round(np.log(others) / slope).astype(np.int32)
            margins = self._scores[label] - other_scores
            scale = min(self._max_scale, _MAX_TOTAL_GRADIENT / (1 + float(np.abs(residuals).sum())))
            self._update_class(label, margins, slope, scale, moves)
            self._scores[label] = margins + other_scores
            odds[label] = odds_of(self._scores[label])

    def ensemble(self) -> FormulaEnsemble:
        """Return a copy of the ensemble as it is now."""
        formulas: list[list[list[int]]] = [[] for _ in self._biases]
        for label in self._voting:
            pairs = zip(self._formulas[label].tolist(), self._lengths[label].tolist(), strict=True)
            formulas[label] = [tokens[:length] for tokens, length in pairs]
        return FormulaEnsemble(self._matrix.cuts, formulas, self._biases.tolist())

    def _update_class(
        self, label: int, margins: NDArray[np.int32], slope: float, scale: float, moves: int
    ) -> None:
        """Edit one class's formulas.

        `slope` is in log-odds per unit of score, and `scale` is the gradient of a certain error.
        """
        rows = self._matrix.rows
        workspace = self._workspace._replace(price=max(1, round(self._price * scale)))
        table_margins = np.arange(-int(_SATURATED_LOG_ODDS / slope), int(_SATURATED_LOG_ODDS / slope) + 1)
        sigmoid_table = (2**_FRACTION_BITS / ROW_WEIGHT * scale / (1 + np.exp(slope * table_margins))).astype(
            np.int64
        )
        weights = np.where(rows.classes == label, rows.weights, -rows.weights)
        noise = self._rng.integers(0, 2**_FRACTION_BITS, NOISE)
        draws = self._rng.integers(0, 2**30, (self._lengths.shape[1], moves))
        stride = 1 + 32 * WORDS_PER_CALL // (moves * workspace.masks.size)
        for start in range(0, len(draws), stride):
            some = slice(start, start + stride)
            batch = self._formulas[label, some], self._lengths[label, some], draws[some]
            update_formulas(workspace, *batch, noise, margins, weights, sigmoid_table)

    def _shift_bias(self, label: int, votes: int) -> None:
        self._biases[label] += votes
        self._scores[label] += _VOTE * votes


class FormulaWorkspace(NamedTuple):
    """The cuts' values on the rows, and the arrays in which the kernels edit one formula."""

    columns: Words  # [cut, word], followed by the mask of the rows that are not padding
    # [row, cut]: -1 where the cut holds. Cuts are padded to a multiple of 64, and the last always holds.
    masks: NDArray[np.int8]
    gates: Integers  # [cut]
    uses: Integers  # [cut]: how many literals of all formulas read it
    price: int  # of a gate, in the gradients' units
    gradients: NDArray[np.int8]  # [row]: the loss that is saved if the formula holds there
    has_gradient: Words  # the rows whose gradient is not 0
    ends: Integers  # [token]: where the subformula that starts there ends
    values: Words  # [token, word]: the rows on which that subformula holds
    care: Words  # the care set: the rows on which the edited subformula decides the formula
    rows: NDArray[np.int32]  # scratch for the indices of those rows
    partial_sums: NDArray[np.int16]  # [64]: scratch for partial sums
    totals: NDArray[np.int32]  # [cut], padded as in `masks`: the sum of the gradients where it holds


def empty_workspace(matrix: BitMatrix, tokens: int) -> FormulaWorkspace:
    """Allocate a workspace for formulas of up to so many tokens."""
    words, cuts = matrix.columns.shape
    masks = aligned_zeros((64 * words, cuts // 64 * 64 + 64), np.int8)
    octets = matrix.columns.view(np.uint8).reshape(words, cuts, 8).transpose(0, 2, 1)
    by_bit, places = masks.reshape(words, 8, 8, -1), np.arange(8, dtype=np.uint8)[:, None]
    for chunk in row_chunks(words, 64 * cuts):
        by_bit[chunk, ..., :cuts] = np.ascontiguousarray(octets[chunk])[:, :, None] >> places & 1
    masks[:, -1] = 1
    return FormulaWorkspace(
        columns=np.ascontiguousarray(np.vstack([matrix.columns.T, matrix.rows.present])),
        masks=np.negative(masks, out=masks),
        gates=matrix.gates,
        uses=np.zeros(cuts, np.int64),
        price=0,
        gradients=np.zeros(64 * words, np.int8),
        has_gradient=np.zeros(words, np.uint64),
        ends=np.zeros(tokens, np.int64),
        values=np.zeros((tokens, words), np.uint64),
        care=np.zeros(words, np.uint64),
        rows=np.zeros(64 * words, np.int32),
        partial_sums=np.zeros(64, np.int16),
        totals=np.zeros(masks.shape[1], np.int32),
    )


@kernel
def update_formulas(
    workspace: FormulaWorkspace,
    formulas: Integers,
    lengths: Integers,
    draws: Integers,
    noise: Integers,
    margins: NDArray[np.int32],
    weights: Integers,
    sigmoid_table: Integers,
) -> None:
    """Edit each formula of one class in turn, and keep `margins` up to date.

    `draws` is [formula, edit] of random numbers, and `noise` has the random fractions for rounding.
    `margins[row]` is the class's lead over the others, and `weights[word]` is negative for rows of other
    classes. `sigmoid_table` has the scaled probability of an error at each margin in the row's favour, with
    the margin 0 in its middle.
    """
    last = len(sigmoid_table) - 1
    for voter in range(len(formulas)):
        tokens = formulas[voter]
        _evaluate_formula(tokens, lengths[voter], workspace.columns, workspace.ends, workspace.values)
        for word in range(len(weights)):
            # The gradient at half a vote gives the whole vote's effect on the loss, to second order.
            margin_lanes = load(margins, (64 * word,), 64)
            store(
                margins,
                (64 * word,),
                where(workspace.values[0, word], margin_lanes - _VOTE // 2, margin_lanes + _VOTE // 2),
            )
            sign, first = 1 if weights[word] > 0 else -1, (draws[voter, 0] + 64 * word) % (NOISE - 64)
            for bit in range(64):
                at = sign * margins[64 * word + bit] + last // 2
                gradient = sign * weights[word] * sigmoid_table[0 if at < 0 else last if at > last else at]
                workspace.gradients[64 * word + bit] = sign * (
                    (gradient + noise[first + bit]) >> _FRACTION_BITS
                )
            workspace.has_gradient[word] = workspace.columns[-1, word] & ~(
                load(workspace.gradients, (64 * word,), 64) == 0
            )
        for move in range(draws.shape[1]):
            lengths[voter] = _edit_formula(workspace, tokens, lengths[voter], draws[voter, move])
        for word in range(len(weights)):
            margin_lanes = load(margins, (64 * word,), 64)
            store(
                margins,
                (64 * word,),
                where(workspace.values[0, word], margin_lanes + _VOTE // 2, margin_lanes - _VOTE // 2),
            )


@kernel
def _edit_formula(workspace: FormulaWorkspace, tokens: Integers, length: int, draw: int) -> int:
    """Make one greedy edit in place, and return the formula's new length.

    The random number `draw` picks a subformula, and the best literal is joined to it if any gains. If the
    subformula is itself a literal, `draw` may remove it first, and then the new literal is joined to its
    sibling.
    """
    position, ends, care = (draw >> 1) % length, workspace.ends, workspace.care
    is_full = length + 2 > len(tokens)
    removes = length > 1 and tokens[position] >= 0 and (is_full or draw & 1 == 1)
    if is_full and not removes:
        return length
    for word in range(len(care)):
        care[word] = workspace.has_gradient[word]
    # On the way down to the subformula, each sibling masks out the rows on which it decides the result.
    at, parent, subformula = 0, 0, position
    while at != position:
        first, second = at + 1, ends[at + 1]
        parent, at, sibling = (at, first, second) if position < second else (at, second, first)
        if removes and at == position:
            subformula = sibling
        else:
            flip = np.uint64(tokens[parent] - AND)
            for word in range(len(care)):
                care[word] &= workspace.values[sibling, word] ^ flip
    if removes:
        workspace.uses[tokens[position] >> 1] -= 1

    best_gain, join, literal = 0, 0, -1
    for operator in range(OR, 0):
        _add_gradients(workspace, workspace.values[subformula], np.uint64(operator - AND))
        total = workspace.totals[-1]
        for cut in range(len(workspace.gates)):
            # An OR gains the gradients where its literal holds, and an AND loses those where it does not.
            ones = workspace.totals[cut]
            cost = workspace.price * (1 + (0 if workspace.uses[cut] else workspace.gates[cut]))
            gain = (ones if 2 * ones >= total else total - ones) - (total if operator == AND else 0) - cost
            if gain > best_gain:
                best_gain, join, literal = gain, operator, 2 * cut + (2 * ones < total)

    if literal >= 0:
        workspace.uses[literal >> 1] += 1
    if (tokens[position] == literal and tokens[parent] == join) if removes else literal < 0:
        return length
    if removes:
        length, removed, position = length - 2, position, parent
        for at in range(parent, length):
            tokens[at] = tokens[at + 1 + (at + 1 >= removed)]
    if literal >= 0:
        for at in range(length - 1, position - 1, -1):
            tokens[at + 2] = tokens[at]
        tokens[position], tokens[position + 1], length = join, literal, length + 2
    _evaluate_formula(tokens, length, workspace.columns, ends, workspace.values)
    return length


@kernel
def _add_gradients(workspace: FormulaWorkspace, subformula: Words, flip: np.uint64) -> None:
    """Sum each cut's gradients into `totals`, over the care rows where `subformula ^ flip` holds."""
    count = 0
    for word in range(len(subformula)):
        left = workspace.care[word] & (subformula[word] ^ flip)
        while left:
            workspace.rows[count] = 64 * word + lowest_bit(left)
            count, left = count + 1, left & (left - np.uint64(1))
    for cut in range(len(workspace.totals)):
        workspace.totals[cut] = 0
    for start in range(0, count, _ROWS_PER_SUM):
        for cut in range(0, len(workspace.totals), 64):
            partial_sums = load(workspace.partial_sums, (0,), 64) & 0
            for at in range(start, start + _ROWS_PER_SUM if start + _ROWS_PER_SUM < count else count):
                row = workspace.rows[at]
                partial_sums = add_saturating(
                    partial_sums, load(workspace.masks, (row, cut), 64) & workspace.gradients[row]
                )
            store(workspace.partial_sums, (0,), partial_sums)
            for lane in range(64):
                workspace.totals[cut + lane] += workspace.partial_sums[lane]


@kernel
def _evaluate_formula(tokens: Integers, length: int, columns: Words, ends: Integers, values: Words) -> None:
    """Fill in `ends` and `values` for every subformula. An OR is an AND with all three bits inverted."""
    for at in range(length - 1, -1, -1):
        token = tokens[at]
        if token >= 0:
            ends[at], flip = at + 1, np.uint64(-(token & 1))
            for word in range(columns.shape[1]):
                values[at, word] = columns[token >> 1, word] ^ flip
        else:
            second, flip = ends[at + 1], np.uint64(token - AND)
            ends[at] = ends[second]
            for word in range(columns.shape[1]):
                values[at, word] = ((values[at + 1, word] ^ flip) & (values[second, word] ^ flip)) ^ flip


def _fold(
    formula: Sequence[int],
    literal: Callable[[int], _Bit],
    and_of: Callable[[_Bit, _Bit], _Bit],
    or_of: Callable[[_Bit, _Bit], _Bit],
) -> _Bit:
    """Evaluate a formula with the given functions for a literal, an AND and an OR."""
    stack: list[_Bit] = []
    for token in reversed(formula):
        join = and_of if token == AND else or_of
        stack.append(literal(token) if token >= 0 else join(stack.pop(), stack.pop()))
    return stack[0]


def _popcount_gates(voters: int, n_scores: int) -> int:
    """Estimate the gates that count the votes of each of `n_scores` classes, and take the argmax."""
    if n_scores == 1:
        return 7 * voters - 9 * voters.bit_length()
    return 7 * (n_scores * (voters - voters.bit_length()) + (n_scores - 1) * (voters.bit_length() + 1))
