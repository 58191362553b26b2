"""Find the recordings that share samples: copies of a file, or examples that were cut with an overlap.

Each recording's first samples are looked for in all the others, by a rolling hash (Karp and Rabin 1987).
Recordings that are joined in this way form a *chain*, whatever their order, and get their places along it.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.tables.column_roles import Grouping
from gatelearn.tables.dependence import Codes

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MIN_VALUES = 16  # that two recordings must share, as fewer are often equal by chance
_FILTER_BITS = 22


def find_overlaps(samples: NDArray[np.integer[Any]], bounds: Codes) -> tuple[Codes, Codes] | None:
    """Return each recording's chain, and the place of its first sample on one time line of all the chains.

    Return None if no two share samples. A start that recurs within a recording, as silence does, joins none.
    """
    count, lengths = len(bounds) - 1, np.diff(bounds)
    reach = 1 << (max(4, -(-_MIN_VALUES // samples.shape[1])) - 1).bit_length()
    if len(long_enough := np.flatnonzero(lengths >= reach)) < 2:
        return None
    hashes = _hashes(samples, reach)
    starts, kinds = np.unique(hashes[bounds[long_enough]], return_inverse=True)
    top, may_start = np.uint64(64 - _FILTER_BITS), np.zeros(1 << _FILTER_BITS, bool)
    may_start[starts >> top] = True
    at = np.flatnonzero(may_start[hashes >> top])
    kind = np.searchsorted(starts, hashes[at]).clip(max=len(starts) - 1)
    owner = np.searchsorted(bounds, at, "right") - 1
    is_hit = (starts[kind] == hashes[at]) & (at + reach <= bounds[owner + 1])
    at, kind, owner = at[is_hit], kind[is_hit], owner[is_hit]
    pairs, repeats = np.unique(kind * count + owner, return_counts=True)
    recurs = np.isin(kinds, pairs[repeats > 1] // count)

    # Of recordings that start alike, the first follows the one that starts least before it, and the rest it.
    offsets = at - bounds[owner]
    order = np.lexsort((offsets, offsets == 0, kind))
    nearest = order[np.searchsorted(kind[order], kinds)]
    first = long_enough[np.unique(kinds, return_index=True)[1]][kinds]
    found = np.where(first == long_enough, at[nearest], bounds[first])
    other = np.searchsorted(bounds, found, "right") - 1
    last = np.minimum(lengths[long_enough], bounds[other + 1] - found) - reach
    is_joined = ~recurs & (other != long_enough)
    for step in (last // 2, last):
        is_joined &= hashes[found + step] == hashes[bounds[long_enough] + step]
    if not is_joined.any():
        return None

    chains, places, later = np.arange(count), np.zeros(count, np.intp), long_enough[is_joined]
    chains[later], places[later] = other[is_joined], (found - bounds[other])[is_joined]
    for _ in range(count.bit_length()):
        chains, places = chains[chains], places + places[chains]
    return chains, places + chains * (places.max() + 3 * lengths.max())


def joined(grouping: Grouping, chains: Codes) -> Grouping:
    """Make one group of those that a chain runs through. It takes the name of the first."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = grouping.ids.max() + 1
    links = coo_array((np.ones(len(chains)), (grouping.ids, grouping.ids[chains])), (size, size))
    count, components = connected_components(links, directed=False)
    if count == size:
        return grouping
    own = Grouping.of(components[grouping.ids], f"{grouping.source} (overlapping ones joined)")
    names = [grouping.names[at] for at in grouping.ids[own.first_rows]] if grouping.names else ()
    return replace(grouping, ids=own.ids, source=own.source, first_rows=own.first_rows, names=tuple(names))


def shared_samples(places: Codes, lengths: Codes, others: Codes, other_lengths: Codes) -> NDArray[np.bool_]:
    """Return the mask of the samples of the recordings at `places` that those at `others` hold too."""
    line = np.repeat(places - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    begun, ended = (np.searchsorted(np.sort(end), line, "right") for end in (others, others + other_lengths))
    return begun > ended


def _hashes(samples: NDArray[np.integer[Any]], reach: int) -> NDArray[np.uint64]:
    """Return a hash of the `reach` samples from each one on. `reach` is a power of two."""

    def mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
        words = words * _MULTIPLIER
        words ^= words >> np.uint64(29)
        return words

    hashes = np.zeros(len(samples), np.uint64)
    for column in samples.T:
        hashes = mixed(hashes + column.astype(np.uint64))
    for power in range(reach.bit_length() - 1):
        hashes = mixed(mixed(hashes[: -(1 << power)]) + hashes[1 << power :])
    return hashes
