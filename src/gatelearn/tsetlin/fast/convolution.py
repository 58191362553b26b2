"""Evaluate convolutional clauses at every patch position of an image at once.

Each literal gets a bit vector with one bit for each position, so a clause's matches are the AND over its list
of literals. Those vectors are cheap to make: the window's bits that share a column, a depth and a phase of
the stride are shifted copies of one *strip*, which holds that column's view from every row of the image.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.runtime.arrays import aligned_zeros, pack_words, words_for
from gatelearn.runtime.jit import step
from gatelearn.runtime.prng import random_below_32
from gatelearn.runtime.simd import load, lowest_bit, popcount, store
from gatelearn.tsetlin.fast.bank import END, ClauseBank
from gatelearn.tsetlin.patches import Patch

POSITION_LANES = 8
_PIECE = 32
_ONE, _SIX, _LOW = np.uint64(1), np.uint64(6), np.uint64(63)


class PatchPlanes(NamedTuple):
    """One image as a bit vector for each literal (`holds`), with the index tables that fill it."""

    gather: NDArray[np.uint32]  # [bit of `planes`]: the row's bit
    planes: NDArray[np.uint64]  # the image, reordered so that each horizontal slide is contiguous
    pieces: NDArray[np.uint64]  # [piece, 2]: its start in `planes` and its length; they join into `strips`
    strips: NDArray[np.uint64]
    starts: NDArray[np.uint64]  # [bit of the window]: its first position in `strips`
    real: NDArray[np.uint64]  # [position word]: leaves out the padding
    holds: NDArray[np.uint64]  # [vector of positions, literal, word]
    matches: NDArray[np.uint64]  # [clause, position word]
    bits: int

    @classmethod
    def of(cls, patch: Patch, clauses: int) -> "PatchPlanes":
        (tall, wide), (down, across) = patch.places, patch.stride
        y, x, z = np.indices(patch.image).reshape(3, -1)
        gather = np.lexsort((x, y, x % across, z))
        located = np.argsort(gather).reshape(patch.image)
        starts, lines, count = np.empty((patch.height, patch.width, patch.image[2]), np.uint64), [], 0
        for phase in range(min(down, patch.height)):
            tops = np.arange(len(starts[phase::down]))
            strips = located[phase::down, : patch.width][: tall + tops[-1]].transpose(1, 2, 0)
            firsts = count + np.arange(strips.size).reshape(strips.shape)
            starts[phase::down] = wide * firsts[..., tops].transpose(2, 0, 1)
            lines.append(strips.ravel())
            count += strips.size
        piece_starts = np.arange(0, wide, _PIECE)
        pieces = np.broadcast_arrays(
            np.concatenate(lines)[:, None] + piece_starts, np.minimum(_PIECE, wide - piece_starts)
        )

        vectors, half = -(-tall * wide // (64 * POSITION_LANES)), 64 * words_for(patch.n_bits)
        real = np.arange(64 * POSITION_LANES * vectors) < tall * wide
        holds = aligned_zeros((vectors, 2 * half, POSITION_LANES), np.uint64)
        positions = np.zeros((patch.n_bits - patch.window_bits, len(real)), bool)
        positions[:, real] = patch.positions().T
        for first, bits in (0, positions), (half, ~positions):
            packed = pack_words(bits).reshape(-1, vectors, POSITION_LANES)
            holds[:, first + patch.window_bits : first + patch.n_bits] = packed.swapaxes(0, 1)
        return cls(
            np.resize(gather, 64 * words_for(len(gather))).astype(np.uint32),
            aligned_zeros((words_for(len(gather)) + 1,), np.uint64),
            np.stack(pieces, axis=-1).reshape(-1, 2).astype(np.uint64),
            aligned_zeros((words_for(count * wide) + POSITION_LANES + 1,), np.uint64),
            starts.ravel(),
            pack_words(real),
            holds,
            aligned_zeros((clauses, POSITION_LANES * vectors), np.uint64),
            patch.n_bits,
        )


@step
def load_image(view: PatchPlanes, row: NDArray[np.uint64]) -> None:
    """Fill `holds` from a packed row, by way of `planes` and `strips`."""
    for word in range(len(row)):
        bits = np.uint64(0)
        for position in range(64):
            at = view.gather[64 * word + position]
            bits |= (row[at >> _SIX] >> (at & _LOW) & _ONE) << np.uint64(position)
        view.planes[word] = bits
    end = pending = np.uint64(0)
    for piece in range(len(view.pieces)):
        at, length = view.pieces[piece, 0], view.pieces[piece, 1]
        bits = _shifted(view.planes[at >> _SIX], view.planes[(at >> _SIX) + _ONE], at)
        bits &= (_ONE << length) - _ONE
        pending |= bits << (end & _LOW)
        view.strips[end >> _SIX] = pending
        pending = bits >> _ONE >> (~end & _LOW) if (end & _LOW) + length > _LOW else pending
        end += length
    view.strips[end >> _SIX] = pending
    half = view.holds.shape[1] >> 1
    for vector in range(len(view.holds)):
        for bit in range(len(view.starts)):
            at = view.starts[bit]
            low = np.int64(at >> _SIX) + POSITION_LANES * vector
            seen = _shifted(
                load(view.strips, (low,), POSITION_LANES), load(view.strips, (low + 1,), POSITION_LANES), at
            )
            store(view.holds, (vector, bit, 0), seen)
            store(view.holds, (vector, half + bit, 0), seen ^ -1)


@step
def _shifted(low: np.uint64, high: np.uint64, at: np.uint64) -> np.uint64:
    """Return the 64 bits from bit `at % 64` of a pair of words (a funnel shift)."""
    return low >> (at & _LOW) | high << _ONE << (~at & _LOW)


@step
def match_clauses(bank: ClauseBank, view: PatchPlanes) -> None:
    """Fill `matches` with the positions at which each active clause holds, and `fired` with their OR."""
    for word in range(len(bank.active)):
        fired = np.uint64(0)
        for vector in range(len(view.holds)):
            holds, real = view.holds[vector], load(view.real, (POSITION_LANES * vector,), POSITION_LANES)
            pending = bank.active[word]
            while pending:
                clause = np.uint64(64 * word + lowest_bit(pending))
                literals, matches, index = bank.included[clause], real, np.uint64(0)
                while literals[index] != END:
                    matches = matches & load(holds, (literals[index], 0), POSITION_LANES)
                    index += _ONE
                store(view.matches, (clause, POSITION_LANES * vector), matches)
                fired |= np.uint64((matches == 0) != 2**POSITION_LANES - 1) << (clause & _LOW)
                pending &= pending - _ONE
        bank.fired[word] = fired


@step
def count_matches(view: PatchPlanes, clause: int) -> int:
    count = 0
    for part in view.matches[clause]:
        count += popcount(part)
    return count


@step
def pick_position(bank: ClauseBank, view: PatchPlanes, clause: int, stream: int) -> None:
    """Pick one of a clause's matching positions at random, and make its patch example 0 of the batch."""
    skipped = random_below_32(bank.prng_states, stream, count_matches(view, clause))
    load_match(view, clause, skipped, bank.batch[0])


@step
def load_match(view: PatchPlanes, clause: int, skipped: int, patch: NDArray[np.uint64]) -> None:
    """Pack into `patch` the bits that a clause sees at the match that follows its first `skipped`."""
    matches, word = view.matches[clause], 0
    while skipped >= popcount(matches[word]):
        skipped -= popcount(matches[word])
        word += 1
    left = matches[word]
    for _ in range(skipped):
        left &= left - _ONE
    holds, lane, shift = (
        view.holds[word // POSITION_LANES],
        np.uint64(word % POSITION_LANES),
        np.uint64(lowest_bit(left)),
    )
    for part in range((view.bits + 63) >> 6):
        bits = np.uint64(0)
        for bit in range(min(64, view.bits - 64 * part)):
            bits |= (holds[np.uint64(64 * part + bit), lane] >> shift & _ONE) << np.uint64(bit)
        patch[part] = bits
