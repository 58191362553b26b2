"""The slow twin of `ClauseSet`: one row, one clause and one place at a time."""

import numpy as np


def views(row, patch):
    """The bits that a clause sees at each place. A flat machine has one."""
    if patch is None:
        return [[bool(bit) for bit in row]]
    image = np.reshape(row, patch.image)
    tops = range(0, patch.image[0] - patch.height + 1, patch.stride[0])
    lefts = range(0, patch.image[1] - patch.width + 1, patch.stride[1])
    return [
        image[top : top + patch.height, left : left + patch.width].astype(bool).ravel().tolist()
        + [top > earlier for earlier in tops[:-1]]
        + [left > earlier for earlier in lefts[:-1]]
        for top in tops
        for left in lefts
    ]


def outputs(clauses, row):
    seen = views(row, clauses.patch)
    return [
        max(max(0, clauses.LF - sum(bits[k // 2] == k % 2 for k in literals)) for bits in seen)
        for literals in clauses.lists()
    ]


def votes(clauses, row):
    sums = np.array(outputs(clauses, row), int) @ clauses.weights
    return sums.clip(-clauses.vote_limit, clauses.vote_limit) if clauses.vote_limit else sums
