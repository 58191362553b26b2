"""Clauses 32 at a time: each operand's value picks a mask of the clauses that it leaves true."""

from collections import defaultdict

import numpy as np

from gatelearn.targets.c.body import Body, indented
from gatelearn.targets.c.integers import magnitude, unsigned_type
from gatelearn.targets.c.operands import lay_out
from gatelearn.targets.c.records import Records
from gatelearn.targets.c.trees import Ensemble

_FEWEST_CLAUSES = 64
_MOST_OPERANDS = 24  # with more, a clause's first false condition is found sooner by itself
_MASK_BITS_PER_TEST = 128  # twice what a test takes as a jump
_MASK_BITS_ALWAYS = 2**16
_DE_BRUIJN = 0x077CB531  # times a power of two, its top five bits differ for each power


def suits_masks(ensemble: Ensemble) -> bool:
    tests = set(ensemble.tests)
    votes = sum(len(set().union(*tree.adds)) for tree in ensemble.trees)
    room = max(_MASK_BITS_ALWAYS, _MASK_BITS_PER_TEST * len(ensemble.tests))
    return (
        all(tree.shape.is_clause for tree in ensemble.trees)
        and not any(test.of_bit for test in tests)
        and len({test.operand for test in tests}) <= _MOST_OPERANDS
        and _FEWEST_CLAUSES <= votes <= room // (len(tests) + _MOST_OPERANDS)
    )


def masks(body: Body, ensemble: Ensemble, name: str) -> list[str]:
    """Gives the expression of each tally."""
    operands, kind = lay_out(body, ensemble.tests, f"{name}_operands"), unsigned_type(max(ensemble.highs))
    votes = [(tree, tally) for tree in ensemble.trees for tally in sorted(set().union(*tree.adds))]
    words = -(-len(votes) // 32)
    bounds = defaultdict[int, list[int]](list)
    for operand, bound in sorted(set(operands.numbered.values())):
        bounds[operand].append(bound)

    # operand -> [how many of its bounds it reaches, vote]
    kept = {at: np.tile(np.arange(32 * words) < len(votes), (len(its) + 1, 1)) for at, its in bounds.items()}
    starts, rows = [0] * len(ensemble.nodes), [(0, 0)] * 32 * words
    for vote, (tree, tally) in enumerate(votes):
        for test, if_false, _ in tree.shape.forks:
            operand, bound = operands.numbered[test]
            reached = bounds[operand].index(bound) + 1
            kept[operand][slice(reached) if if_false == ~0 else slice(reached, None), vote] = False
        otherwise, if_true = (adds.get(tally, 0) for adds in tree.adds)
        starts[tally] += otherwise
        rows[vote // 32 * 32 + ((_DE_BRUIJN << vote % 32) % 2**32 >> 27)] = tally, if_true - otherwise

    body.lines.append(f"{kind} {name}[{len(starts)}];")
    body.lines += [f"{name}[{tally}] = {magnitude(start, kind)};" for tally, start in enumerate(starts)]
    for operand, its_masks in kept.items():
        entries = np.packbits(its_masks, bitorder="little").view("<u4").tolist()
        row = _row(operands.read(operand), bounds[operand], 0, words)
        body.declare(
            "uint32_t *const", f"{name}_mask{operand}", f"{body.unit.table('masks', 32, entries)} + {row}"
        )
    adds = Records.of_rows(body.unit, "vote", "tally amount", rows)
    add = [
        f"const uint32_t lowest = (held & (0u - held)) * {_DE_BRUIJN:#x}u;",
        "const unsigned at = 32u * word + (unsigned)(lowest >> 27);",
        *adds.load("at"),
        f"{name}[{adds.field('tally')}] += {adds.field('amount', kind)};",
    ]
    held = " & ".join(f"READ32({name}_mask{operand} + word)" for operand in kept)
    loop = [f"for (uint32_t held = {held}; held; held &= held - 1u) {{", *indented(add), "}"]
    body.lines += [f"for (unsigned word = 0; word < {words}u; word++) {{", *indented(loop), "}"]
    return [f"{name}[{tally}]" for tally in range(len(starts))]


def _row(value: str, bounds: list[int], passed: int, words: int) -> str:
    """Where the value's masks start, by bisection."""
    if not bounds:
        return str(passed * words)
    middle = len(bounds) // 2
    below, above = (
        _row(value, bounds[:middle], passed, words),
        _row(value, bounds[middle + 1 :], passed + middle + 1, words),
    )
    return f"({value} < {bounds[middle]} ? {below} : {above})"
