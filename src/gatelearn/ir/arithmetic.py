"""Build unsigned arithmetic from AIG gates: comparators, sums, products and argmax.

A *word* is a list of literals, lowest bit first. Every sum, be it a popcount of votes or a dot product with
constants, is one compressor tree. Weights are recoded in signed digits, the shifted bits are gathered in
columns, and each column is reduced with full adders, earliest bits first. For FPGAs the columns are reduced
with generalised parallel counters, which fit six-input LUTs. `shared_ands` builds many wide ANDs at once, by
greedy extraction of common pairs.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from gatelearn.ir.aig import FALSE, TRUE, AigBuilder

Word = list[int]


def constant_word(value: int, width: int) -> Word:
    return [TRUE if value >> bit & 1 else FALSE for bit in range(width)]


def at_least(gates: AigBuilder, word: Word, bound: int) -> int:
    """Return whether `word >= bound`, as a chain of one gate for each bit."""
    if bound <= 0 or bound >> len(word):
        return TRUE if bound <= 0 else FALSE
    reached = TRUE
    for position, bit in enumerate(word):
        reached = gates.and_(bit, reached) if bound >> position & 1 else gates.or_(bit, reached)
    return reached


def greater(gates: AigBuilder, first: Word, second: Word) -> int:
    """Return whether `first > second`, as a ripple comparator."""
    ahead = FALSE
    for a, b in zip_longest(first, second, fillvalue=FALSE):
        ahead = gates.or_(gates.and_(a, b ^ 1), gates.and_(gates.or_(a, b ^ 1), ahead))
    return ahead


def mux_word(gates: AigBuilder, condition: int, if_true: Word, if_false: Word) -> Word:
    return [gates.mux(condition, a, b) for a, b in zip_longest(if_true, if_false, fillvalue=FALSE)]


def ripple_add(gates: AigBuilder, first: Word, second: Word, carry: int) -> Word:
    """Return `first + second + carry` in the width of the two words."""
    total = []
    for a, b in zip(first, second, strict=True):
        half = gates.xor(a, b)
        total.append(gates.xor(half, carry))
        carry = gates.or_(gates.and_(a, b), gates.and_(half, carry))
    return total


def weighted_sum(
    gates: AigBuilder, terms: Iterable[tuple[int, Word]], offset: int, width: int, for_luts: bool = False
) -> Word:
    """Return `offset` plus `weight * word` for each term, modulo `2 ** width`.

    `for_luts` spends more gates, to need fewer six-input LUTs.
    """
    columns: list[list[int]] = [[] for _ in range(width)]
    for weight, word in terms:
        for shift, sign in signed_digits(weight, canonical=False):
            for position, bit in enumerate(word[: max(0, width - shift)], shift):
                columns[position].append(bit if sign > 0 else bit ^ 1)  # -bit is (not bit) - 1
                offset -= (sign < 0) << position
    return (_sum_by_counters if for_luts else _sum_by_adders)(gates, columns, constant_word(offset, width))


def partial_products(gates: AigBuilder, first: Word, second: Word) -> list[tuple[int, Word]]:
    """Return (weight, word) terms that add up to the product. A square needs each pair of bits only once."""
    if first != second:
        return [(1 << place, [gates.and_(bit, other) for other in first]) for place, bit in enumerate(second)]
    return [
        (1 << 2 * place, [bit, FALSE, *(gates.and_(bit, other) for other in first[place + 1 :])])
        for place, bit in enumerate(first)
    ]


def signed_digits(weight: int, *, canonical: bool = True) -> list[tuple[int, int]]:
    """Return the fewest (shift, sign), lowest first, whose signed powers of two add up to `weight`.

    This is the canonical signed-digit (CSD) form, in which 7 is 8 - 1. If not `canonical`, a leading 3 stays
    2 + 1, which has as many digits as 4 - 1 and is one bit narrower.
    """
    sign, rest, shift, digits = (1 if weight > 0 else -1), abs(weight), 0, []
    while rest:
        if rest & 1:
            digit = -1 if rest & 3 == 3 and (canonical or rest != 3) else 1
            digits.append((shift, sign * digit))
            rest -= digit
        rest, shift = rest >> 1, shift + 1
    return digits


def _sum_by_adders(gates: AigBuilder, columns: Sequence[Sequence[int]], constant: Word) -> Word:
    """Add columns of bits with full adders.

    Saved circuits are verified against this very structure, which must therefore stay as it is.
    """
    total, carries = [], list[int]()
    for column, constant_bit in zip(columns, constant, strict=True):
        bit, carries = _compress(gates, [*column, *carries], constant_bit)
        total.append(bit)
    return total


def _sum_by_counters(gates: AigBuilder, columns: Sequence[Sequence[int]], constant: Word) -> Word:
    """Add columns of bits with parallel counters, for six-input LUTs.

    A counter turns six bits into three in three LUTs, while a full adder takes two LUTs to remove one bit.
    """
    queues = [sorted((gates.level(bit), bit) for bit in bits if bit != FALSE) for bits in (*columns, (), ())]

    def earliest(place: int, limit: int) -> list[int]:
        return [heapq.heappop(queues[place])[1] for _ in range(min(limit, len(queues[place])))]

    for place, constant_bit in enumerate(constant):
        while len(queues[place]) + constant_bit > 1:
            ones = [*earliest(place, 6), *[TRUE] * constant_bit]
            # A column's last counter has room for bits of the next, while the count stays under 8.
            twos, constant_bit = earliest(place + 1, (7 - len(ones)) // 2), FALSE
            for higher, bit in enumerate(_sum_by_adders(gates, [ones, twos, []], [FALSE] * 3), place):
                if bit != FALSE:
                    heapq.heappush(queues[higher], (gates.level(bit), bit))
        queues[place] = queues[place] or [(0, constant_bit)]
    return [queue[0][1] for queue in queues[: len(constant)]]


def _compress(gates: AigBuilder, bits: Sequence[int], constant: int) -> tuple[int, list[int]]:
    """Return one column's sum bit and its carries. Adding the earliest bits first keeps the tree shallow."""
    queue = sorted((gates.level(bit), bit) for bit in (*bits, constant) if bit != FALSE) or [(0, FALSE)]
    if len(queue) % 2 == 0:
        queue.insert(0, (0, FALSE))  # makes the first adder a half adder
    carries = []
    while len(queue) > 1:
        a, b, c = (heapq.heappop(queue)[1] for _ in range(3))
        if a == TRUE:
            total, carry = gates.xor(b, c) ^ 1, gates.or_(b, c)
        else:
            half = gates.xor(a, b)
            total, carry = gates.xor(half, c), gates.or_(gates.and_(a, b), gates.and_(half, c))
        carries.append(carry)
        heapq.heappush(queue, (gates.level(total), total))
    return queue[0][1], carries


def argmax(gates: AigBuilder, scores: Sequence[Word]) -> Word:
    """Return the index of the first greatest score, by a tournament whose rounds each give one bit."""
    contenders: list[tuple[Word, Word]] = [(score, []) for score in scores]
    while len(contenders) > 1:
        winners = []
        for (early, early_index), (late, late_index) in zip(contenders[::2], contenders[1::2], strict=False):
            late_wins = greater(gates, late, early)
            place = [*mux_word(gates, late_wins, late_index, early_index), late_wins]
            winners.append((mux_word(gates, late_wins, late, early), place))
        contenders = winners + [(score, [*place, FALSE]) for score, place in contenders[2 * len(winners) :]]
    return contenders[0][1]


def logarithm(gates: AigBuilder, word: Word, bits: int) -> Word:
    """Return `graph.log_code` of a word, by a priority encoder in which each higher one takes over."""
    width = (len(word) - bits).bit_length()
    code = [*word[: bits + 1], *[FALSE] * (width - 1)]
    for place in range(bits + 1, len(word)):
        own = [*word[place - bits : place], *constant_word(place - bits + 1, width)]
        code = mux_word(gates, word[place], own, code)
    return code


def shared_ands(gates: AigBuilder, groups: Sequence[Sequence[int]]) -> list[int]:
    """Return the AND of each group. Pairs that several groups share become gates, commonest first."""
    members = [set(group) for group in groups]
    groups_with: defaultdict[int, set[int]] = defaultdict(set)
    for index, group in enumerate(members):
        for literal in group:
            groups_with[literal].add(index)

    def best_partner(literal: int) -> tuple[int, int, int]:
        counts: defaultdict[int, int] = defaultdict(int)
        for index in groups_with[literal]:
            for other in members[index]:
                counts[other] -= 1
        counts[literal] = 0
        saving, partner = min((count, other) for other, count in counts.items())
        return saving, literal, partner

    # Counts only fall, so an entry is an upper bound, and is checked when it reaches the top.
    queue = sorted(map(best_partner, list(groups_with)))
    while queue and queue[0][0] <= -2:
        saving, literal, partner = heapq.heappop(queue)
        common = groups_with[literal] & groups_with[partner]
        if len(common) == -saving:
            pair = gates.and_(literal, partner)
            for index in common:
                members[index] -= {literal, partner}
                members[index].add(pair)
            groups_with[literal] -= common
            groups_with[partner] -= common
            groups_with[pair] |= common
            heapq.heappush(queue, best_partner(pair))
        heapq.heappush(queue, best_partner(literal))
    return [gates.all_of(group) for group in members]
