"""Share subexpressions in the product of a constant matrix and a vector.

Each weight is written in signed digits, so that a sum is a list of shifted words. Pairs of terms that recur
across the sums are then added once, by greedy common subexpression elimination that counts full adders.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.layers import Integers

Floats = NDArray[np.float64]

_BLOCKS = 8, 64  # the fewest and the most words that are searched together
_MAX_BLOCK_WORK = 2**20  # terms times words in a block, which is what time and memory go with
_MAX_PAIR_SHIFT = 8  # between the two terms of a pair
MAX_WORD_BITS = 60
_GAIN_DECAY = 0.6  # a round takes every pair that saves this share of what the last round asked
_MIN_GAIN = 1.0  # in full adders
_HALF_ADDER = 3 / 7  # of a full adder's gates


class ShiftAddTerms(NamedTuple):
    """Lists terms, each of which adds `sign * word * 2 ** shift` to the sum numbered `total`."""

    total: Integers
    word: Integers
    shift: Integers
    sign: Integers


class Subexpression(NamedTuple):
    """Defines the word `first + (second << shift)`, in `0..high`. To subtract, `second` is inverted."""

    first: int
    second: int
    shift: int
    sign: int
    high: int


def approximate_signed_digits(
    totals: Integers, words: Integers, weights: Floats, slack: Floats
) -> tuple[ShiftAddTerms, Floats]:
    """Return signed powers of two that come within `slack` of each weight, and the remainders.

    The digits are chosen greedily from the top, so unlike an exact recoding this can stop early.
    """
    rest, found = weights.copy(), [np.zeros((4, 0), np.int64)]
    while len(at := np.flatnonzero(np.abs(rest) > slack)):
        fractions, exponents = np.frexp(rest[at])
        shifts, signs = exponents - (np.abs(fractions) <= 0.75), np.sign(fractions)
        rest[at] -= np.ldexp(signs, shifts)
        found.append(np.array([totals[at], words[at], shifts, signs], np.int64))
    return ShiftAddTerms(*np.hstack(found)), rest


def share_subexpressions(terms: ShiftAddTerms, highs: list[int]) -> tuple[ShiftAddTerms, list[Subexpression]]:
    """Return fewer terms for the same sums, and the shared subexpressions that they read.

    The input words lie in `0..highs`, and the subexpressions are numbered after them.
    """
    all_highs, pairs, kept = list(highs), list[Subexpression](), [np.zeros((4, 0), np.int64)]
    blocks = terms.word // np.clip(_MAX_BLOCK_WORK // (1 + len(terms.word)), *_BLOCKS)
    for block in np.unique(blocks):
        part, min_gain = np.array(terms)[:, blocks == block], np.inf
        while min_gain > _MIN_GAIN:
            part, min_gain = _share_round(
                ShiftAddTerms(*part[:, np.lexsort(part[[1, 2, 0]])]), all_highs, pairs, min_gain
            )
        kept.append(part)
    return ShiftAddTerms(*np.hstack(kept)), pairs


def _share_round(
    terms: ShiftAddTerms, highs: list[int], pairs: list[Subexpression], min_gain: float
) -> tuple[Integers, float]:
    """Share the pairs that save the most adders, and return the new terms and the gain that was required.

    `terms` are sorted by sum and shift. New words are appended to `highs` and `pairs`.
    """
    first, second = _neighbours(terms)
    apart, alike = terms.shift[second] - terms.shift[first], terms.sign[first] == terms.sign[second]
    saved, cost = _adders_saved(terms, np.array(highs, np.float64), first, second)
    kinds = (
        (terms.word[first] * len(highs) + terms.word[second]) * (_MAX_PAIR_SHIFT + 1) + apart
    ) * 2 + alike
    order = np.flatnonzero(saved > 0)
    order = order[np.argsort(kinds[order], kind="stable")]
    edges = np.append(np.flatnonzero(np.diff(kinds[order], prepend=-1)), len(order))
    gains = np.add.reduceat(saved[order], edges[:-1]) - cost[order[edges[:-1]]]
    threshold = _GAIN_DECAY * min(min_gain, gains.max(initial=0))

    used, new = set[int](), list[list[int]]()
    for kind in np.argsort(-gains, kind="stable")[: (gains > threshold).sum()].tolist():
        uses, taken = list[int](), set[int]()
        for use in order[edges[kind] : edges[kind + 1]].tolist():
            both = {int(first[use]), int(second[use])}
            if used.isdisjoint(both) and taken.isdisjoint(both):
                uses.append(use)
                taken |= both
        if len(uses) < 2 or saved[uses].sum() - cost[uses[0]] < threshold:
            continue
        used |= taken
        new += [[terms.total[at], len(highs), terms.shift[at], terms.sign[at]] for at in first[uses]]
        a, b, shift = int(terms.word[first[uses[0]]]), int(terms.word[second[uses[0]]]), int(apart[uses[0]])
        added = highs[b] if alike[uses[0]] else 2 ** highs[b].bit_length() - 1
        highs.append(highs[a] + (added << shift))
        pairs.append(Subexpression(a, b, shift, 1 if alike[uses[0]] else -1, highs[-1]))
    left = np.delete(np.array(terms), list(used), axis=1)
    return np.hstack([left, np.array(new, np.int64).reshape(-1, 4).T]), threshold


def _neighbours(terms: ShiftAddTerms) -> tuple[Integers, Integers]:
    """Return every pair of terms of one sum whose shifts are close."""
    places, own = (terms.total << 16) + terms.shift, np.arange(len(terms.total))
    counts = np.searchsorted(places, places + _MAX_PAIR_SHIFT, side="right") - own - 1
    first = own.repeat(counts)
    return first, first + 1 + np.arange(len(first)) - (np.cumsum(counts) - counts)[first]


def _adders_saved(
    terms: ShiftAddTerms, highs: Floats, first: Integers, second: Integers
) -> tuple[Floats, Floats]:
    """Return the full adders that a sum saves by reading two terms as one, and those that making it costs."""
    tops = highs[terms.word]
    widths, apart = np.frexp(tops)[1], terms.shift[second] - terms.shift[first]
    added = np.where(terms.sign[first] == terms.sign[second], tops[second], np.ldexp(1.0, widths)[second] - 1)
    width = np.frexp(tops[first] + np.ldexp(added, apart))[1]
    cut = terms.shift.clip(max=0)
    # A term that is cut also adds error, which costs about an adder to make up for.
    adders = (widths + cut).clip(min=0) + (cut < 0)
    saved = adders[first] + adders[second] - (width + cut[first]).clip(min=0) - (cut[first] < 0)
    overlap = np.minimum(widths[first] - apart, widths[second])
    cost = overlap - 1 + _HALF_ADDER * (np.abs(widths[first] - apart - widths[second]) + 1)
    return np.where((width <= MAX_WORD_BITS) & (overlap > 0), saved, 0.0), cost
