"""Ask Z3 whether a symbolic value can be other than 0, in linear integer arithmetic.

Most of a question is about parts that were already shown to be equal. So the atoms further down are first
left as free variables in their ranges (cut points), and are opened only while Z3 finds the question
satisfiable. An answer with nothing left closed is a real input. Where it makes the question smaller, whole
trees are cut points first, which is enough for an early exit from a forest. `boundary_search` looks for a
counterexample briefly before Z3 is asked, and for longer if Z3 cannot tell.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from heapq import heappop, heappush
from typing import Any

from gatelearn.verification.c_proof.boundary_search import find_difference
from gatelearn.verification.c_proof.simulation import Cone
from gatelearn.verification.c_proof.terms import (
    Atom,
    GaveUp,
    Kind,
    Linear,
    Term,
    TermTable,
    Value,
    Vertices,
    atoms_of,
    bounds,
    cone,
    widened,
)

_MAX_RESOURCES = 5_000_000  # for each question, in Z3's own count, which unlike seconds repeats exactly
_MAX_SECONDS = 20  # for each question, as that count misses most of the work on large numbers
_RESOURCES_PER_WORK = 3
_WORK_PER_QUESTION = 2000
_MAX_OPERATIONS, _OPERATIONS_PER_WORK = 2**28, 1000  # for simulating every case, which then replaces Z3
_SMALL_QUESTION = 10_000  # characters
_DEPTHS = (0, 1, 2, 4, 8)

_Weights = Mapping[Atom, int | Fraction]


class Solver:
    """`facts` are values whose known ranges may matter, such as the trees of a sum.

    `hints` gives points to search from, as a column for each variable.
    """

    def __init__(self, terms: TermTable) -> None:
        self._terms = terms
        self.facts: list[Value] = []
        self.hints: Callable[[], Mapping[str, Any]] = dict

    def difference(self, first: Value, second: Value) -> dict[str, int] | None:
        """Return values of the variables at which the two differ, or None if there are none."""
        if first == second:
            return None
        own = Cone.of([first, second])
        if cases := own.cases(_MAX_OPERATIONS // own.operations):
            self._terms.spend(math.prod(map(len, cases)) * own.operations // _OPERATIONS_PER_WORK)
            differing = (each for each in own.simulations(cases) if (each.of(first) != each.of(second)).any())
            if (simulation := next(differing, None)) is None:
                return None
            if (at := simulation.counterexample(first, second, self.facts)) is not None:
                return at
        # A short search takes less time than Z3 takes to give up.
        if (hints := self.hints()) and (at := find_difference(first, second, hints, self.facts, restarts=1)):
            return at

        def search() -> dict[str, int] | None:
            return find_difference(first, second, hints, self.facts)

        return self._satisfy([first, second], "(distinct {} {})", (), cone([first]) ^ cone([second]), search)

    def outside(
        self, value: Value, low: int, high: int, conditions: Sequence[Value]
    ) -> dict[str, int] | None:
        """Return values of the variables at which the conditions are 1 and the value is out of range."""
        claim = f"(not (<= {_number(low)} {{}} {_number(high)}))"
        return self._satisfy([value], claim, conditions, set(atoms_of([value])))

    def _satisfy(
        self,
        values: list[Value],
        claim: str,
        conditions: Sequence[Value],
        opened: set[Atom],
        search: Callable[[], dict[str, int] | None] | None = None,
    ) -> dict[str, int] | None:
        import z3  # few proofs need it

        whole = cone([*values, *conditions])
        for text, is_exact in self._questions(values, claim, conditions, opened, whole):
            self._terms.spend(_WORK_PER_QUESTION + len(text) // 4)
            solver = z3.SimpleSolver(ctx=z3.Context())
            solver.set("rlimit", _MAX_RESOURCES)
            solver.set("timeout", 1000 * _MAX_SECONDS)
            solver.from_string(text)
            deadline, outcome = time.monotonic() + _MAX_SECONDS, solver.check()
            is_late = time.monotonic() >= deadline
            if outcome == z3.unsat:
                return None
            if outcome == z3.sat and is_exact:
                model = solver.model()
                found = {name.name(): model[name].as_long() for name in model.decls() if name.arity() == 0}
                return {atom.data: found.get(f"a{atom.number}", atom.low) for atom in whole if not atom.args}
            if outcome == z3.unknown and search:
                if (point := search()) is not None:
                    return point
                search = None
            if is_late:
                break
            self._terms.spend(solver.statistics().get_key_value("rlimit count") // _RESOURCES_PER_WORK)
        raise GaveUp("the solver did not decide one part")

    def _questions(
        self,
        values: list[Value],
        claim: str,
        conditions: Sequence[Value],
        opened: set[Atom],
        whole: set[Atom],
    ) -> Iterator[tuple[str, bool]]:
        """Yield ever finer forms of a question, and whether each leaves nothing out."""

        def text(now: set[Atom], cuts: Sequence[Value] = ()) -> str:
            question = _Question(now, cuts)
            question.lines.append(f"(assert {claim.format(*map(question.value, values))})")
            question.lines += [f"(assert (= {question.value(bit)} 1))" for bit in conditions]
            return question.finish(self.facts)

        opened, asked = opened | set(atoms_of(conditions)), -1
        for depth in (*_DEPTHS, None):
            now = whole if depth is None else widened(opened, depth)
            if len(now) == asked:
                continue
            own = text(now)
            if asked < 0 and len(own) > _SMALL_QUESTION and len(coarse := text(whole, self.facts)) < len(own):
                yield coarse, False
            asked = len(now)
            yield own, all(atom in now or not atom.args for atom in whole)


def _number(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"


def _polyline(x: str, vertices: Vertices) -> str:
    if len(vertices) > 2:
        middle = len(vertices) // 2
        halves = _polyline(x, vertices[: middle + 1]), _polyline(x, vertices[middle:])
        return f"(ite (< {x} {_number(vertices[middle][0])}) {halves[0]} {halves[1]})"
    (x0, y0), (x1, y1) = vertices
    slope = (y1 - y0) // (x1 - x0)
    return f"(+ {_number(y0 - slope * x0)} (* {_number(slope)} {x}))" if slope else _number(y0)


class _Basis:
    """An echelon basis of the span of some sums. A vector has whole weights, and its last atom as pivot."""

    def __init__(self, values: Sequence[Value]) -> None:
        self._vectors: dict[Atom, dict[Atom, int]] = {}
        for value in values:
            if isinstance(value, Term) and (rest := self.split(value.linear)[1]):
                scale = math.lcm(*(weight.denominator for weight in rest.values()))
                common = math.gcd(*(int(scale * weight) for weight in rest.values()))
                pivot = max(rest, key=lambda atom: atom.number)
                self._vectors[pivot] = {atom: int(scale * weight) // common for atom, weight in rest.items()}

    def split(self, linear: Linear) -> tuple[_Weights, _Weights]:
        """Return a sum as factors of the vectors, by their pivots, and the weights that are left."""
        factors: dict[Atom, int | Fraction] = {}
        rest: dict[Atom, int | Fraction] = dict(linear.weights)
        pivots = sorted((-atom.number, atom) for atom in rest if atom in self._vectors)
        while pivots:
            if weight := rest[pivot := heappop(pivots)[1]]:
                own = (vector := self._vectors[pivot])[pivot]
                factors[pivot] = factor = Fraction(weight, own) if weight % own else weight // own
                for atom, part in vector.items():
                    if atom not in rest and atom in self._vectors:
                        heappush(pivots, (-atom.number, atom))
                    rest[atom] = rest.get(atom, 0) - factor * part
        return factors, {atom: weight for atom, weight in rest.items() if weight}


class _Question:
    """SMT-LIB text in which the `opened` atoms are defined, and the others are free.

    The `cuts` are free too, within their ranges and the linear relations between them.
    """

    def __init__(self, opened: set[Atom], cuts: Sequence[Value]) -> None:
        self.lines: list[str] = []
        self._basis, self._coordinates = _Basis(cuts), dict[Atom, None]()
        self._opened, self._atoms, self._linears = opened, dict[Atom, None](), dict[Linear, None]()
        self._pending: list[Linear] = []

    def value(self, value: Value) -> str:
        if isinstance(value, int):
            return _number(value)
        if value.linear not in self._linears:
            self._linears[value.linear] = None
            self._pending.append(value.linear)
        return f"(+ s{value.linear.number} {_number(value.offset)})"

    def finish(self, facts: Sequence[Value]) -> str:
        self._define_pending()
        for fact in facts:
            if isinstance(fact, Term):
                factors, atoms = self._basis.split(fact.linear)
                if factors.keys() <= self._coordinates.keys() and atoms.keys() <= self._atoms.keys():
                    self.value(fact)
        self._define_pending()
        names = [*(f"a{atom.number}" for atom in self._atoms), *(f"s{each.number}" for each in self._linears)]
        declarations = [f"(declare-const {name} Int)" for name in names]
        declarations += [f"(declare-const c{pivot.number} Int)" for pivot in self._coordinates]
        return "\n".join([*declarations, *self.lines])

    def _define_pending(self) -> None:
        while self._pending:
            linear = self._pending.pop()
            name, ends = f"s{linear.number}", bounds(Term(linear, 0))
            factors, atoms = self._basis.split(linear)
            if factors or ends != linear.domain:
                self._bound(name, *ends)
            self._coordinates |= dict.fromkeys(factors)
            weights = {f"c{pivot.number}": factor for pivot, factor in factors.items()}
            weights |= {f"a{atom.number}": weight for atom, weight in atoms.items()}
            scale = math.lcm(*(weight.denominator for weight in weights.values()))
            parts = " ".join(f"(* {_number(int(scale * weight))} {own})" for own, weight in weights.items())
            self.lines.append(f"(assert (= (* {scale} {name}) (+ 0 {parts})))")
            for atom in atoms:
                if atom not in self._atoms:
                    self._atoms[atom] = None
                    self._bound(f"a{atom.number}", atom.low, atom.high)
                    if atom.args and atom in self._opened:
                        self.lines.append(f"(assert {self._definition(atom)})")

    def _bound(self, name: str, low: int, high: int) -> None:
        self.lines.append(f"(assert (<= {_number(low)} {name} {_number(high)}))")

    def _definition(self, atom: Atom) -> str:
        name, (x, *others) = f"a{atom.number}", map(self.value, atom.args)
        match atom.kind:
            case Kind.STEP:
                return f"(= {name} (ite (>= {x} {_number(atom.data)}) 1 0))"
            case Kind.POLYLINE:
                return f"(= {name} {_polyline(x, atom.data)})"
            case Kind.QUOTIENT:
                return f"(<= 0 (- {x} (* {atom.data} {name})) {atom.data - 1})"
            case Kind.GATED:
                return f"(= {name} (ite (>= {x} 1) {others[0]} 0))"
            case _:
                return f"(= {name} (* {x} {others[0]}))"
