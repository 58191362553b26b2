"""Ask Z3 whether a symbolic value can be other than 0, in linear integer arithmetic.

Most of a question is about parts that were already shown to be equal. So the atoms further down are first
left as free variables in their ranges (cut points), and are opened only while Z3 finds the question
satisfiable. An answer with nothing left closed is a real input.
"""

from collections.abc import Iterable, Iterator, Sequence

from gatelearn.verification.c_proof.terms import (
    Atom,
    GaveUp,
    Kind,
    Linear,
    Term,
    Terms,
    Value,
    Vertices,
    bounds,
)

_MAX_RESOURCES = 5_000_000  # for each question, in Z3's own count, which unlike seconds repeats exactly
_RESOURCES_PER_WORK = 3
_WORK_PER_QUESTION = 2000
_DEPTHS = (0, 1, 2, 4, 8)


class Solver:
    """`facts` are values whose known ranges may matter, such as the trees of a sum."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self.facts: list[Value] = []

    def difference(
        self, first: Value, second: Value, conditions: Sequence[Value] = ()
    ) -> dict[str, int] | None:
        """Return values of the variables at which the conditions are 1 and the two differ, or None."""
        if first == second:
            return None
        shared = _cone([first]) & _cone([second])
        return self._satisfy([first, second], "(distinct {} {})", conditions, _cone([first, second]) - shared)

    def outside(
        self, value: Value, low: int, high: int, conditions: Sequence[Value]
    ) -> dict[str, int] | None:
        """Return values of the variables at which the conditions are 1 and the value is out of range."""
        claim = f"(not (<= {_number(low)} {{}} {_number(high)}))"
        return self._satisfy([value], claim, conditions, set(_atoms([value])))

    def _satisfy(
        self, values: list[Value], claim: str, conditions: Sequence[Value], opened: set[Atom]
    ) -> dict[str, int] | None:
        import z3  # few proofs need it

        roots = [*values, *conditions]
        whole, asked = _cone(roots), -1
        opened = opened | set(_atoms(conditions))
        for depth in (*_DEPTHS, None):
            now = whole if depth is None else _widened(opened, depth)
            if len(now) == asked:
                continue
            asked, question = len(now), _Question(now)
            question.lines.append(f"(assert {claim.format(*map(question.value, values))})")
            question.lines += [f"(assert (= {question.value(bit)} 1))" for bit in conditions]
            text = question.finish(self.facts)
            self._terms.spend(_WORK_PER_QUESTION + len(text) // 4)
            solver = z3.SimpleSolver(ctx=z3.Context())
            solver.set("rlimit", _MAX_RESOURCES)
            solver.from_string(text)
            outcome = solver.check()
            if outcome == z3.unsat:
                return None
            if outcome == z3.sat and all(atom in now or not atom.args for atom in whole):
                model = solver.model()
                found = {name.name(): model[name].as_long() for name in model.decls() if name.arity() == 0}
                return {atom.data: found.get(f"a{atom.number}", atom.low) for atom in whole if not atom.args}
            self._terms.spend(solver.statistics().get_key_value("rlimit count") // _RESOURCES_PER_WORK)
        raise GaveUp("the solver did not decide one part")


def _atoms(values: Iterable[Value]) -> Iterator[Atom]:
    return (atom for value in values if isinstance(value, Term) for atom in value.linear.weights)


def _cone(values: Iterable[Value]) -> set[Atom]:
    return _widened(set(_atoms(values)), -1)


def _widened(atoms: set[Atom], depth: int) -> set[Atom]:
    """Add the atoms that these read, so many levels down, or with a negative depth all."""
    found, level = set(atoms), atoms
    while depth and (level := set(_atoms(arg for atom in level for arg in atom.args)) - found):
        found, depth = found | level, depth - 1
    return found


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


class _Question:
    """SMT-LIB text in which the `opened` atoms are defined, and the others are free."""

    def __init__(self, opened: set[Atom]) -> None:
        self.lines: list[str] = []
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
            if isinstance(fact, Term) and fact.linear.weights.keys() <= self._atoms.keys():
                self.value(fact)
        self._define_pending()
        names = [*(f"a{atom.number}" for atom in self._atoms), *(f"s{each.number}" for each in self._linears)]
        return "\n".join([*(f"(declare-const {name} Int)" for name in names), *self.lines])

    def _define_pending(self) -> None:
        while self._pending:
            linear = self._pending.pop()
            name, ends = f"s{linear.number}", bounds(Term(linear, 0))
            parts = " ".join(
                f"(* {_number(weight)} a{atom.number})" for atom, weight in linear.weights.items()
            )
            self.lines.append(f"(assert (= {name} (+ 0 {parts})))")
            if ends != linear.domain:
                self._bound(name, *ends)
            for atom in linear.weights:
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
