"""Prove a word-level module equal to a circuit, signal by signal.

A signal whose name ends in `_17` claims to hold the value of the graph's node 17. Names are only hints: each
claim is proved from those of earlier nodes, and the outputs last. A node's range is part of the graph's
meaning, as it is for the gates, and so is taken as given.

- A sum is proved by backward rewriting. The signal less the node's terms is a linear form in bits. From the
  last adder to the first, each one's total is replaced by its operands, which is sound if it cannot overflow
  or if the overflow vanishes modulo the signal's width. The form must end as zero.
- Any other signal is compared with its node's gates by structural hashing, and else by a SAT solver, for
  which the adders' totals are free inputs.

Last, the graph is proved equal to the circuit's gates. Nothing here knows how the adders were chosen.
"""

import heapq
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gatelearn.backends.hdl.syntax import input_ports, output_ports
from gatelearn.backends.hdl.verilog import write_verilog
from gatelearn.eda.elaboration import read_module
from gatelearn.eda.word_cells import Adder, CellNetlist
from gatelearn.ir import arithmetic
from gatelearn.ir.aig import FALSE, TRUE, Aig, AigBuilder
from gatelearn.ir.arithmetic import Word
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit, circuit_from_graph
from gatelearn.ir.graph import Op
from gatelearn.ir.input_stage import clamp_aig, with_clamps
from gatelearn.ir.layers import expanded
from gatelearn.ir.lowering import is_copy, lower_cone, signal_bits
from gatelearn.verification.equivalence import check_equivalence, differences, parts_equivalent
from gatelearn.verification.verdict import Finding

_MAX_POINTS_SIMULATED = 2**24  # of a box whose gates may come from a BDD, and not from the graph


def unproved_signal(circuit: Circuit, module: Mapping[str, Any]) -> str | None:
    """Prove a module of Yosys's JSON that has the circuit's ports. Name what was not proved, or give None."""
    return _Proof(circuit, module).unproved() or (None if _graph_holds(circuit) else "the circuit's graph")


def netlist_holds(circuit: Circuit) -> bool:
    """Prove the gates of `circuit.netlist` equal to the circuit, by way of its Verilog."""
    module = read_module(write_verilog(circuit).encode(), "model")
    found = CellNetlist(module, (port.name for port in input_ports(circuit.box)))
    same = check_equivalence(
        circuit.hardware, found.aig(port.name for port in output_ports(circuit)), local=True
    )
    return same.finding is Finding.EQUIVALENT and unproved_signal(circuit, module) is None


@lru_cache(maxsize=1)  # a bundle's Verilog, VHDL and stream all rest on this
def _graph_holds(circuit: Circuit) -> bool:
    """Prove that the circuit's graph gives what its gates do, which is what its model was checked with."""
    lowered = circuit_from_graph(
        circuit.box, circuit.labels, circuit.graph, circuit.provenance, circuit.scores
    )
    if parts_equivalent(lowered.parts, circuit.parts):
        return True
    if circuit.box.size <= _MAX_POINTS_SIMULATED:
        return next(differences(circuit, lowered), None) is None
    first, second = (with_clamps(each.aig, circuit.box) for each in (lowered, circuit))
    return check_equivalence(first, second, local=True).finding is Finding.EQUIVALENT


class _LinearForms:
    """Decides whether a weighted sum of bits is zero, given what the adders compute."""

    def __init__(self, adders: Sequence[Adder]) -> None:
        self._adders = adders
        self._places = {
            bit: (number, place)
            for number, adder in enumerate(adders)
            for place, bit in enumerate(adder.total)
        }
        self._bounds: list[int] = []  # of each adder's operands together
        for adder in adders:
            self._bounds.append(self._bound(adder.first) + self._bound(adder.second) + adder.carry)

    def _bound(self, word: Word) -> int:
        """Bound an unsigned word. Neighbouring bits of one adder's total are bounded together."""
        total = low = 0
        while low < len(word):
            length, most = 1, int(word[low] != FALSE)
            if word[low] in self._places:
                number, place = self._places[word[low]]
                while low + length < len(word) and self._places.get(word[low + length]) == (
                    number,
                    place + length,
                ):
                    length += 1
                most = min(2**length - 1, self._bounds[number] >> place)
            total, low = total + (most << low), low + length
        return total

    def is_zero(self, terms: Sequence[tuple[int, int]], modulus: int) -> bool:
        """Return whether the sum of `weight * literal` is surely a multiple of `modulus`."""
        form: Counter[int] = Counter()  # by literals that are not inverted, and the constant under TRUE
        pending: list[int] = []  # the adders' numbers, negated
        seen: set[int] = set()

        def add(weight: int, literal: int) -> None:
            if literal & 1:
                form[TRUE] += weight
                weight, literal = -weight, literal ^ 1
            if literal != FALSE:
                form[literal] += weight
            if literal in self._places and (number := self._places[literal][0]) not in seen:
                seen.add(number)
                heapq.heappush(pending, -number)

        for term in terms:
            add(*term)
        while pending:
            first, second, carry, total = self._adders[number := -heapq.heappop(pending)]
            weights = [form.pop(bit, 0) for bit in total]
            if any((weight - (weights[0] << place)) % modulus for place, weight in enumerate(weights)):
                return False
            if weights[0] % modulus:
                if self._bounds[number] >> len(total) and (weights[0] << len(total)) % modulus:
                    return False
                add(weights[0], carry)
                for word in (first, second):
                    for place, bit in enumerate(word):
                        add(weights[0] << place, bit)
        return not any(weight % modulus for weight in form.values())


class _Proof:
    """Holds a module's gates, to which it adds those of the graph's nodes and of the comparisons."""

    def __init__(self, circuit: Circuit, module: Mapping[str, Any]) -> None:
        self._circuit, self._inputs = circuit, [port.name for port in input_ports(circuit.box)]
        self._found = CellNetlist(module, self._inputs, cuts_adders=True)
        self._gates, self._forms = self._found.gates, _LinearForms(self._found.adders)
        score_nodes = circuit.scores.nodes if circuit.scores else ()
        self._graph, self._scores = expanded(circuit.graph, circuit.box, score_nodes)
        self._names: dict[int, str] = {}
        for name in self._found.names:
            index = int(found[1]) if (found := re.search(r"_(\d{1,9})$", name)) else len(self._graph)
            node = self._graph[index] if index < len(self._graph) else None
            if node and node.op is not Op.VECTOR and len(self._found.word(name)) == signal_bits(node):
                self._names[index] = name
        self._words = {index: self._found.word(name) for index, name in self._names.items()}

    def unproved(self) -> str | None:
        """Return the name of the first signal whose claim does not follow from those before it, or None."""
        graph, faults, cuts = self._graph, dict[str, int](), set[int]()
        for index, name in sorted(self._names.items()):
            is_sum = graph[index].op is Op.SUM
            if not (is_sum and self._is_its_sum(index)):
                differs = self._gates.not_equal(self._words[index], self._expected(index))
                ranges = map(self._in_range, graph[index].args if differs != FALSE else ())
                faults[name] = self._gates.and_(differs, self._gates.all_of(ranges))
                cuts.update(self._words[index] if is_sum and differs == FALSE else ())
        outputs = graph[-1].args if graph[-1].op is Op.VECTOR else (len(graph) - 1,)
        for port, index in zip(output_ports(self._circuit), (*outputs, *self._scores), strict=True):
            word, signed = self._value(index)
            expected = (word + [word[-1] if signed else FALSE] * port.bits)[: port.bits]
            faults[port.name] = self._gates.not_equal(self._found.word(port.name), expected)
        faults = {name: fault for name, fault in faults.items() if fault != FALSE}
        # The solver is quicker without the gates of the sums, and nearly always needs none of them.
        return self._first_fault(faults, cuts) and self._first_fault(faults, set())

    def _first_fault(self, faults: Mapping[str, int], cuts: set[int]) -> str | None:
        """Name a fault that can be true when the signals of the literals `cuts` are free, or give None."""
        cut = sorted({literal & ~1 for literal in cuts if literal >> 1 > len(self._gates.inputs)})
        whole = self._gates.finish([*faults.values(), *cut])
        gates = AigBuilder(whole.n_inputs + len(cut))
        free = dict(
            zip((whole.outputs[len(faults) :] >> 1).tolist(), gates.inputs[whole.n_inputs :], strict=True)
        )
        miter = gates.finish(gates.embed(whole, gates.inputs[: whole.n_inputs], free)[: len(faults)])
        never = Aig(miter.n_inputs, np.zeros((0, 2), np.int32), np.zeros(len(faults), np.int32))
        result = check_equivalence(never, miter, local=True)
        if result.inputs is None:
            return None if result.finding is Finding.EQUIVALENT else "the logic between the adders"
        return list(faults)[AigBuilder(0).embed(miter, result.inputs.tolist()).index(TRUE)]

    def _value(self, index: int) -> tuple[Word, bool]:
        """Return a word that holds a node's value, and whether it is signed."""
        node = self._graph[index]
        if index not in self._names and is_copy(node):
            return self._value(node.args[0])
        if index not in self._words:
            self._words[index] = self._expected(index)
        return self._words[index], node.low < 0

    def _expected(self, index: int) -> Word:
        """Build the gates of a node, on the signals of the nearest named nodes before it."""
        node = self._graph[index]
        if node.op is Op.INPUT:
            clamp = clamp_aig(Box([self._circuit.box.features[node.values[0]]]))
            code = self._gates.embed(clamp, self._found.word(self._inputs[node.values[0]]))
            return arithmetic.weighted_sum(self._gates, [(1, code)], node.low, signal_bits(node))
        leaves, aig = lower_cone(self._graph, index, self._names, self._circuit.rtl_form.counters)
        return self._gates.embed(aig, [bit for leaf in leaves for bit in self._value(leaf)[0]])

    def _in_range(self, index: int) -> int:
        node, (word, signed) = self._graph[index], self._value(index)
        unsigned, base = [*word[:-1], word[-1] ^ signed], -signed << len(word) - 1
        low, above = (
            arithmetic.at_least(self._gates, unsigned, end - base) for end in (node.low, node.high + 1)
        )
        return self._gates.and_(low, above ^ 1)

    def _is_its_sum(self, index: int) -> bool:
        node, word = self._graph[index], self._words[index]
        terms = [(node.values[0], TRUE), *((-1 << place, bit) for place, bit in enumerate(word))]
        for weight, arg in zip(node.values[1:], node.args, strict=True):
            bits, signed = self._value(arg)
            terms += ((weight << place, bit) for place, bit in enumerate(bits[:-1]))
            terms.append(((-weight if signed else weight) << len(bits) - 1, bits[-1]))
        return self._forms.is_zero(terms, 2 ** len(word))
