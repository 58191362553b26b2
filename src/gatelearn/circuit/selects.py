"""A diagram of selects in gates."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from gatelearn.circuit.arithmetic import Word, choose_word
from gatelearn.circuit.netlist import FALSE, TRUE, GateBuilder
from gatelearn.circuit.nodes import Graph
from gatelearn.circuit.sharing import shared_ands

_WIDEST_BY_CHOOSING = 2


def select_word(
    gates: GateBuilder,
    graph: Graph,
    selects: list[int],
    leaves: Mapping[int, Word],
    bit_of: Callable[[int], int],
) -> Word:
    """The word of the leaf that the selects lead to. All words are of one width."""
    width = len(next(iter(leaves.values())))
    if selects and width > _WIDEST_BY_CHOOSING:
        return _by_paths(gates, graph, selects, leaves, bit_of, width)
    words = dict(leaves)
    for index in reversed(selects):
        condition, chosen, other = graph[index].args
        words[index] = choose_word(gates, bit_of(condition), words[chosen], words[other])
    return words[max(words)]


def _by_paths(
    gates: GateBuilder,
    graph: Graph,
    selects: list[int],
    leaves: Mapping[int, Word],
    bit_of: Callable[[int], int],
    width: int,
) -> Word:
    """Finds once which leaf is reached, so that each bit of a wide word costs only an OR."""
    ways: defaultdict[int, list[int]] = defaultdict(list, {selects[0]: [TRUE]})

    def reached(index: int) -> int:
        return gates.all_of(way ^ 1 for way in ways[index]) ^ 1

    for index in selects:
        (condition, chosen, other), here = graph[index].args, reached(index)
        ways[chosen].append(gates.both(here, bit_of(condition)))
        ways[other].append(gates.both(here, bit_of(condition) ^ 1))
    arrivals = [(reached(leaf), word) for leaf, word in leaves.items()]

    # A bit that most leaves set is cheaper as the inverse of those that do not.
    flips = [2 * sum(word[place] == TRUE for _, word in arrivals) > len(arrivals) for place in range(width)]
    misses = [
        [gates.both(here, word[place] ^ flip) ^ 1 for here, word in arrivals if word[place] ^ flip != FALSE]
        for place, flip in enumerate(flips)
    ]
    return [none ^ 1 ^ flip for none, flip in zip(shared_ands(gates, misses), flips, strict=True)]
