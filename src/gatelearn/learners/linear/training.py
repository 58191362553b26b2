"""Train shift-and-add models by quantisation-aware training: the `linear` and `network` families.

The forward pass uses the circuit's own integer arithmetic, with each weight rounded to at most two signed
powers of two (its *digits*; see `network`). The backward pass treats the rounding as the identity, which is
the straight-through estimator, and Adam (Kingma and Ba 2015) updates the real weights on the cross-entropy.

A weight's gates grow with its logarithm, so a logarithmic penalty puts a price on gates. One run follows the
regularisation path: the price rises in stages, from a dense model to an empty one, and the model at the end
of each stage is a candidate.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.learners.cuts import Integers, input_count, round_offsets, sample_rows
from gatelearn.learners.linear.network import (
    HIDDEN_MAX,
    HIDDEN_SHIFT,
    UNIT_DIGIT,
    InputWords,
    ShiftAddLayer,
    ShiftAddNetwork,
    Table,
    add_terms,
    input_words,
)
from gatelearn.learners.task import Task, Trial, best_of_each_size
from gatelearn.runtime.arrays import row_chunks
from gatelearn.runtime.jit import kernel, step

Reals = NDArray[np.float64]

BATCH = 32  # rows per step
DIGIT_LIMIT = UNIT_DIGIT + 6  # A digit's magnitude is below this.
GRADIENT_UNIT = 1024  # Gradients are integers in which 1 is so much, so that their sums are exact.
GATES_PER_NAT = 6 / math.log(2)  # Each doubling of a weight reads one more bit, at about six gates.
SECOND_DIGIT_ERROR = 2.0  # A weight gets a second digit only if its rounding error has a larger deviation.

_MIN_PRICE = 0.02  # of a gate, in the loss of one row
_MAX_PRICE = 0.01  # of a gate, in mean loss
_PRICE_STEP = 1.8  # the ratio between the prices of two stages
_FIRST_LOGIT_SCALE, _LOGIT_SCALE_STEP = 0.25, 1.12  # As gates get dearer, scores get coarser.
_FIRST_STAGE = 3  # The first stage is this many times as long as the others.
_MAX_THRESHOLDS = 300  # of all the features together
_FEW_WORDS = 10  # With more inputs than this, the learning rate is lowered.
_MAX_ROWS, _MAX_LOSS_ROWS = 20_000, 2000  # for training, and for comparing the stages' models

_LINEAR_RATE = 0.3
_LINEAR_TRIALS = [  # covered, thresholds, steps, tries, ridge
    (0.7, 0, 100, 1, 0.5),
    (1.0, 5, 100, 1, 0.5),
    (0.96, 0, 100, 1, 0.5),
    (0.7, 0, 100, 4, 0.05),
    (1.0, 9, 100, 2, 3.0),
    (0.5, 0, 100, 4, 1.0),
    (0.85, 0, 200, 4, 3.0),
    (1.0, 0, 1000, 3, 0.1),
]

_NETWORK_RIDGE = 0.1
_MIN_GATES_PER_UNIT = 20
_NETWORK_TRIALS = [  # covered, thresholds, hidden units beyond one for each class, steps, tries
    (0.9, 0, 2, 200, 1),
    (1.0, 5, 1, 200, 1),
    (0.96, 0, 10, 300, 1),
    (1.0, 7, 1, 400, 3),
    (0.7, 0, 1, 300, 6),
    (0.96, 0, 20, 1200, 1),
    (0.85, 0, 6, 600, 5),
    (0.96, 0, 54, 3000, 1),
]


def linear_trials(task: Task, max_gates: int | None) -> Iterator[Trial]:
    """Yield the trials of linear models, whose size paths reach down to any budget."""
    for covered, thresholds, steps, tries, ridge in _LINEAR_TRIALS:
        if _suits(task, thresholds):
            settings = {"covered": covered, "steps": steps, "tries": tries, "ridge": ridge}
            yield Trial(
                settings | {"thresholds": thresholds}, _training_seconds(task, thresholds, 0, steps, tries)
            )


def learn_linear(
    task: Task, covered: float, steps: int, tries: int, ridge: float, thresholds: int = 0
) -> list[ShiftAddNetwork]:
    """Learn a size path of linear models, with the arguments of `input_words` and `_train_size_path`."""
    return _train_size_path(
        task, input_words(task, covered, thresholds), 0, steps, tries, _LINEAR_RATE, ridge
    )


def network_trials(task: Task, max_gates: int | None) -> Iterator[Trial]:
    """Yield the trials of networks whose hidden units may fit."""
    for covered, thresholds, spare, steps, tries in _NETWORK_TRIALS:
        hidden = task.n_classes + spare
        if _suits(task, thresholds) and (max_gates is None or _MIN_GATES_PER_UNIT * spare <= max_gates):
            settings = {"covered": covered, "hidden": hidden, "steps": steps, "tries": tries}
            seconds = _training_seconds(task, thresholds, hidden, steps, tries)
            yield Trial(settings | {"thresholds": thresholds}, seconds)


def learn_network(
    task: Task, covered: float, hidden: int, steps: int, tries: int, thresholds: int = 0
) -> list[ShiftAddNetwork]:
    """Learn a size path of networks with up to so many `hidden` units."""
    words = input_words(task, covered, thresholds)
    return _train_size_path(task, words, hidden, steps, tries, 3 / steps**0.5, _NETWORK_RIDGE)


def _suits(task: Task, thresholds: int) -> bool:
    """Return whether a thermometer code, if any, gives other inputs than words do, and not too many."""
    return not thresholds or input_count(task) < input_count(task, thresholds) <= _MAX_THRESHOLDS


class _TrainingRows(NamedTuple):
    words: InputWords
    training: Task
    table: Table  # [row, word]
    loss_rows: Task
    loss_table: Table  # [word, row] of the rows on which the loss is measured


class TrainingLayer(NamedTuple):
    """The arrays of one layer in training."""

    inputs: Table  # [input, row of the batch]
    outputs: Table  # [output, row of the batch]
    gradients: Table  # the gradient of the loss at each of the outputs
    maxima: Integers  # [input]: its highest value
    deviations: Reals  # [input]: its standard deviation; a real weight applies to the input divided by this
    means: Reals  # [input, magnitude of a digit]: the mean of that term
    # [3, output, input]: the real weights, and Adam's first and second moments. The last input is the bias.
    weights: Reals
    digits: Integers  # [output, input, 2]
    offsets: Reals  # [output]


class TrainingStage(NamedTuple):
    """The settings that are constant during one stage of the regularisation path."""

    price: float  # of a gate, in mean loss
    decay: float  # the ridge penalty
    logit_scale: float  # the log-odds that a score of 1 stands for


def _train_size_path(
    task: Task, words: InputWords, hidden: int, steps: int, tries: int, rate: float, ridge: float
) -> list[ShiftAddNetwork]:
    """Follow the regularisation path `tries` times, and return the best model of each size.

    Each price gets `steps` steps. `hidden` is 0 for a linear model.
    """
    training, loss_rows = sample_rows(task, _MAX_ROWS), sample_rows(task, _MAX_LOSS_ROWS)
    rows = _TrainingRows(
        words, training, words.table(training.points).T.copy(), loss_rows, words.table(loss_rows.points)
    )
    rng = np.random.default_rng(task.seed)
    rate *= min(1, _FEW_WORDS / max(1, len(words.maxima))) ** 0.5  # The noise of all the weights adds up.
    return best_of_each_size(
        [found for _ in range(tries) for found in _follow_path(rows, hidden, steps, rate, ridge, rng)]
    )


def _follow_path(
    rows: _TrainingRows, hidden: int, steps: int, rate: float, ridge: float, rng: np.random.Generator
) -> Iterator[tuple[ShiftAddNetwork, float]]:
    """Follow the regularisation path once, and yield each stage's model with its loss."""
    task, n_scores = rows.training, _n_scores(rows.training)
    cumulative_weights = np.cumsum(rows.training.weights)
    first = last = new_layer(rows.loss_table, rows.words.maxima, hidden or n_scores)
    if hidden:
        last = new_layer(
            np.tile(np.arange(HIDDEN_MAX + 1), (hidden, 1)), np.full(hidden, HIDDEN_MAX), n_scores
        )
        middle = (HIDDEN_MAX + 1 << HIDDEN_SHIFT) / 2
        for layer, size in ((first, middle), (last, 2 / _FIRST_LOGIT_SCALE)):
            layer.weights[0] = rng.normal(0, size / (1 + len(layer.inputs)) ** 0.5, layer.weights[0].shape)
        first.weights[0, :, -1], last.weights[0, :, -1] = rng.normal(middle, middle / 2, hidden), 0
    for at, price in enumerate(_prices(len(cumulative_weights)).tolist()):
        count, logit_scale = steps * (1 if at else _FIRST_STAGE), _FIRST_LOGIT_SCALE * _LOGIT_SCALE_STEP**at
        spaced = (np.arange(count * BATCH) + rng.random()) * (cumulative_weights[-1] / (count * BATCH))
        batches = rng.permutation(cumulative_weights[:-1].searchsorted(spaced)).reshape(count, BATCH)
        rates = rate * np.linspace(1, 0.02, count)
        stage = TrainingStage(price, ridge * logit_scale**2 / len(cumulative_weights), logit_scale)
        for part in row_chunks(count, first.digits.size + last.digits.size, items=1 << 22):
            data = rows.table, task.classes, batches[part], rates[part]
            descend((first, last), 2 if hidden else 1, *data, stage, np.empty(n_scores))
        yield _rounded_with_loss(rows, first, last, logit_scale)
        if not (first.digits.any() and last.digits.any()):
            return


def new_layer(inputs: Table, maxima: Integers, units: int) -> TrainingLayer:
    """Return a layer of zero weights, with the statistics of a sample of its `inputs[input, row]`."""
    means = np.stack([(inputs << size >> UNIT_DIGIT).mean(axis=1) for size in range(DIGIT_LIMIT)], axis=1)
    batch, outputs, gradients = (np.zeros((count, BATCH), np.int32) for count in (len(maxima), units, units))
    weights, digits = np.zeros((3, units, len(maxima) + 1)), np.zeros((units, len(maxima), 2), np.int64)
    # The floor keeps the weight of a rarely set input, whose deviation is tiny, from taking huge steps.
    deviations = np.maximum(inputs.std(axis=1), np.ptp(inputs, axis=1) / 6).clip(0.25)
    return TrainingLayer(
        batch, outputs, gradients, maxima, deviations, means, weights, digits, np.zeros(units)
    )


def _rounded_with_loss(
    rows: _TrainingRows, first: TrainingLayer, last: TrainingLayer, logit_scale: float
) -> tuple[ShiftAddNetwork, float]:
    """Return the model as it is rounded now, and its cross-entropy at the better of two logit scales."""
    loss_rows, hidden, digits, offsets = rows.loss_rows, None, last.digits.copy(), last.offsets
    if first is not last:
        read = digits.any(axis=(0, 2))
        hidden = ShiftAddLayer(first.digits[read], np.floor(first.offsets[read] + 0.5).astype(np.int64))
        digits = np.ascontiguousarray(digits[:, read])
    if len(digits) == 1:
        digits, offsets = np.concatenate([0 * digits, digits]), np.append(0, offsets)
    network = ShiftAddNetwork(rows.words, hidden, ShiftAddLayer(digits, np.zeros(len(digits), np.int64)))
    scores = network.score(rows.loss_table)
    margins = scores + offsets[:, None]
    margins -= margins[loss_rows.classes, np.arange(len(loss_rows.classes))]
    losses = (
        np.log(np.exp((factor * logit_scale * margins).clip(-50, 50)).sum(axis=0)) for factor in (1, 1.6)
    )
    integer_offsets = round_offsets(scores, offsets, loss_rows.classes, loss_rows.weights)
    best_loss = min((loss * loss_rows.weights).sum() for loss in losses)
    return replace(network, scores=ShiftAddLayer(digits, integer_offsets)), best_loss


def _prices(n_rows: int) -> Reals:
    """Return the price of a gate at each stage, in mean loss."""
    count = max(1, math.ceil(math.log(_MAX_PRICE / _MIN_PRICE * n_rows, _PRICE_STEP)))
    return _MIN_PRICE / n_rows * _PRICE_STEP ** np.arange(count + 1)


def _n_scores(task: Task) -> int:
    return 1 if task.n_classes == 2 else task.n_classes


def _training_seconds(task: Task, thresholds: int, hidden: int, steps: int, tries: int) -> float:
    """Estimate the time of `_train_size_path`."""
    words = input_count(task, thresholds or 1)
    scores, rows = _n_scores(task), min(len(task.points), _MAX_ROWS)
    weights = hidden * (words + scores) or words * scores
    loss_seconds = 4e-4 + min(rows, _MAX_LOSS_ROWS) * (4e-8 * task.n_classes + 2e-10 * weights)
    stage = loss_seconds + steps * (2e-6 + 2.5e-8 * weights + 4e-7 * scores)
    return words * (1e-4 + 3e-8 * rows) + tries * (len(_prices(rows)) + _FIRST_STAGE - 1) * stage


@kernel
def descend(
    layers: tuple[TrainingLayer, TrainingLayer],
    depth: int,
    table: Table,
    classes: Integers,
    batches: Integers,
    rates: Reals,
    stage: TrainingStage,
    odds: Reals,
) -> None:
    """Take an Adam step for each of the `batches`, which are [step, row] of indices into `table[row, word]`.

    With a `depth` of 1, both `layers` are the same layer. `odds` is scratch space, with an entry for each
    score.
    """
    first, last = layers
    for at in range(len(batches)):
        for row in range(BATCH):
            for word in range(len(first.inputs)):
                first.inputs[word, row] = table[batches[at, row], word]
        for level in range(depth):
            layer = layers[level]
            _round_weights(layer)
            add_terms(layer.inputs, layer.digits, layer.outputs)
            if level + 1 < depth:
                _activate(first, last)
        _score_gradients(last, classes, batches[at], stage.logit_scale, odds)
        if depth > 1:
            _hidden_gradients(first, last)
        for level in range(depth):
            _adam_step(layers[level], rates[at], stage)


@step
def _round_weights(layer: TrainingLayer) -> None:
    """Round the weights to digits, with offsets that keep each output's mean. Clear the outputs."""
    for unit in range(len(layer.outputs)):
        offset = layer.weights[0, unit, -1]
        for word in range(len(layer.inputs)):
            rest, maximum = layer.weights[0, unit, word] / layer.deviations[word], layer.maxima[word]
            for place in range(2):
                digit = 0
                if (
                    abs(rest) * maximum > 0.75
                    and abs(rest) * layer.deviations[word] > place * SECOND_DIGIT_ERROR
                ):
                    size = min(
                        math.frexp(abs(rest) / 1.5)[1] + UNIT_DIGIT, DIGIT_LIMIT - 1
                    )  # the nearest power of 2
                    if maximum << size >> UNIT_DIGIT:
                        sign = 1 if rest > 0 else -1
                        digit = sign * size
                        rest -= sign * (1 << size) / (1 << UNIT_DIGIT)
                        offset -= sign * layer.means[word, size]
                layer.digits[unit, word, place] = digit
        layer.offsets[unit] = offset
        for row in range(BATCH):
            layer.outputs[unit, row] = 0


@step
def _activate(first: TrainingLayer, last: TrainingLayer) -> None:
    """Apply the hidden layer's offsets and clipped ReLU, to give the last layer's inputs."""
    for unit in range(len(first.outputs)):
        offset = math.floor(first.offsets[unit] + 0.5)
        for row in range(BATCH):
            first.outputs[unit, row] += offset
            last.inputs[unit, row] = max(0, min(first.outputs[unit, row] >> HIDDEN_SHIFT, HIDDEN_MAX))


@step
def _score_gradients(
    last: TrainingLayer, classes: Integers, rows: Integers, logit_scale: float, odds: Reals
) -> None:
    """Compute the cross-entropy's gradient at the scores. A single score is the second class's, against 0."""
    is_binary = len(last.outputs) == 1
    for row in range(BATCH):
        highest = 0.0 if is_binary else -math.inf
        for unit in range(len(last.outputs)):
            odds[unit] = logit_scale * (last.outputs[unit, row] + last.offsets[unit])
            highest = max(highest, odds[unit])
        total = math.exp(-highest) if is_binary else 0.0
        for unit in range(len(last.outputs)):
            odds[unit] = math.exp(odds[unit] - highest)
            total += odds[unit]
        for unit in range(len(last.outputs)):
            last.gradients[unit, row] = (
                GRADIENT_UNIT * logit_scale * (odds[unit] / total - (classes[rows[row]] == unit + is_binary))
            )


@step
def _hidden_gradients(first: TrainingLayer, last: TrainingLayer) -> None:
    """Back-propagate through the last layer's real weights, to the hidden units that are not clipped."""
    for unit in range(len(first.outputs)):
        for row in range(BATCH):
            first.gradients[unit, row] = 0
        for score in range(len(last.outputs)):
            weight = np.int32(256 * last.weights[0, score, unit] / last.deviations[unit])
            for row in range(BATCH):
                first.gradients[unit, row] += weight * last.gradients[score, row]
        for row in range(BATCH):
            is_active = 0 <= first.outputs[unit, row] >> HIDDEN_SHIFT <= HIDDEN_MAX
            first.gradients[unit, row] = is_active * (first.gradients[unit, row] >> (8 + HIDDEN_SHIFT))


@step
def _adam_step(layer: TrainingLayer, rate: float, stage: TrainingStage) -> None:
    """Update a layer's real weights on the loss, the logarithmic gate penalty and the ridge penalty."""
    weights, n_words = layer.weights, len(layer.inputs)
    for unit in range(len(layer.outputs)):
        gradient_sum = 0
        for row in range(BATCH):
            gradient_sum += layer.gradients[unit, row]
        for word in range(n_words + 1):
            weight, gradient = weights[0, unit, word], gradient_sum / (GRADIENT_UNIT * BATCH)
            if word < n_words:
                product, deviation = 0, layer.deviations[word]
                for row in range(BATCH):
                    product += layer.gradients[unit, row] * layer.inputs[word, row]
                gradient = (
                    product / (GRADIENT_UNIT * BATCH) - gradient * layer.means[word, UNIT_DIGIT]
                ) / deviation
                penalty = stage.price * GATES_PER_NAT / (abs(weight) + deviation / layer.maxima[word])
                gradient += math.copysign(penalty, weight) + stage.decay * weight
            weights[1, unit, word] = mean = 0.9 * weights[1, unit, word] + 0.1 * gradient
            weights[2, unit, word] = square = 0.98 * weights[2, unit, word] + 0.02 * gradient * gradient
            weights[0, unit, word] -= rate * mean / (math.sqrt(square) + 1e-9)
