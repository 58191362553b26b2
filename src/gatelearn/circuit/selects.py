"""A diagram of selects in gates."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from weakref import WeakKeyDictionary

from gatelearn.circuit.arithmetic import Word, choose_word
from gatelearn.circuit.netlist import FALSE, TRUE, GateBuilder
from gatelearn.circuit.nodes import Graph
from gatelearn.circuit.peeling import Fork, peeled
from gatelearn.circuit.sharing import shared_ands

_WIDEST_BY_CHOOSING = 2
_MOST_LEAVES_PEELED = 64
_MOST_WORDS_SHARED = 64  # the search for gates to share takes time as the square of this

# Each score of a tree asks for the same arrivals: root -> leaf -> whether it is reached.
_known_arrivals: WeakKeyDictionary[GateBuilder, dict[int, dict[int, int]]] = WeakKeyDictionary()


def select_word(
    gates: GateBuilder,
    graph: Graph,
    selects: list[int],
    leaves: Mapping[int, Word],
    bit_of: Callable[[int], int],
) -> Word:
    """The word of the leaf that the selects lead to. All words are of one width."""
    if not selects:
        return next(iter(leaves.values()))
    known, width = _known_arrivals.setdefault(gates, {}), len(next(iter(leaves.values())))
    if selects[0] not in known:
        forks = _forks(graph, selects, bit_of)
        is_tree = _is_nearly_a_tree(forks)
        if len(leaves) == 2 or (width <= _WIDEST_BY_CHOOSING and not is_tree):
            return _by_choosing(gates, forks, leaves)
        peels = is_tree and len(leaves) <= _MOST_LEAVES_PEELED
        known[selects[0]] = _arrivals(gates, *(peeled(gates, forks) if peels else (forks, len(forks) - 1)))
    return _encoded(gates, [(known[selects[0]][leaf], word) for leaf, word in leaves.items()], width)


def _forks(graph: Graph, selects: list[int], bit_of: Callable[[int], int]) -> list[Fork]:
    position = {index: at for at, index in enumerate(reversed(selects))}
    return [
        Fork(bit_of(condition), position.get(chosen, ~chosen), position.get(other, ~other))
        for condition, chosen, other in (graph[index].args for index in position)
    ]


def _is_nearly_a_tree(forks: list[Fork]) -> bool:
    """Twigs that happen to be alike are shared in a tree too, but it has few more paths than forks."""
    paths: list[int] = []
    for _, *branches in forks:
        paths.append(sum(paths[at] if at >= 0 else 1 for at in branches))
    return paths[-1] <= 2 * len(forks)


def _by_choosing(gates: GateBuilder, forks: list[Fork], leaves: Mapping[int, Word]) -> Word:
    words = {~leaf: word for leaf, word in leaves.items()}
    if len(words) == 2:  # one bit says which
        (first, first_word), (second, second_word) = words.items()
        words = {first: [TRUE], second: [FALSE]}
    for at, (condition, chosen, other) in enumerate(forks):
        words[at] = choose_word(gates, condition, words[chosen], words[other])
    word = words[len(forks) - 1]
    return choose_word(gates, word[0], first_word, second_word) if len(leaves) == 2 else word


def _arrivals(gates: GateBuilder, forks: list[Fork], root: int) -> dict[int, int]:
    """Finds once which leaf is reached, so that each bit of a wide word costs only an OR."""
    ways: defaultdict[int, list[int]] = defaultdict(list, {root: [TRUE]})
    for at in range(root, -1, -1):
        if at in ways:
            (condition, chosen, other), here = forks[at], _any_of(gates, ways.pop(at))
            ways[chosen].append(gates.both(here, condition))
            ways[other].append(gates.both(here, condition ^ 1))
    arrivals = {~leaf: _any_of(gates, its_ways) for leaf, its_ways in ways.items()}
    commonest = max(ways, key=lambda leaf: len(ways[leaf]))
    if 2 * len(ways[commonest]) > len(ways):  # cheaper as none of the others
        arrivals[~commonest] = (
            _any_of(gates, [bit for leaf, bit in arrivals.items() if leaf != ~commonest]) ^ 1
        )
    return arrivals


def _encoded(gates: GateBuilder, arrivals: list[tuple[int, Word]], width: int) -> Word:
    """The word of the one arrival that holds."""
    alike: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    for here, word in arrivals:
        alike[tuple(word)].append(here)
    arrivals = [(_any_of(gates, heres), list(word)) for word, heres in alike.items()]

    if len(arrivals) > _MOST_WORDS_SHARED and width > 1:
        # Words are alike in a few bits at a time, and then one OR for each serves all those bits.
        pieces = max(2, -(-width // (len(arrivals).bit_length() - 3)))
        size = -(-width // pieces)
        parts = ([(here, word[at : at + size]) for here, word in arrivals] for at in range(0, width, size))
        return [bit for part in parts for bit in _encoded(gates, part, len(part[0][1]))]

    # A bit that most leaves set is cheaper as the inverse of those that do not.
    flips = [2 * sum(word[place] == TRUE for _, word in arrivals) > len(arrivals) for place in range(width)]
    misses = [
        [gates.both(here, word[place] ^ flip) ^ 1 for here, word in arrivals if word[place] ^ flip != FALSE]
        for place, flip in enumerate(flips)
    ]
    return [none ^ 1 ^ flip for none, flip in zip(shared_ands(gates, misses), flips, strict=True)]


def _any_of(gates: GateBuilder, bits: list[int]) -> int:
    return bits[0] if len(bits) == 1 else gates.all_of(bit ^ 1 for bit in bits) ^ 1
