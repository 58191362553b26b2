"""Build weighted sums from adders of whole words, which an FPGA maps to its carry chains.

Every addend is an unsigned word with a sign, a shift and an offset that are known when it is built. So no
adder extends a sign, and a column costs logic only where two words overlap. Pairs that several sums have in
common are added once. The rest are added smallest first, as in a Huffman tree, and narrow words are first
packed side by side. All offsets of a sum become one constant, which is added last.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import combinations, count, zip_longest
from typing import NamedTuple

import numpy as np

from gatelearn.ir.aig import FALSE, TRUE
from gatelearn.ir.arithmetic import Word, constant_word, signed_digits
from gatelearn.ir.netlist import CellOp, NetlistBuilder
from gatelearn.ir.subexpressions import ShiftAddTerms, share_subexpressions

MIN_WORD_BITS = 3  # narrower words gain nothing from a carry chain
_MAX_SHARED_BITS = 40  # of a word that may be part of a subexpression
_PARTNERS = 8  # the words that are tried as the smallest one's partners
_LUTS_PER_CARRY_BIT = 0.25  # what a longer chain is taken to cost


class WeightedSum(NamedTuple):
    """Describes `offset` plus `weight * word` for each term, modulo `2 ** width`. The words are unsigned."""

    terms: list[tuple[int, tuple[int, ...]]]
    offset: int
    width: int

    @property
    def suits_adders(self) -> bool:
        """Whether it has more bits in words than in tall columns, which parallel counters add up better."""
        rows = _packed_rows(self)[0]
        lengths = [len(word) for _, word in self.terms if len(word) >= MIN_WORD_BITS]
        lengths += [len(row) - row.count(FALSE) for row in rows]
        return self.width >= MIN_WORD_BITS and sum(lengths) >= MIN_WORD_BITS * len(lengths)


class _Addend(NamedTuple):
    """Stands for `sign * (bits << shift) + offset`, where the word `bits` is at most `high`."""

    bits: Word
    high: int
    shift: int = 0
    sign: int = 1
    offset: int = 0

    @property
    def top(self) -> int:
        return self.shift + len(self.bits)

    def times(self, sign: int, shift: int) -> "_Addend":
        return self._replace(
            shift=self.shift + shift, sign=self.sign * sign, offset=sign * self.offset << shift
        )

    def inverted(self) -> "_Addend":
        """Return the same value under the other sign."""
        ones = 2 ** len(self.bits) - 1
        offset = self.offset + (self.sign * ones << self.shift)
        return _Addend([bit ^ 1 for bit in self.bits], ones, self.shift, -self.sign, offset)

    def columns(self, low: int, top: int) -> Word:
        return ([FALSE] * self.shift + self.bits + [FALSE] * top)[low:top]


def _packed_rows(total: WeightedSum) -> tuple[list[Word], int]:
    """Pack the bits of the narrow terms into as few words as possible. Return those, and their offset."""
    columns: list[Word] = [[] for _ in range(total.width)]
    offset = 0
    for weight, word in total.terms:
        for shift, sign in signed_digits(weight, canonical=False) if len(word) < MIN_WORD_BITS else ():
            for place, bit in enumerate(word[: max(0, total.width - shift)], shift):
                columns[place].append(bit ^ (sign < 0))
                offset -= (sign < 0) << place
    return [list(row) for row in zip_longest(*columns, fillvalue=FALSE)], offset


class AdderTrees:
    """Adds adders to a netlist. They have two operands, or up to three if `ternary`."""

    def __init__(self, builder: NetlistBuilder, ternary: bool) -> None:
        self._builder, self._max_operands = builder, 2 + ternary
        self._numbers = count()
        self._highs: dict[int, int] = {}  # for an adder's output bit, the most that it and those above hold
        self._tops: set[int] = set()  # each adder's highest bit

    def add(self, sums: Sequence[WeightedSum], stem: str) -> Iterator[Word]:
        """Yield each sum's word. The sums must not read each other. Signals are named after `stem`."""
        shared = self._shared_terms(sums, f"{stem}_shared")
        for total, addends in zip(sums, shared, strict=True):
            rows, offset = _packed_rows(total)
            addends += map(self._addend, rows)
            yield self._total(addends, total.offset + offset, total.width, f"{stem}_part")

    def _shared_terms(self, sums: Sequence[WeightedSum], stem: str) -> list[list[_Addend]]:
        """Make the common subexpressions, and return what is left of each sum's wide terms."""
        numbers: dict[tuple[int, ...], int] = {}
        digits, addends = [], [list[_Addend]() for _ in sums]
        for at, total in enumerate(sums):
            for weight, word in total.terms:
                for shift, sign in signed_digits(weight, canonical=False):
                    if len(word) > _MAX_SHARED_BITS:
                        addends[at].append(self._addend(word).times(sign, shift))
                    elif len(word) >= MIN_WORD_BITS:
                        digits.append((at, numbers.setdefault(word, len(numbers)), shift, sign))
        words = list(map(self._addend, numbers))
        terms = ShiftAddTerms(*np.array(digits, np.int64).reshape(-1, 4).T)
        terms, pairs = share_subexpressions(terms, [2 ** len(word) - 1 for word in numbers])
        for first, second, shift, sign, _ in pairs:
            words.append(self._added([words[first], words[second].times(sign, shift)], None, stem))
        for at, word, shift, sign in np.array(terms).T.tolist():
            addends[at].append(words[word].times(sign, shift))
        return addends

    def _addend(self, bits: Sequence[int], shift: int = 0, sign: int = 1, offset: int = 0) -> _Addend:
        """Return the addend of a word, without its constant zeros at either end."""
        places = [place for place, bit in enumerate(bits) if bit != FALSE] or [0, -1]
        kept = list(bits[places[0] : places[-1] + 1])
        return _Addend(kept, self._largest(kept), shift + places[0], sign, offset)

    def _largest(self, bits: Word) -> int:
        """Bound a word from above. The bits of an adder cannot exceed the sum of its operands."""
        total = start = 0
        for place, bit in enumerate(bits, 1):
            continues = place < len(bits) and bits[place] == bit + 2
            if not (continues and bit in self._highs and bit not in self._tops):
                ones = 2 ** (place - start) - 1 if bit != FALSE else 0
                total += min(ones, self._highs.get(bits[start], ones)) << start
                start = place
        return total

    def _total(self, addends: list[_Addend], constant: int, width: int, stem: str) -> Word:
        constant += sum(addend.offset for addend in addends)
        cut = (self._addend(own.bits[: max(0, width - own.shift)], own.shift, own.sign) for own in addends)
        order = count()
        queue = sorted((own.high << own.shift, next(order), own) for own in cut if own.bits)
        while len(queue) > 1:
            nearest = [heapq.heappop(queue) for _ in range(min(len(queue), 1 + _PARTNERS))]
            groups = (
                (nearest[0], *partners)
                for size in range(1, self._max_operands)
                for partners in combinations(nearest[1:], size)
            )
            group = min(groups, key=lambda group: _waste([entry[2] for entry in group], width))
            for entry in nearest:
                if entry not in group:
                    heapq.heappush(queue, entry)
            operands = [entry[2] for entry in group]
            if not queue:  # a sum that its front end has offset may need no constant
                positive = [own if own.sign > 0 else own.inverted() for own in operands]
                operands = (
                    operands if (constant + sum(own.offset for own in positive)) % 2**width else positive
                )
            added = self._added(operands, width, stem)
            constant += added.offset
            heapq.heappush(queue, (added.high << added.shift, next(order), added._replace(offset=0)))
        return self._with_constant(queue[0][2] if queue else _Addend([], 0), constant, width, stem)

    def _added(self, addends: list[_Addend], width: int | None, stem: str) -> _Addend:
        """Make one adder, modulo `2 ** width`, from the lowest column in which two addends meet."""
        # Where the longest word stands alone, it then passes through the chain with no inverter.
        first, *others = sorted(addends, key=lambda own: (-own.top, own.shift))
        subtracts = len(others) == 1 and others[0].sign != first.sign
        addends = [first, *(own if own.sign == first.sign else own.inverted() for own in others)]
        start, low = sorted(own.shift for own in addends)[:2]
        lowest, offset = min(addends, key=lambda own: own.shift), sum(own.offset for own in addends)
        bits = lowest.columns(start, low)
        if len(addends) == 2 and lowest.top <= low:
            return self._addend(bits + first.bits, start, first.sign, offset)

        top = max(own.top for own in addends)
        high = subtracts + sum(self._largest(own.columns(low, top)) for own in addends)
        top = max(top, low + high.bit_length())
        words = [own.columns(low, min(top, width or top)) for own in addends]
        if (
            subtracts
        ):  # `a - ~b` is `a + b + 1`, and synthesis then feeds the chain from `a`, with no inverters
            words[1], offset = [bit ^ 1 for bit in words[1]], offset - (first.sign << low)
        name = f"{stem}{next(self._numbers)}"
        total = self._builder.cell(CellOp.SUBTRACT if subtracts else CellOp.ADD, words, name)
        self._highs |= {bit: high >> place for place, bit in enumerate(total)}
        self._tops.add(total[-1])
        return self._addend(bits + total, start, first.sign, offset)

    def _with_constant(self, total: _Addend, constant: int, width: int, stem: str) -> Word:
        """Return the word of `total + constant`. Columns that no carry reaches take no adder."""
        flipped = total.inverted()
        if total.sign < 0 and not (constant + flipped.offset) % 2**width & flipped.high << flipped.shift:
            total, constant = flipped, constant + flipped.offset
        bits, ones = total.columns(0, width), constant_word(constant, width)
        if total.sign < 0:
            low = total.shift
            op, words = CellOp.SUBTRACT, [ones[low:], bits[low:]]
        else:
            low = next((at for at in range(width) if ones[at] == TRUE and bits[at] != FALSE), width)
            op, words = CellOp.ADD, [bits[low:], ones[low:]]
        joined = [bit ^ one for bit, one in zip(bits, ones, strict=True)]
        if low >= width - 1:
            return joined
        return joined[:low] + self._builder.cell(op, words, f"{stem}{next(self._numbers)}")


def _waste(addends: list[_Addend], width: int) -> float:
    """Estimate by how many LUTs an adder exceeds one for each bit that it removes, for each word removed."""
    starts, tops = sorted(own.shift for own in addends), sorted(own.top for own in addends)
    if len(addends) == 2 and tops[0] <= starts[1]:
        return starts[1] - tops[0]
    top = min(width, max(tops[-1], sum(own.high << own.shift for own in addends).bit_length()))
    overlap = max(0, tops[-2] - starts[1])
    luts = overlap if len(addends) == 2 else 2 * overlap + 1
    removed = sum(tops) - sum(starts) - (top - starts[0])
    return (luts - removed + _LUTS_PER_CARRY_BIT * (top - starts[1] + 2)) / (len(addends) - 1)
