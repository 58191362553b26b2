"""Translate a Tsetlin machine exactly, since it is logic already.

The encoder's thresholds, with any steps before them, become comparisons of points. Each clause is an AND of
those literals, each class has a weighted sum of its clauses, and an argmax picks the class. A convolutional
clause is the OR of its value at every patch position. A regression machine's vote sum is mapped to its output
by a multiply and shift, or a table, that rounds as the model's float64 arithmetic does.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.encoding.booleanizer import AdaptiveBooleanizer, Booleanizer
from gatelearn.errors import InputError
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.columns import Columns, Dependence, Rule
from gatelearn.frontends.numerics import above, fit_multiply_shift, toggling_at
from gatelearn.frontends.plan import Plan, Translation, Unsupported, refuse_unknown
from gatelearn.ir.box import Box
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.quantiser import nearest_points
from gatelearn.tsetlin.clauses import ClauseSet
from gatelearn.tsetlin.machine import TsetlinMachine
from gatelearn.tsetlin.patches import Patch
from gatelearn.wrappers.network_model import NetworkModel

AddBits = Callable[[GraphBuilder], list[int]]

_MAX_SUMS = 2**22
_MAX_TABLE_ENTRIES = 2**16
_MAX_PRODUCT_BITS = 56  # leaves room for the partial sums

_MAX_PLACED_LITERALS = 2**22


def plan(adapter: ModelAdapter) -> Plan | None:
    """Plan the translation of one of gatelearn's Tsetlin machines, or return None for another model."""
    model = adapter.final
    # Someone else's subclass may answer in its own way.
    if not (isinstance(model, TsetlinMachine) and type(model).__module__.startswith("gatelearn.tsetlin")):
        return None
    # Its settings are all ours, so only a method that was replaced on it is unknown.
    refuse_unknown(model, " ".join(name for name, value in vars(model).items() if not callable(value)))
    clauses = model.clauses_
    if clauses.patch:
        placed = len(clauses.literals) * clauses.patch.corners().size
        if placed > _MAX_PLACED_LITERALS:
            raise Unsupported(
                f"the clauses come to {placed:,} literals over all places, and at most "
                f"{_MAX_PLACED_LITERALS:,} are translated (prune the machine, or take a longer stride)"
            )
    add_bits = encoder_bits(adapter)

    def translate(_: float) -> Translation:
        graph = GraphBuilder(adapter.box)
        literals = [literal for bit in add_bits(graph) for literal in (bit, graph.invert(bit))]
        return _answer(graph, clauses, vote_sums(graph, clauses, literals), adapter.step)

    return Plan("clauses", translate)


def own_box(model: Any) -> Box | None:
    """Return the box that a machine was given, that 0/1 columns imply, or of a network's input codes."""
    if isinstance(model, NetworkModel):
        return model.own_box
    if not isinstance(model, TsetlinMachine):
        return None
    if model.encoder_.box or not model.encoder_.passes_through:
        return model.encoder_.box
    return Box.from_data(np.repeat([[0], [1]], model.n_features_in_, axis=1))  # with ports of one bit


def vote_sums(graph: GraphBuilder, clauses: ClauseSet, literals: list[int]) -> list[int]:
    """Add the clauses and return each class's vote sum. `literals` has each bit followed by its negation."""
    if clauses.patch:
        places = _patch_literals(graph, clauses.patch, literals)
        outputs = [
            graph.invert(graph.all_of([graph.invert(graph.all_of(seen)) for seen in places[:, own].tolist()]))
            for own in clauses.lists()
        ]
    elif clauses.LF > 1:
        left = (graph.sum([(-1, literals[at ^ 1]) for at in own], clauses.LF) for own in clauses.lists())
        outputs = [graph.maximum(vote, graph.constant(0)) for vote in left]
    else:
        outputs = [graph.all_of(literals[at] for at in own) for own in clauses.lists()]
    votes = [graph.sum(zip(weights, outputs, strict=True)) for weights in clauses.weights.T.tolist()]
    if limit := clauses.vote_limit:
        lowest, highest = graph.constant(-limit), graph.constant(limit)
        votes = [graph.minimum(graph.maximum(total, lowest), highest) for total in votes]
    return votes


def encoder_bits(adapter: ModelAdapter) -> AddBits:
    """Return a function that adds a node for each of the encoder's bits. Any refusal is raised here."""
    encoder, columns = adapter.final.encoder_, Columns(adapter)
    if type(encoder) not in (Booleanizer, AdaptiveBooleanizer):
        raise Unsupported(f"the encoder {type(encoder).__name__} has no translation")
    if ((sources := columns.last.sources) < 0).any():
        names = ", ".join(type(step).__name__ for step in adapter.steps)
        raise Unsupported(f"no step that mixes columns is translated before a Tsetlin machine, got {names}")
    _check_categories(columns)
    _check_edges(adapter, sources)
    if isinstance(encoder, AdaptiveBooleanizer):
        return _adaptive_bits(adapter, encoder)

    bits = zip(encoder.columns_.tolist(), encoder.thresholds_.tolist(), encoder.equals_.tolist(), strict=True)
    rules = [Rule(at, (cut, above(cut)) if equals else (cut,), not equals) for at, cut, equals in bits]
    bounds = columns.bounds(rules, lambda rows: encoder.comparable(_transformed(adapter, rows)))
    return lambda graph: [
        toggling_at(graph, graph.input(int(sources[rule.column])), bounds[rule]) for rule in rules
    ]


def _transformed(adapter: ModelAdapter, rows: NDArray[np.float64]) -> NDArray[Any]:
    try:
        return adapter.transformed(rows)
    except ValueError as error:
        cause = str(error).partition("\n")[0]
        raise Unsupported(f"the steps before the machine fail at an edge of the box ({cause})") from None


def _check_edges(adapter: ModelAdapter, sources: NDArray[np.intp]) -> None:
    """Refuse a box whose missing values or ends give columns that the machine does not take."""
    box, encoder = adapter.box, adapter.final.encoder_
    ends = _transformed(adapter, box.readings(np.stack([box.each("top"), box.each("low"), box.each("high")])))
    if (unexpected := (ends[0] != ends[0]) & ~encoder.gaps_).any():
        name = box.names[sources[unexpected.argmax()]]
        raise InputError(
            f"the box allows missing values in {name!r}, but the model saw none there; train it on such rows"
        )
    if ends.dtype.kind == "f" and np.isinf(ends).any():
        raise Unsupported("the steps before the machine overflow at an edge of the box")


def _check_categories(columns: Columns) -> None:
    adapter, model, last = columns.adapter, columns.adapter.final, columns.last
    knows_columns = not adapter.steps and (model.encoder_.box or hasattr(model, "feature_names_in_"))
    for source, shape, own in zip(last.sources, last.shapes, model.encoder_.categories_, strict=True):
        feature = adapter.box.features[source]
        if (own or knows_columns) and list(feature.categories) != own:
            raise InputError(
                f"{feature.name!r}: expected the model's categories {own}, got {list(feature.categories)}; "
                "compile on the box or the rows that it was trained with"
            )
        is_raw = shape != Dependence.CONSTANT and not feature.categories
        if adapter.steps and feature.name in (adapter.form.categoricals or ()) and is_raw:
            raise Unsupported(f"{feature.name!r} passes through steps as pandas categories of numbers")


def _adaptive_bits(adapter: ModelAdapter, encoder: AdaptiveBooleanizer) -> AddBits:
    """Return a function that adds the comparison of each pixel with the sum of the window around it."""
    box = adapter.box
    if (
        adapter.steps
        or ((box.each("step") != 1) | (box.each("origin") != 0) | box.each("wire.floating")).any()
    ):
        raise Unsupported("adaptive thresholds are translated only on whole pixels, with no step before them")

    def add(graph: GraphBuilder) -> list[int]:
        pixels = sums = np.reshape([graph.input(at) for at in range(len(box))], (*encoder.image[:2], -1))
        for axis in (0, 1):  # the sums down the columns serve many windows each
            parts = np.moveaxis(sums.take(encoder.neighbours(axis), axis), axis + 1, -1)
            rows = parts.reshape(len(box), -1).tolist()
            sums = np.reshape([_shared_sum(graph, [(1, node) for node in row]) for row in rows], pixels.shape)
        bits = zip(pixels.ravel().tolist(), sums.ravel().tolist(), encoder.thresholds_, strict=True)
        return [
            graph.at_least(_shared_sum(graph, [(encoder.window**2, pixel), (-1, around)]), int(threshold))
            for pixel, around, threshold in bits
        ]

    return add


def _shared_sum(graph: GraphBuilder, terms: list[tuple[int, int]]) -> int:
    """Add a sum as a node of its own, which later sums read and do not flatten into their terms."""
    ends = [sorted(weight * end for end in graph.bounds(node)) for weight, node in terms]
    return graph.sum_of_parts(terms, 0, sum(low for low, _ in ends), sum(high for _, high in ends))


def _rounded_answer(graph: GraphBuilder, clauses: ClauseSet, total: int, step: float) -> int:
    """Map a regression machine's vote sum to its output, in units of `step`.

    The model is evaluated at every possible sum. A multiply and shift reproduces those answers if one can,
    and a lookup table otherwise.
    """
    low, high = graph.bounds(total)
    if high - low >= _MAX_SUMS:
        raise Unsupported(f"the votes have {high - low + 1:,} sums, and at most {_MAX_SUMS:,} are followed")
    rounded = nearest_points(clauses.answers(np.arange(low, high + 1)[:, None]), 0, step)
    if not (np.abs(rounded) < 2**53).all():
        raise Unsupported("the answers are over 2^53 steps from 0 (take a larger step)")
    table = rounded.astype(np.int64)
    assert clauses.scale is not None
    slope = (clauses.scale[1] - clauses.scale[0]) / clauses.T / step
    max_places = _MAX_PRODUCT_BITS - int(abs(slope) * len(table) + 1).bit_length()
    if fitted := fit_multiply_shift(np.arange(len(table)), table - table[0], slope, max_places):
        scaled = graph.sum([(fitted.weight, total)], fitted.offset - fitted.weight * low)
        return graph.sum([(1, graph.shift(scaled, fitted.places))], int(table[0]))
    if len(table) > _MAX_TABLE_ENTRIES:
        raise Unsupported(f"rounding breaks ties unevenly among {len(table):,} sums (take another step)")
    return graph.lookup(total, table.tolist(), low)


def _patch_literals(graph: GraphBuilder, patch: Patch, literals: list[int]) -> Any:
    """Return the node of each [patch position, literal]. Those that encode a position are constants."""
    false, true = graph.constant(0), graph.constant(1)
    windows = np.reshape(literals, (-1, 2))[patch.corners().reshape(-1, 1) + patch.offsets()]
    positions = np.where(patch.positions()[:, :, None], [true, false], [false, true])
    return np.hstack([windows, positions]).reshape(len(windows), -1)


def _answer(graph: GraphBuilder, clauses: ClauseSet, votes: list[int], step: float | None) -> Translation:
    """Finish the graph with the machine's decision: a number, a bit for each label, or the best class."""
    if clauses.scale is not None:
        return Translation(graph.finish(_rounded_answer(graph, clauses, votes[0], step or 1.0)))
    if clauses.multilabel:
        labels = ((1 << place, graph.at_least(total, 0)) for place, total in enumerate(votes))
        return Translation(graph.finish(graph.sum(labels)))
    if len(votes) == 1:  # a lone bank stands for the second class, and leads by its sum and a half
        return Translation(graph.finish(graph.at_least(graph.sum([(2, votes[0])], 1), 1)), unit=0.5)
    return Translation(graph.finish(graph.argmax(votes)), unit=1.0)
