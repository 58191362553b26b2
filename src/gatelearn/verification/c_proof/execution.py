"""Run a C function symbolically, on all inputs at once.

A branch on a symbolic condition runs both sides, and their states are merged afterwards. The exception is a
walk through a table, such as that of a decision tree: while the variables that steer a `while` loop differ,
the sides stay apart, so that positions stay known, and they merge when those variables go out of scope.
Loops are unrolled until their condition is known to fail. A scan of a word's set bits is a branch for each.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pycparser import c_ast

from gatelearn.verification.c_proof.arithmetic import Arithmetic
from gatelearn.verification.c_proof.expressions import Expression, ExpressionCompiler, place_of, unknown
from gatelearn.verification.c_proof.loops import bit_scans, key_variables, steering_variables, walk
from gatelearn.verification.c_proof.memory import CObject, State
from gatelearn.verification.c_proof.reading import (
    CHAR,
    IN_FLASH,
    VOID,
    ArrayOf,
    CType,
    Platform,
    PointerTo,
    Scalar,
    Struct,
    string_bytes,
)
from gatelearn.verification.c_proof.terms import GaveUp, Value

_WORK_PER_STATEMENT = 3


@dataclass(frozen=True, eq=False)
class _Reached:
    state: State
    has_returned: bool = False
    value: Any = None


@dataclass(frozen=True, eq=False)
class _Fork:
    bit: Value
    if_one: "_Outcome"
    if_zero: "_Outcome"


_Outcome = _Reached | _Fork
_Statement = Callable[[State], _Outcome | None]  # None means that it went on, and changed the state in place


@dataclass(frozen=True)
class _Function:
    parameters: list[CObject]
    declared: list[CType]  # the parameters' types, with arrays not yet turned into pointers
    result: CType
    body: _Statement
    variables: list[CObject]


class Program:
    """A translation unit on one platform. `stand_ins` replace calls to the functions that they name."""

    def __init__(self, declarations: Sequence[Any], platform: Platform, arithmetic: Arithmetic) -> None:
        self._arithmetic, self._terms = arithmetic, arithmetic.terms
        self._expressions = ExpressionCompiler(arithmetic, platform, self._call_expression)
        self.types, self.memory = self._expressions.types, self._expressions.memory
        self.stand_ins: dict[str, Callable[[State, list[Any]], Any]] = {}
        self._definitions: dict[str, Any] = {}
        self._functions: dict[str, _Function | None] = {}
        self._steering: set[CObject] = set()
        self._steering_names: set[str] = set()
        self._bit_scans: set[Any] = set()
        self._declared: list[CObject] = []
        self._result: CType = VOID
        for before, node in zip([None, *declarations], declarations, strict=False):
            self._add_global(node, before)

    def defines(self, name: str) -> bool:
        return name in self._definitions

    def parameter_types(self, name: str) -> list[CType]:
        return [each.ctype for each in self._function(name).parameters]

    def declared_types(self, name: str) -> list[CType]:
        return self._function(name).declared

    def call(self, name: str, state: State, arguments: Sequence[Any]) -> Any:
        """Run a function, and return its value. The state gets what it wrote through pointers."""
        function = self._function(name)
        state.update(zip(function.parameters, arguments, strict=True))
        outcome = function.body(state)
        end = _Reached(state) if outcome is None else self._joined(outcome)
        _replace(state, end.state)
        for variable in function.variables:
            state.pop(variable, None)
        if function.result != VOID and not self.memory.is_set(end.value):
            raise GaveUp(f"{name} may end without a value")
        return end.value

    def _add_global(self, node: Any, before: Any) -> None:
        names = self._expressions.names
        match node:
            case c_ast.FuncDef():
                self._definitions[node.decl.name] = node
            case c_ast.Typedef():
                self.types.named[node.name] = self.types.of(node)
            case c_ast.Decl(type=c_ast.Enum()):
                value = -1
                for each in node.type.values.enumerators:
                    names[each.name] = value = (
                        self._expressions.constant(each.value) if each.value else value + 1
                    )
            case c_ast.Decl(init=c_ast.InitList() | c_ast.Constant(type="int" | "string")) if (
                "const" in node.quals
            ):
                in_flash = node.name == IN_FLASH
                self._add_table(before if in_flash else node, node.init, in_flash)

    def _add_table(self, node: Any, initialiser: Any, in_flash: bool) -> None:
        """Add a constant of integers, a string, or strings. Code that uses any other global is not proved."""
        element = ctype = self.types.of(node)
        names, is_string = self._expressions.names, getattr(initialiser, "type", None) == "string"
        match ctype, initialiser:
            case _ if is_string and ctype == ArrayOf(CHAR, 0):
                text = *string_bytes(initialiser.value), 0
                names[node.name] = CObject(node.name, ArrayOf(CHAR, len(text)), text, in_flash)
            case ArrayOf(PointerTo(target), length), c_ast.InitList(exprs=listed) if target == CHAR:
                strings = [names.get(each.name) if isinstance(each, c_ast.ID) else None for each in listed]
                pointers = tuple(each.address for each in strings if isinstance(each, CObject))
                if len(pointers) == len(listed) == length and "const" in getattr(node.type.type, "quals", ()):
                    names[node.name] = CObject(node.name, ctype, pointers, in_flash)
        while isinstance(element, ArrayOf):
            element = element.element
        if isinstance(element, Scalar) and (element == CHAR or not element.floating) and not is_string:
            entries = tuple(self._entries(initialiser, ctype, element))
            names[node.name] = CObject(node.name, ctype, entries, in_flash)

    def _entries(self, node: Any, ctype: CType, element: Scalar) -> Iterable[int]:
        if isinstance(ctype, ArrayOf) != isinstance(node, c_ast.InitList):
            raise unknown(node)
        if not isinstance(ctype, ArrayOf):
            return [self._expressions.converted(self._expressions.scalar(node), element, node).evaluate({})]
        self._terms.spend(len(node.exprs))
        entries = [entry for part in node.exprs for entry in self._entries(part, ctype.element, element)]
        if not (count := ctype.size // element.size):
            raise unknown(node)
        return (entries + [0] * count)[:count]  # compilers warn of any more, and drop them

    def _function(self, name: str) -> _Function:
        if name not in self._functions and name in self._definitions:
            self._functions[name] = None
            self._functions[name] = self._compiled(self._definitions[name])
        if (function := self._functions.get(name)) is None:
            raise GaveUp(f"{name} is not defined in the file, or calls itself")
        return function

    def _compiled(self, definition: Any) -> _Function:
        expressions, declarator = self._expressions, definition.decl.type
        outer = expressions.names, expressions.keys, self._steering_names, self._declared, self._result
        expressions.names = type(expressions.names)({}, expressions.names.maps[-1])
        nodes = walk(definition.body)
        self._bit_scans |= bit_scans(nodes)
        expressions.keys, self._steering_names = key_variables(nodes), steering_variables(nodes)
        self._declared, self._result = [], self.types.of(declarator.type)
        listed = declarator.args.params if declarator.args else ()
        types = {each.name: self.types.of(each) for each in listed if getattr(each, "name", None)}
        parameters = [
            self._declare(name, PointerTo(ctype.element) if isinstance(ctype, ArrayOf) else ctype)
            for name, ctype in types.items()
        ]
        body = self._statement(definition.body)
        function = _Function(parameters, list(types.values()), self._result, body, self._declared)
        expressions.names, expressions.keys, self._steering_names, self._declared, self._result = outer
        return function

    def _call_expression(self, name: str, node: Any) -> Expression:
        function, given = self._function(name), node.args.exprs if node.args else []
        if len(given) != len(function.parameters):
            raise unknown(node)
        arguments = [
            self._expressions.converted(self._expressions.value(each), parameter.ctype, node).evaluate
            for each, parameter in zip(given, function.parameters, strict=True)
        ]

        def evaluate(state: State) -> Any:
            values = [argument(state) for argument in arguments]
            return (
                self.stand_ins[name](state, values)
                if name in self.stand_ins
                else self.call(name, state, values)
            )

        return Expression(function.result, evaluate)

    def _declare(self, name: str, ctype: CType) -> CObject:
        self._expressions.names[name] = variable = CObject(name, ctype)
        self._declared.append(variable)
        if name in self._steering_names and isinstance(ctype, Scalar):
            self._steering.add(variable)
        return variable

    def _statement(self, node: Any) -> _Statement:
        match node:
            case None | c_ast.EmptyStatement():
                return lambda _: None
            case c_ast.Compound():
                return self._block(lambda: list(map(self._statement, node.block_items or ())))
            case c_ast.DeclList():
                return self._sequence(list(map(self._statement, node.decls)))
            case c_ast.Decl() if not node.storage:
                return self._declaration(node)
            case c_ast.Assignment():
                return self._assignment(node.lvalue, node.op[:-1], node.rvalue, node)
            case c_ast.UnaryOp(op="++" | "--" | "p++" | "p--"):
                return self._assignment(node.expr, node.op[-1], c_ast.Constant("int", "1"), node)
            case c_ast.If():
                return self._branch(
                    self._expressions.condition(node.cond), *map(self._statement, (node.iftrue, node.iffalse))
                )
            case c_ast.While() if node in self._bit_scans:
                return self._for_each_bit(node.cond.left, self._statement(node.stmt))
            case c_ast.While():
                return self._loop(node.cond, self._statement(node.stmt))
            case c_ast.DoWhile():
                return self._sequence([body := self._statement(node.stmt), self._loop(node.cond, body)])
            case c_ast.For():
                return self._block(
                    lambda: [
                        self._statement(node.init),
                        self._loop(
                            node.cond, self._sequence(list(map(self._statement, (node.stmt, node.next))))
                        ),
                    ]
                )
            case c_ast.Return():
                if node.expr is None:
                    return lambda state: _Reached(state, True)
                value = self._expressions.converted(
                    self._expressions.value(node.expr), self._result, node
                ).evaluate
                return lambda state: _Reached(state, True, value(state))
            case c_ast.FuncCall() | c_ast.Cast():
                match node:
                    case c_ast.FuncCall(name=c_ast.ID(name=name)):
                        effect = self._call_expression(name, node).evaluate
                    case _:
                        effect = self._expressions.value(node).evaluate

                def discarded(state: State) -> None:
                    effect(state)

                return discarded
        raise unknown(node)

    def _declaration(self, node: Any) -> _Statement:
        variable = self._declare(node.name, ctype := self.types.of(node))
        empty = None if variable.is_scalar else (None,) * len(variable.layout[0])

        def declare(state: State) -> None:
            state[variable] = empty

        name = c_ast.ID(node.name, node.coord)
        if node.init is None:
            return declare
        if variable.is_scalar:
            return self._assignment(name, "", node.init, node)
        is_list = isinstance(node.init, c_ast.InitList)
        if not (isinstance(ctype, ArrayOf) and is_list and len(node.init.exprs) <= ctype.length):
            raise unknown(node)
        values = [*node.init.exprs, *[c_ast.Constant("int", "0")] * (ctype.length - len(node.init.exprs))]
        elements = (
            c_ast.ArrayRef(name, c_ast.Constant("int", str(at)), node.coord) for at in range(len(values))
        )
        return self._sequence(
            [
                declare,
                *(self._assignment(to, "", each, node) for to, each in zip(elements, values, strict=True)),
            ]
        )

    def _assignment(self, target: Any, sign: str, source: Any, node: Any) -> _Statement:
        expressions, where = self._expressions, place_of(node)
        ctype, address, variable = place = expressions.place(target)
        if isinstance(ctype, ArrayOf | Struct):
            raise unknown(node)
        given = expressions.value(source)
        if variable in self._steering and not sign and isinstance(source, c_ast.TernaryOp):
            # Each side is converted to the type of both, as in the expression.
            sides = (
                expressions.converted(expressions.scalar(side), given.ctype, node)
                for side in (source.iftrue, source.iffalse)
            )
            one, zero = (
                _setter(variable, expressions.converted(side, ctype, node).evaluate) for side in sides
            )
            return self._branch(expressions.condition(source.cond), one, zero)
        if sign:
            given = expressions.binary(sign, expressions.loaded(place, where), given, node)
        value, store = expressions.converted(given, ctype, node).evaluate, self.memory.store
        if variable:
            return _setter(variable, value)
        return lambda state: store(state, address(state), ctype, value(state), where)

    def _block(self, statements: Callable[[], list[_Statement]]) -> _Statement:
        """Compile statements in a scope of their own, whose variables are dropped at its end."""
        expressions = self._expressions
        expressions.names = expressions.names.new_child()
        inner, own = statements(), list(expressions.names.maps[0].values())
        expressions.names = expressions.names.parents

        def leave(state: State) -> None:
            for variable in own:
                state.pop(variable, None)  # type: ignore[arg-type]

        return self._sequence([*inner, *[leave] * bool(own)])

    def _sequence(self, statements: list[_Statement]) -> _Statement:
        spend, work = self._terms.spend, _WORK_PER_STATEMENT * len(statements)

        def run(state: State) -> _Outcome | None:
            spend(work)
            outcome = None
            for statement in statements:
                outcome = (
                    statement(state) if outcome is None else _settled(self._then(outcome, statement), state)
                )
            return outcome

        return run

    def _branch(self, holds: Callable[[State], Value], if_one: _Statement, if_zero: _Statement) -> _Statement:
        def run(state: State) -> _Outcome | None:
            if isinstance(bit := holds(state), int):
                return (if_one if bit else if_zero)(state)
            return _settled(
                self._fork(bit, lambda: _on_copy(if_one, state), lambda: _on_copy(if_zero, state)), state
            )

        return run

    def _for_each_bit(self, node: Any, body: _Statement) -> _Statement:
        """Run the body of a loop that `bit_scans` has recognised."""
        ctype, variable = (place := self._expressions.place(node)).ctype, place.variable
        if not (
            variable and isinstance(ctype, Scalar) and not ctype.signed and ctype.bits >= self.types.int.bits
        ):
            raise unknown(node)
        word = self._expressions.scalar(node).evaluate

        def if_set(place: int, bit: Value) -> _Statement:
            alone = self._sequence([_setter(variable, lambda _: 1 << place), body])
            return self._branch(lambda _: bit, alone, lambda _: None)

        def run(state: State) -> _Outcome | None:
            bits = self._arithmetic.bits(word(state), ctype.bits)
            state[variable] = 0
            return self._sequence([if_set(place, bit) for place, bit in enumerate(bits)])(state)

        return run

    def _loop(self, condition: Any, body: _Statement) -> _Statement:
        if condition is None:
            raise GaveUp("a loop has no condition")
        holds, arithmetic = self._expressions.condition(condition), self._arithmetic

        def start(state: State) -> _Outcome | None:
            known: dict[Any, tuple[_Outcome, State]] = {}

            def again(state: State) -> _Outcome:
                """Go on from a state. Paths of a decision diagram meet in equal states, which run once."""
                key = tuple(
                    (variable, value if variable.is_scalar else id(value))
                    for variable, value in state.items()
                )
                if key in known:
                    return known[key][0]
                reads, outcome = arithmetic.path_reads, _on_copy(iterate, state)
                if reads == arithmetic.path_reads:
                    known[key] = outcome, dict(state)  # which keeps the identities in the key taken
                return outcome

            def iterate(state: State) -> _Outcome | None:
                while isinstance(bit := holds(state), int):
                    if not bit:
                        return None
                    self._terms.spend(1)  # even an empty body, as the loop may never end
                    if (outcome := body(state)) is not None:
                        return self._then(outcome, again)
                return self._fork(
                    bit, lambda: self._then(_on_copy(body, state), again), lambda: _Reached(dict(state))
                )

            return _settled(iterate(state), state)

        return start

    def _fork(self, bit: Value, one: Callable[[], _Outcome], zero: Callable[[], _Outcome]) -> _Outcome:
        """Run both sides of a branch, and merge them if they can be."""
        self._terms.spend(2 * _WORK_PER_STATEMENT)
        with self._arithmetic.assuming(bit):
            a = one()
        with self._arithmetic.assuming(self._terms.invert(bit)):
            b = zero()
        if not (isinstance(a, _Reached) and isinstance(b, _Reached) and a.has_returned == b.has_returned):
            return _Fork(bit, a, b)
        steered = ((a.state[each], b.state.get(each)) for each in self._steering.intersection(a.state))
        if not a.has_returned and any(
            isinstance(x, int) and isinstance(y, int) and x != y for x, y in steered
        ):
            return _Fork(bit, a, b)
        return self._merged(bit, a, b)

    def _merged(self, bit: Value, a: _Reached, b: _Reached) -> _Reached:
        return _Reached(
            self.memory.merged(bit, a.state, b.state),
            a.has_returned,
            self.memory.chosen(bit, a.value, b.value),
        )

    def _then(self, outcome: _Outcome, statement: _Statement) -> _Outcome:
        """Run a statement after each path that has not returned."""
        known: dict[_Outcome, _Outcome] = {}

        def after(part: _Outcome) -> _Outcome:
            if part in known:
                return known[part]
            reads = self._arithmetic.path_reads
            if isinstance(part, _Fork):
                found = self._fork(part.bit, lambda: after(part.if_one), lambda: after(part.if_zero))
            else:
                found = part if part.has_returned else _on_copy(statement, part.state)
            if reads == self._arithmetic.path_reads:  # else its checks hold on this path only
                known[part] = found
            return found

        return after(outcome)

    def _joined(self, outcome: _Outcome) -> _Reached:
        @cache
        def joined(part: _Outcome) -> _Reached:
            return (
                part
                if isinstance(part, _Reached)
                else self._merged(part.bit, joined(part.if_one), joined(part.if_zero))
            )

        return joined(outcome)


def _setter(variable: CObject, value: Callable[[State], Any]) -> _Statement:
    def assign(state: State) -> None:
        state[variable] = value(state)

    return assign


def _on_copy(statement: _Statement, state: State) -> _Outcome:
    own = dict(state)
    return statement(own) or _Reached(own)


def _settled(outcome: _Outcome | None, state: State) -> _Outcome | None:
    """If all paths have merged and go on, put their state in place and return None."""
    if isinstance(outcome, _Reached) and not outcome.has_returned:
        _replace(state, outcome.state)
        return None
    return outcome


def _replace(state: State, new: State) -> None:
    if new is not state:
        state.clear()
        state.update(new)
