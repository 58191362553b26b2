"""Turn C expressions into Python closures that evaluate them on a symbolic state.

Types are worked out once, by the platform's rules. An expression has no side effect: assignments, and
calls that write, are statements, which `execution` handles.
"""

from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from pycparser import c_ast

from gatelearn.verification.c_proof.arithmetic import COMPARISONS, EXACT, Arithmetic, CodeFault
from gatelearn.verification.c_proof.memory import CObject, Memory, Pointer, State
from gatelearn.verification.c_proof.reading import (
    BYTE,
    CHAR,
    READ_FLASH,
    VOID,
    ArrayOf,
    CType,
    Platform,
    PointerTo,
    Scalar,
    Struct,
    Types,
)
from gatelearn.verification.c_proof.terms import GaveUp, Value

_ALWAYS_DEFINED = ("+", "-", "*", "&", "|", "^", *COMPARISONS)  # for a result that fits


class Expression(NamedTuple):
    """A typed closure. For an lvalue it gives the pointer, and a plain scalar has its `variable`."""

    ctype: CType
    evaluate: Callable[[State], Any]
    variable: CObject | None = None


def place_of(node: Any) -> str:
    return f"line {node.coord.line}" if node.coord else "a line"


def unknown(node: Any) -> GaveUp:
    return GaveUp(f"{place_of(node)} has C that the proof does not know")


class ExpressionCompiler:
    """`names` holds the variables and enumerators in scope. `call` makes the closure of a function call."""

    def __init__(
        self, arithmetic: Arithmetic, platform: Platform, call: Callable[[str, Any], Expression]
    ) -> None:
        self.arithmetic, self.memory, self._call = arithmetic, Memory(arithmetic), call
        self.types = Types(platform, self.constant)
        self.names = ChainMap[str, CObject | int]()
        self.keys: set[str] = set()  # names of variables from which a packed table's position is worked out

    def constant(self, node: Any) -> int:
        with suppress(CodeFault):  # such as a read of a variable, for the length of an array
            if isinstance(value := self.scalar(node).evaluate({}), int):
                return value
        raise unknown(node)

    def scalar(self, node: Any) -> Expression:
        found = self._as_number(self.value(node), node)
        if not isinstance(found.ctype, Scalar) or found.ctype.floating or found.ctype == VOID:
            raise unknown(node)
        return found

    def _as_number(self, operand: Expression, node: Any) -> Expression:
        """A plain `char` has the same value for every compiler only from 0 to 127."""
        if operand.ctype != CHAR:
            return operand

        def evaluate(state: State) -> Any:
            fault = f"{place_of(node)} depends on whether char is signed"
            self.arithmetic.require(value := operand.evaluate(state), 0, 127, fault)
            return value

        return Expression(BYTE, evaluate)

    def condition(self, node: Any) -> Callable[[State], Value]:
        evaluate, truth = self.scalar(node).evaluate, self.arithmetic.truth
        return lambda state: int(value != 0) if isinstance(value := evaluate(state), int) else truth(value)

    def value(self, node: Any) -> Expression:
        match node:
            case c_ast.Constant():
                number, ctype = self.types.literal(node.value)
                return Expression(ctype, lambda _: number)
            case c_ast.ID() if isinstance(named := self.names.get(node.name), int):
                return Expression(self.types.int, lambda _: named)
            case c_ast.ID() | c_ast.ArrayRef() | c_ast.StructRef() | c_ast.UnaryOp(op="*"):
                return self.loaded(self.place(node), place_of(node))
            case c_ast.UnaryOp():
                return self._unary(node)
            case c_ast.Cast():
                return self.converted(self.value(node.expr), self.types.of(node.to_type), node)
            case c_ast.BinaryOp(op="&&" | "||"):
                return self._logical(node)
            case c_ast.BinaryOp(op="==" | "!=", right=c_ast.Constant(value=r"'\0'")):
                if (left := self.value(node.left)).ctype != CHAR:
                    raise unknown(node)
                return self.binary(node.op, left._replace(ctype=BYTE), Expression(BYTE, lambda _: 0), node)
            case c_ast.BinaryOp():
                return self.binary(node.op, self.scalar(node.left), self.scalar(node.right), node)
            case c_ast.TernaryOp():
                return self._choice(node)
            case c_ast.FuncCall(name=c_ast.ID(name=name)):
                return self._from_flash(node) if name == READ_FLASH else self._pure_call(name, node)
        raise unknown(node)

    def place(self, node: Any) -> Expression:
        """Return an lvalue."""
        where, memory, apply = place_of(node), self.memory, self.arithmetic.apply
        if isinstance(node, c_ast.ID):
            if not isinstance(variable := self.names.get(node.name), CObject):
                raise unknown(node)
            address, is_plain = variable.address, variable.is_scalar and variable.constants is None
            return Expression(variable.ctype, lambda _: address, variable if is_plain else None)
        if isinstance(node, c_ast.StructRef):
            whole = self._target(node.name) if node.type == "->" else self.place(node.name)
            if not isinstance(whole.ctype, Struct) or node.field.name not in whole.ctype.members:
                raise unknown(node)
            (offset, ctype), size = whole.ctype.members[node.field.name], whole.ctype.size

            def member(state: State) -> Pointer:
                own = memory.part(whole.evaluate(state), size, where)
                return Pointer(own.variable, apply("+", own.start, offset), ctype.size, 0)

            return Expression(ctype, member)
        if isinstance(node, c_ast.ArrayRef):
            first, index = self._target(node.name), self.scalar(node.subscript).evaluate
            start, stride = first.evaluate, first.ctype.size

            def element(state: State) -> Pointer:
                variable, begin, extent, offset = start(state)
                return Pointer(variable, begin, extent, apply("+", offset, apply("*", index(state), stride)))

            return Expression(first.ctype, element)
        if isinstance(node, c_ast.UnaryOp) and node.op == "*":
            return self._target(node.expr)
        raise unknown(node)

    def _target(self, node: Any) -> Expression:
        if not isinstance((pointer := self.value(node)).ctype, PointerTo):
            raise unknown(node)
        return Expression(pointer.ctype.target, pointer.evaluate)

    def loaded(self, place: Expression, where: str) -> Expression:
        (ctype, address, variable), memory = place, self.memory
        if isinstance(ctype, ArrayOf):
            return Expression(
                PointerTo(ctype.element), lambda state: memory.part(address(state), ctype.size, where)
            )
        if isinstance(ctype, Struct):
            raise GaveUp(f"{where} copies a whole struct")
        if variable is None:
            return Expression(ctype, lambda state: memory.load(state, address(state), ctype, where))
        is_key, is_set, tabulated = variable.name in self.keys, memory.is_set, self.arithmetic.tabulated

        def read(state: State) -> Any:
            value: Any = state.get(variable)
            if isinstance(value, int):
                return value
            if not is_set(value):
                return memory.unset(value, variable, where)
            return tabulated(value) if is_key else value

        return Expression(ctype, read)

    def converted(self, operand: Expression, ctype: CType, node: Any) -> Expression:
        source, evaluate = operand.ctype, operand.evaluate
        are_pointers = isinstance(ctype, PointerTo) and isinstance(source, PointerTo)
        if ctype in (source, VOID) or are_pointers or (source, ctype) == (CHAR, BYTE):
            return Expression(ctype, evaluate)
        if ctype == CHAR:
            return Expression(CHAR, self.converted(operand, BYTE, node).evaluate)
        if source == CHAR:
            return self.converted(self._as_number(operand, node), ctype, node)
        if (
            not (isinstance(ctype, Scalar) and isinstance(source, Scalar))
            or ctype.floating
            or source.floating
        ):
            raise unknown(node)
        (low, high), where, convert = ctype.ends, place_of(node), self.arithmetic.converted
        if low <= source.ends[0] and source.ends[1] <= high:
            return Expression(ctype, evaluate)
        if isinstance(node, c_ast.Cast) and source.bits == ctype.bits and ctype.signed:
            # This is how flash is read on an AVR. Every compiler for it keeps the bits.
            return Expression(ctype, lambda state: self.arithmetic.reinterpreted(evaluate(state), ctype))

        def narrower(state: State) -> Any:
            value = evaluate(state)
            return value if isinstance(value, int) and low <= value <= high else convert(value, ctype, where)

        return Expression(ctype, narrower)

    def binary(self, sign: str, left: Expression, right: Expression, node: Any) -> Expression:
        left, right = self._as_number(left, node), self._as_number(right, node)
        if not (isinstance(left.ctype, Scalar) and isinstance(right.ctype, Scalar)) or left.ctype.floating:
            raise unknown(node)
        is_shift = sign in ("<<", ">>")
        ctype = self.types.promoted(left.ctype) if is_shift else self.types.common(left.ctype, right.ctype)
        first = self.converted(left, ctype, node).evaluate
        second = right.evaluate if is_shift else self.converted(right, ctype, node).evaluate
        exact, checked, where, (low, high) = EXACT[sign], self.arithmetic.checked, place_of(node), ctype.ends
        is_plain, limit = sign in _ALWAYS_DEFINED, ctype.bits if is_shift else high

        def evaluate(state: State) -> Any:
            a, b = first(state), second(state)
            is_known = isinstance(a, int) and isinstance(b, int) and (is_plain or (a >= 0 and 0 < b < limit))
            return (
                result
                if is_known and low <= (result := exact(a, b)) <= high
                else checked(sign, a, b, ctype, where)
            )

        return Expression(self.types.int if sign in COMPARISONS else ctype, evaluate)

    def _unary(self, node: Any) -> Expression:
        if node.op == "sizeof":
            is_type = isinstance(node.expr, c_ast.Typename)
            size = (self.types.of(node.expr) if is_type else self.place(node.expr).ctype).size
            return Expression(self.types.size, lambda _: size)
        if node.op == "&":
            place = self.place(node.expr)
            return Expression(PointerTo(place.ctype), place.evaluate)
        if node.op == "!":
            holds, invert = self.condition(node.expr), self.arithmetic.terms.invert
            return Expression(self.types.int, lambda state: invert(holds(state)))
        if node.op not in ("-", "+", "~"):
            raise unknown(node)
        operand = self.scalar(node.expr)
        assert isinstance(operand.ctype, Scalar)
        ctype = self.types.promoted(operand.ctype)
        start = 0 if node.op != "~" else -1 if ctype.signed else ctype.ends[1]
        return self.binary("+" if node.op == "+" else "-", Expression(ctype, lambda _: start), operand, node)

    def _guarded(self, evaluate: Callable[[State], Any]) -> Callable[[State, Value], Any]:
        """Return a closure for an operand that C evaluates only where a bit is 1."""
        assuming = self.arithmetic.assuming

        def guarded(state: State, bit: Value) -> Any:
            with assuming(bit):
                return evaluate(state)

        return guarded

    def _pure_call(self, name: str, node: Any) -> Expression:
        """C leaves the order of operands open, so a call among them must not write what another may read."""
        ctype, call, _ = self._call(name, node)

        def evaluate(state: State) -> Any:
            value = call(own := dict(state))
            if own != state:
                raise GaveUp(f"{place_of(node)} has a call with a side effect inside an expression")
            return value

        return Expression(ctype, evaluate)

    def _logical(self, node: Any) -> Expression:
        terms, first, second = self.arithmetic.terms, self.condition(node.left), self.condition(node.right)
        rest = self._guarded(second)

        def as_and(bit: Value) -> Value:
            return bit if node.op == "&&" else terms.invert(bit)

        def evaluate(state: State) -> Value:
            if isinstance(goes_on := as_and(first(state)), int):
                return second(state) if goes_on else as_and(0)
            return as_and(terms.all_of([goes_on, as_and(rest(state, goes_on))]))

        return Expression(self.types.int, evaluate)

    def _choice(self, node: Any) -> Expression:
        holds, sides = self.condition(node.cond), (self.scalar(node.iftrue), self.scalar(node.iffalse))
        ctype = self.types.common(*(side.ctype for side in sides))  # type: ignore[arg-type]
        one, zero = (self.converted(side, ctype, node).evaluate for side in sides)
        if_one, if_zero = self._guarded(one), self._guarded(zero)

        def evaluate(state: State) -> Any:
            if isinstance(bit := holds(state), int):
                return one(state) if bit else zero(state)
            return self.memory.chosen(
                bit, if_one(state, bit), if_zero(state, self.arithmetic.terms.invert(bit))
            )

        return Expression(ctype, evaluate)

    def _from_flash(self, node: Any) -> Expression:
        if len(node.args.exprs if node.args else ()) != 2:
            raise unknown(node)
        size, address, where = self.constant(node.args.exprs[0]), node.args.exprs[1], place_of(node)
        ctype = Scalar(8 * size, False) if size else PointerTo(VOID)
        pointer, load = self._target(address).evaluate, self.memory.load
        return Expression(ctype, lambda state: load(state, pointer(state), ctype, where, from_flash=True))
