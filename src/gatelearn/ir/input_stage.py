"""Build the input stage: the gates between the module's ports and its core.

The core reads each feature's code, `clamp(port) - low`. Much of that work is needless: a comparison of the
code is a comparison of the port, and a bit that nothing reads need not be made. The input stage therefore
stands in for the clamps and for the core's first parts, and the remaining parts follow it unchanged. Its
size is bounded, so optimising and proving it stay cheap however large the core is. `with_clamps` gives
the plain form, a full clamp on every port, to which a stage is proved equivalent.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir import arithmetic
from gatelearn.ir.aig import FALSE, TRUE, Aig, AigBuilder, Part, stitch
from gatelearn.ir.arithmetic import Word, constant_word, mux_word
from gatelearn.ir.box import Box
from gatelearn.ir.feature import FLOAT_INFINITY, Feature
from gatelearn.ir.lowering import split_word

_MAX_PARTS = 6
_MIN_SAVING = 0.02  # of a large core's gates, for its first parts to be worth optimising a second time


class InputStage(NamedTuple):
    """An AIG from the bits of the ports to the pins that the parts after the first `replaces` read.

    Its outputs are those pins in rising order, or the module's own outputs if it replaces every part.
    """

    aig: Aig
    replaces: int


def input_stage(parts: Sequence[Part], box: Box) -> InputStage:
    """Build the input stage of a core. Comparisons are found only while they have the shape of `lower`."""
    clamps = clamp_only_stage(parts, box)
    worthwhile = 0 if len(parts) == 1 else _MIN_SAVING * sum(part.aig.gates for part in parts)
    if clamps.aig.gates <= worthwhile:
        return clamps
    counts = range(1, 1 + min(len(parts), _MAX_PARTS))
    count = min(counts, key=lambda count: len(_pins_read(parts[count:], box.bits)))
    leading = _leading(parts, box, count)
    stage = InputStage(_on_ports(leading, box), count)
    saving = clamps.aig.gates + leading.gates - stage.aig.gates
    return stage if saving >= worthwhile else clamps


def clamp_only_stage(parts: Sequence[Part], box: Box) -> InputStage:
    """Build the stage that replaces no part, and only makes the bits of the code that are read."""
    return InputStage(_on_ports(_leading(parts, box, 0), box), 0)


def reference_stage(parts: Sequence[Part], box: Box, replaces: int) -> Aig:
    """Return what an input stage must be equivalent to: the parts that it replaces, behind plain clamps."""
    return with_clamps(_leading(parts, box, replaces), box)


def stage_outputs(parts: Sequence[Part], box: Box, replaces: int) -> int:
    """Return the number of outputs of a stage that replaces so many parts."""
    if replaces == len(parts):
        return len(parts[-1].aig.outputs)
    return len(_pins_read(parts[replaces:], _last_pin(parts[:replaces], box)))


def whole_module(stage: InputStage, parts: Sequence[Part], box: Box) -> Aig:
    """Join the stage to the parts that follow it."""
    if stage.replaces == len(parts):
        return stage.aig
    rest, last = parts[stage.replaces :], _last_pin(parts[: stage.replaces], box)
    # The ports come first among the pins now, and then only those of the old pins that are still read.
    read, ports = _pins_read(rest, last), stage.aig.n_inputs
    moved = np.arange(1 + _last_pin(parts, box)) + (ports + len(read) - last)
    moved[0], moved[read] = 0, 1 + ports + np.arange(len(read))
    first = Part(np.arange(1, 1 + ports, dtype=np.int32), stage.aig)
    return stitch([first, *(Part(moved[pins].astype(np.int32), aig) for pins, aig in rest)], ports)


def clamp_gates(feature: Feature, lowest_place: int = 0) -> int:
    """Count the gates that make a feature's code from `lowest_place` up, before they are optimised."""
    return _port_decoder(_cache_key(feature), tuple(range(lowest_place, feature.bits)), ()).gates


@lru_cache(maxsize=2)  # each check of a bundle asks for it
def clamp_aig(box: Box) -> Aig:
    """Return the AIG from the ports' bits, in two's complement, to the core's inputs."""
    widths = [feature.wire.bits for feature in box]
    gates = AigBuilder(sum(widths))
    ports = zip(box, split_word(gates.inputs, widths), strict=True)
    return gates.finish([bit for feature, port in ports for bit in _clamp(gates, feature, port)])


def with_clamps(core: Aig, box: Box, show_code: bool = False) -> Aig:
    """Return the core behind its clamps. With `show_code`, the core's inputs follow as more outputs."""
    clamp = clamp_aig(box)
    gates = AigBuilder(clamp.n_inputs)
    code = gates.embed(clamp, gates.inputs)
    return gates.finish(gates.embed(core, code) + code * show_code)


def port_values(box: Box, bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return each port's value, given one 0 or 1 for each input of `clamp_aig`."""
    words = split_word(bits.tolist(), box.each("wire.bits").tolist())
    unsigned = np.array([sum(bit << place for place, bit in enumerate(word)) for word in words])
    return np.where(unsigned > box.each("wire.high"), unsigned - 2 ** box.each("wire.bits"), unsigned)


def _clamp(gates: AigBuilder, feature: Feature, port: Word) -> Word:
    def code_of(point: int) -> Word:
        return constant_word(point - feature.low, feature.bits)

    *magnitude, sign = port
    if feature.wire.floating:
        present = arithmetic.at_least(gates, magnitude, FLOAT_INFINITY + 1) ^ 1
        port = [*(gates.xor(bit, sign) for bit in magnitude), sign]
    else:
        present = gates.not_equal(port, constant_word(feature.wire.missing_value, len(port)))

    def reaches(value: int) -> int:
        unsigned = [*port[:-1], sign ^ feature.wire.signed]
        return arithmetic.at_least(gates, unsigned, value - feature.wire.low)

    code = arithmetic.weighted_sum(gates, [(1, port)], -feature.low, feature.bits)
    code = mux_word(gates, reaches(feature.low), code, code_of(feature.low))
    code = mux_word(gates, reaches(feature.high + 1), code_of(feature.high), code)
    return mux_word(gates, present, code, code_of(feature.top)) if feature.missing else code


def _last_pin(parts: Sequence[Part], box: Box) -> int:
    return box.bits + sum(len(part.aig.outputs) for part in parts)


def _pins_read(parts: Sequence[Part], last: int) -> NDArray[np.int64]:
    pins = np.unique(np.concatenate([np.zeros(1, np.int64), *(part.pins for part in parts)]))
    return pins[(pins > 0) & (pins <= last)].astype(np.int64)


def _leading(parts: Sequence[Part], box: Box, count: int) -> Aig:
    """Return the first `count` parts as one AIG, from the code to the pins that the others read."""
    if count == len(parts):
        return stitch(parts, box.bits)
    read = _pins_read(parts[count:], _last_pin(parts[:count], box))
    buffers = AigBuilder(len(read))
    return stitch([*parts[:count], Part(read.astype(np.int32), buffers.finish(buffers.inputs))], box.bits)


class _CodeComparison(NamedTuple):
    """The test `code % 2 ** width >= bound`, on the code of one feature."""

    feature: int
    width: int
    bound: int


def _comparisons(core: Aig, box: Box) -> dict[int, _CodeComparison]:
    """Map each literal that is a chain of `arithmetic.at_least` to the comparison that it makes."""
    places = [(at, place) for at, feature in enumerate(box) for place in range(feature.bits)]
    found = {
        2 * (1 + bit): _CodeComparison(at, place + 1, 1 << place) for bit, (at, place) in enumerate(places)
    }
    for signal, (a, b) in enumerate(core.fanins.tolist(), 1 + core.n_inputs):
        for bit, lower in ((a, b), (b, a)):
            is_or = bit & 1
            chain = found.get(lower ^ is_or)
            if chain and 0 < bit >> 1 <= core.n_inputs and places[(bit >> 1) - 1] == chain[:2]:
                bound = chain.bound + (0 if is_or else 1 << chain.width)
                found[2 * signal + is_or] = _CodeComparison(chain.feature, chain.width + 1, bound)
    return {literal: each for literal, each in found.items() if each.width == box.features[each.feature].bits}


def _on_ports(core: Aig, box: Box) -> Aig:
    """Return the function of `with_clamps(core, box)` in fewer gates, by comparing the ports directly."""
    comparisons = _comparisons(core, box)
    compared = {literal >> 1: literal for literal in comparisons}
    needed = set((core.outputs >> 1).tolist())
    for signal, fanins in reversed(list(enumerate((core.fanins >> 1).tolist(), 1 + core.n_inputs))):
        if signal in needed and signal not in compared:
            needed.update(fanins)
    tests: defaultdict[int, list[int]] = defaultdict(list)
    for signal in sorted(needed & compared.keys()):
        tests[comparisons[compared[signal]].feature].append(compared[signal])

    ports, codes = ([0, *accumulate(box.each(name).tolist())] for name in ("wire.bits", "bits"))
    gates, known = AigBuilder(ports[-1]), dict[int, int]()
    for at, feature in enumerate(box):
        # The top bit of a code counts as a comparison.
        places = tuple(place for place in range(feature.bits - 1) if 1 + codes[at] + place in needed)
        if places or tests[at]:
            decoder = _port_decoder(
                _cache_key(feature), places, tuple(comparisons[test].bound for test in tests[at])
            )
            literals = [*(2 * (1 + codes[at] + place) for place in places), *tests[at]]
            made = gates.embed(decoder, gates.inputs[ports[at] : ports[at + 1]])
            known |= {old >> 1: new ^ (old & 1) for old, new in zip(literals, made, strict=True)}
    code = [known.get(signal, FALSE) for signal in range(1, 1 + core.n_inputs)]
    return gates.finish(gates.embed(core, code, known))


def _cache_key(feature: Feature) -> Feature:
    """Drop what does not bear on the gates, so that like features share one entry of the cache."""
    return Feature("", feature.low, feature.high, feature.wire, missing=feature.missing)


@lru_cache(maxsize=4096)
def _port_decoder(feature: Feature, places: tuple[int, ...], bounds: tuple[int, ...]) -> Aig:
    """Return the smallest AIG found from a port to these bits of its code, and each `code >= bound`."""
    options = []
    # One clamp can cost less than the two gates that each of very many comparisons of a wide port adds.
    for through_code in (False, True)[: 1 + bool(bounds)]:
        for split in sorted({min(feature.bits, feature.wire.bits), feature.wire.bits}):
            gates = AigBuilder(feature.wire.bits)
            port = _PortBits(gates, feature, split)
            code = port.code() if places or through_code else []
            tests = [
                arithmetic.at_least(gates, code, bound) if through_code else port.code_reaches(bound)
                for bound in bounds
            ]
            options.append(gates.finish([*(code[place] for place in places), *tests]))
    return min(options, key=lambda aig: aig.gates)


class _PortBits:
    """Decodes one port, which is the builder's inputs. Comparisons share the bits from `split` up."""

    def __init__(self, gates: AigBuilder, feature: Feature, split: int) -> None:
        self._gates, self._feature, self._type, self._split = gates, feature, feature.wire, split
        *self._rest, self._top = gates.inputs

    def code(self) -> Word:
        gates, feature = self._gates, self._feature
        rest = [gates.xor(bit, self._top) for bit in self._rest] if self._type.floating else self._rest
        offset = arithmetic.weighted_sum(gates, [(1, [*rest, self._top])], -feature.low, feature.bits)
        from_low, above = self._reaches(feature.low), self._reaches(feature.high + 1)
        inside = gates.and_(from_low, above ^ 1)
        code = [
            gates.or_(gates.and_(bit, from_low), above) if highest == TRUE else gates.and_(bit, inside)
            for bit, highest in zip(
                offset, constant_word(feature.high - feature.low, len(offset)), strict=True
            )
        ]
        return mux_word(gates, self._is_missing(), constant_word(feature.size - 1, len(code)), code)

    def code_reaches(self, bound: int) -> int:
        feature, point = self._feature, self._feature.low + bound
        if point > feature.high:
            return self._is_missing() if point == feature.top else FALSE
        # An unsigned port marks a missing value by its highest value, which passes every comparison.
        return self._gates.or_(self._reaches(point), self._is_missing() if self._type.signed else FALSE)

    def _is_missing(self) -> int:
        gates, port_type = self._gates, self._type
        if not self._feature.missing:
            return FALSE
        if port_type.floating:
            return arithmetic.at_least(gates, self._rest, FLOAT_INFINITY + 1)
        return gates.not_equal(gates.inputs, constant_word(port_type.missing_value, port_type.bits)) ^ 1

    def _reaches(self, point: int) -> int:
        gates, port_type = self._gates, self._type
        if port_type.floating:  # sign and magnitude; the point of a negative reading is `-1 - magnitude`
            if point >= 0:
                return gates.and_(self._top ^ 1, arithmetic.at_least(gates, self._rest, point))
            return gates.and_(self._top, arithmetic.at_least(gates, self._rest, -point)) ^ 1
        word = [*self._rest, self._top ^ port_type.signed]
        (upper, lower), high = divmod(point - port_type.low, 1 << self._split), word[self._split :]
        level = gates.and_(
            arithmetic.at_least(gates, high, upper), arithmetic.at_least(gates, word[: self._split], lower)
        )
        return gates.or_(arithmetic.at_least(gates, high, upper + 1), level) if lower else level
