"""Trees as jumps, which stop once the answer cannot change."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate

from gatelearn.circuit.nodes import Node, Op
from gatelearn.targets.c.body import Body
from gatelearn.targets.c.integers import magnitude, number, unsigned_type
from gatelearn.targets.c.operands import condition, lay_out
from gatelearn.targets.c.trees import Ensemble, Test, Tree

MOST_FORKS_TOGETHER = 3000
_FORKS_PER_PART = 400
_MOST_STOPS = 16
_MOST_STOPS_OF_VOTES = 4  # each asks about every class


def branches(body: Body, ensemble: Ensemble, name: str, decision: Node | None) -> list[str]:
    """Gives the expression of each tally. `decision` is the answer, if the tallies alone give it."""
    lanes = _Lanes(ensemble.highs, name)
    trees = sorted(ensemble.trees, key=lambda tree: -max(sum(adds.values()) for adds in tree.adds))
    stops = _stops(ensemble, trees, lanes.tallies, decision) if decision else {}
    body.lines += lanes.declaration
    if len(ensemble.tests) <= MOST_FORKS_TOGETHER:
        for at, tree in enumerate(trees):
            body.lines += _jumps(tree, f"{name}_{at}", lanes, lambda test: condition(body, test))
            body.lines += stops.get(at, [])
        return lanes.tallies

    operands = lay_out(body, ensemble.tests, array := f"{name}_operands")
    source = array if array in operands.pattern else "input"
    kind = operands.kind if source == array else f"{body.unit.style.name}_input"

    def holds(test: Test) -> str:
        return operands.holds(operands.numbered[test][0], number(operands.numbered[test][1]))

    lines: list[str] = []
    for at, tree in enumerate(trees):
        lines += _jumps(tree, f"tree{at}", lanes, holds)
        if len(lines) >= _FORKS_PER_PART or at in stops or at == len(trees) - 1:
            parameters = f"const {kind} *restrict {source}, {lanes.kind} *restrict {name}"
            part = body.unit.function("trees", parameters, [f"(void){name};", *lines])
            body.lines += [f"{part}({source}, {name});", *stops.get(at, [])]
            lines = []
    return lanes.tallies


class _Lanes:
    """Narrow tallies share a word, so that one addition serves them all and the word stays in a register."""

    def __init__(self, highs: Sequence[int], name: str) -> None:
        self._name, self._width = name, max(1, max(highs).bit_length())
        self._each = min(len(highs), max(1, 32 // self._width))
        self.kind, words = unsigned_type(2 ** (self._each * self._width) - 1), -(-len(highs) // self._each)
        self.declaration = [f"{self.kind} {name}[{words}];", *(f"{name}[{at}] = 0;" for at in range(words))]
        self.tallies = [
            f"({name}[{word}] >> {lane * self._width} & {2**self._width - 1}u)"
            if self._each > 1
            else f"{name}[{word}]"
            for word, lane in (divmod(tally, self._each) for tally in range(len(highs)))
        ]

    def adding(self, adds: dict[int, int]) -> str:
        words: Counter[int] = Counter()
        for tally, amount in adds.items():
            words[tally // self._each] += amount << tally % self._each * self._width
        return "".join(
            f"{self._name}[{at}] += {magnitude(amount, self.kind)}; " for at, amount in words.items()
        )


def _jumps(tree: Tree, label: str, lanes: _Lanes, holds: Callable[[Test], str]) -> list[str]:
    """Flat, since compilers limit how deeply blocks may nest."""

    def take(to: int) -> str:
        return f"goto {label}_{to};" if to >= 0 else f"{{ {lanes.adding(tree.adds[~to])}goto {label}_end; }}"

    lines = [
        f"{f'{label}_{at}: ' * bool(at)}if ({holds(test)}) {take(if_true)} else {take(if_false)}"
        for at, (test, if_false, if_true) in enumerate(tree.shape.forks)
    ]
    return [*lines, f"{label}_end:;"]


def _stops(
    ensemble: Ensemble, trees: Sequence[Tree], tallies: Sequence[str], decision: Node
) -> dict[int, list[str]]:
    """The position of a tree -> the returns that may follow it. Tallies only grow."""
    so_far = list(accumulate(max(sum(adds.values()) for adds in tree.adds) for tree in trees))
    stops: dict[int, list[str]] = {}
    if decision.op is Op.AT_LEAST:
        needed, most_stops = decision.values[0] - ensemble.offsets[0], _MOST_STOPS
        for at, reached in enumerate(so_far[:-1]):
            stops[at] = [f"if ({tallies[0]} >= {needed}u) return 1;"] * (0 < needed <= reached)
            hopeless = needed - (so_far[-1] - reached)
            stops[at] += [f"if ({tallies[0]} < {hopeless}u) return 0;"] * (0 < hopeless <= reached)
    else:  # a class wins once it has more than half of all that the classes can come to
        starts, most_stops = (
            [offset - min(ensemble.offsets) for offset in ensemble.offsets],
            _MOST_STOPS_OF_VOTES,
        )
        half, highs = (sum(starts) + so_far[-1]) // 2, ensemble.highs
        for at, reached in enumerate(so_far[:-1]):
            stops[at] = [
                f"if ({tallies[tally]} > {half - starts[tally]}u) return {decision.args.index(node)};"
                for tally, node in enumerate(ensemble.nodes)
                if 0 <= half - starts[tally] < min(reached, highs[tally])
            ]
    possible = [at for at, lines in stops.items() if lines]
    return {at: stops[at] for at in possible[:: len(possible) // most_stops + 1]}
