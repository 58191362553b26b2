"""Model C's objects and pointers for symbolic execution, and check every access against its array's bounds.

A `State` gives each variable a value, or for an array or struct a tuple with one for each scalar in it. A
value that was never written is None. Bytes of a wider scalar are numbered from the lowest, which matters to
no written code, as that only clears or copies whole objects.
"""

from bisect import bisect_right
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gatelearn.verification.c_proof.arithmetic import Arithmetic, Number, Tabulated
from gatelearn.verification.c_proof.reading import CType, PointerTo, Scalar, cells
from gatelearn.verification.c_proof.terms import GaveUp, Term, Value

_MAX_CHOICES = 4096  # elements that a symbolic index may pick among, outside a constant table
_PARTLY_SET = object()  # written on one side of a branch only


class CObject:
    """A declared object. A constant table has its `constants`, and no place in a state."""

    def __init__(
        self, name: str, ctype: CType, constants: tuple[Any, ...] | None = None, in_flash: bool = False
    ) -> None:
        self.name, self.ctype, self.constants, self.in_flash = name, ctype, constants, in_flash
        self.is_scalar = isinstance(ctype, Scalar | PointerTo)

    @cached_property
    def layout(self) -> tuple[list[int], list[Scalar | PointerTo]]:
        """The offsets and types of its scalars."""
        found = list(cells(self.ctype))
        return [offset for offset, _ in found], [ctype for _, ctype in found]

    def is_padding(self, address: int) -> bool:
        offsets, types = self.layout
        index = bisect_right(offsets, address) - 1
        return address >= offsets[index] + types[index].size

    @property
    def address(self) -> "Pointer":
        return Pointer(self, 0, self.ctype.size, 0)

    def __repr__(self) -> str:
        return self.name


class Pointer(NamedTuple):
    """An address `offset` bytes into the part of a variable that has `extent` bytes from `start`."""

    variable: CObject
    start: Number
    extent: int
    offset: Number


State = dict[CObject, Any]


def _contents(state: State, variable: CObject, where: str) -> Any:
    if variable not in state:
        raise GaveUp(f"{where} uses {variable} outside its lifetime")
    return state[variable]


class Memory:
    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic

    def part(self, pointer: Pointer, size: int, where: str) -> Pointer:
        """Return a pointer that may reach only the `size` bytes at this one."""
        return Pointer(pointer.variable, self._address(pointer, size, where), size, 0)

    def _address(self, pointer: Pointer, size: int, where: str) -> Number:
        variable, start, extent, offset = pointer
        if not (isinstance(offset, int) and 0 <= offset <= extent - size):
            self._arithmetic.require(offset, 0, extent - size, f"{where} is out of the bounds of {variable}")
            offset = 0 if isinstance(offset, int) else offset  # which no input reaches
        return offset if start == 0 else self._arithmetic.apply("+", start, offset)

    def load(
        self, state: State, pointer: Pointer, ctype: Scalar | PointerTo, where: str, from_flash: bool = False
    ) -> Any:
        arithmetic, variable = self._arithmetic, pointer.variable
        if from_flash != variable.in_flash:  # an AVR has the same addresses in both
            arithmetic.fail(
                f"{where} reads {variable} from {'flash' if from_flash else 'RAM'}, where it is not"
            )
        address = self._address(pointer, ctype.size, where)
        if isinstance(address, int):
            return self._load_at(state, variable, address, ctype, where)
        if isinstance(ctype, PointerTo):
            raise GaveUp("a pointer depends on the input")
        if variable.constants is not None and isinstance(own := arithmetic.tabulated(address), Tabulated):
            arithmetic.terms.spend(len(own.values))
            inside = np.clip(own.values, 0, variable.ctype.size - ctype.size).tolist()
            entries = [self._load_at(state, variable, at, ctype, where) for at in inside]
            return Tabulated(own.key, own.first, np.array(entries, object))
        found: Value | None = None
        for at in self._choices(address := arithmetic.plain(address), variable, ctype):
            entry = arithmetic.plain(self._load_at(state, variable, at, ctype, where, is_sure=False))
            is_reached = arithmetic.terms.at_least(address, at)
            found = entry if found is None else arithmetic.terms.select(is_reached, entry, found)
        return found

    def store(
        self, state: State, pointer: Pointer, ctype: Scalar | PointerTo, value: Any, where: str
    ) -> None:
        arithmetic, variable = self._arithmetic, pointer.variable
        if variable.constants is not None:
            raise GaveUp(f"{where} writes outside the function's own objects")
        address = arithmetic.plain(self._address(pointer, ctype.size, where))
        if isinstance(address, int):
            self._store_at(state, variable, address, ctype, value, where)
            return
        if isinstance(ctype, PointerTo):
            raise GaveUp("a pointer depends on the input")
        for at in self._choices(address, variable, ctype):
            old = arithmetic.plain(self._load_at(state, variable, at, ctype, where, is_sure=False))
            is_here = arithmetic.terms.is_zero(arithmetic.terms.add(address, -at))
            self._store_at(
                state,
                variable,
                at,
                ctype,
                arithmetic.terms.select(is_here, arithmetic.plain(value), old),
                where,
            )

    def _choices(self, address: Value, variable: CObject, ctype: Scalar | PointerTo) -> range:
        """Return the addresses within the variable that a term may be."""
        if isinstance(address, int):
            return range(address, address + 1)
        stride, (low, high) = abs(self._arithmetic.terms.base(address)[0]), self._arithmetic.ends(address)
        low = max(low, 0) + (address.offset - max(low, 0)) % stride
        found = range(low, min(high, variable.ctype.size - ctype.size) + 1, stride)
        if not 0 < len(found) <= _MAX_CHOICES:
            raise GaveUp(f"{variable} is too long to be read at a computed position")
        return found

    def _cell(
        self, variable: CObject, address: int, ctype: Scalar | PointerTo, where: str
    ) -> tuple[int, int, Any]:
        """Return which scalar holds the address, how many bytes into it that lies, and its type."""
        offsets, types = variable.layout
        index = bisect_right(offsets, address) - 1
        inside, own = address - offsets[index], types[index]
        is_alike = isinstance(own, Scalar) == isinstance(ctype, Scalar) and inside + ctype.size <= own.size
        if is_alike and own != ctype and ctype.size > 1 and not variable.in_flash:  # the rule of aliasing
            is_alike = own.size == ctype.size and not (isinstance(own, Scalar) and own.floating)
        if not is_alike:
            raise GaveUp(f"{where} reads {variable} as another type")
        return index, inside, own

    def _load_at(
        self, state: State, variable: CObject, address: int, ctype: Any, where: str, is_sure: bool = True
    ) -> Any:
        index, inside, own = self._cell(variable, address, ctype, where)
        if variable.constants is not None:
            value = variable.constants[index]
        else:
            held = _contents(state, variable, where)
            value = held if variable.is_scalar else held[index]
        if value is None or value is _PARTLY_SET:
            return self.unset(value if is_sure else _PARTLY_SET, variable, where)
        if own == ctype or not isinstance(own, Scalar):
            return value
        return self._arithmetic.reinterpreted(self._arithmetic.apply(">>", value, 8 * inside), ctype)

    def _store_at(
        self, state: State, variable: CObject, address: int, ctype: Any, value: Any, where: str
    ) -> None:
        if ctype.size == 1 and variable.is_padding(address):
            return
        index, inside, own = self._cell(variable, address, ctype, where)
        if own != ctype and isinstance(own, Scalar):
            apply, unsigned = self._arithmetic.apply, Scalar(8 * own.size, False)
            if own.size > ctype.size:
                old = self._load_at(state, variable, address - inside, unsigned, where, is_sure=False)
                mask = (1 << 8 * ctype.size) - 1
                change = apply("-", apply("&", value, mask), apply("&", apply(">>", old, 8 * inside), mask))
                value = apply("+", old, apply("<<", change, 8 * inside))
                if isinstance(value, Term):
                    value = self._arithmetic.terms.narrowed(value, *unsigned.ends)
            value = self._arithmetic.reinterpreted(value, own)
        held = _contents(state, variable, where)
        state[variable] = value if variable.is_scalar else (*held[:index], value, *held[index + 1 :])

    def unset(self, value: Any, variable: CObject, where: str) -> int:
        """Deal with a read of what was not written. It returns only in code that no input reaches."""
        if value is _PARTLY_SET:
            raise GaveUp(f"{where} may read {variable} before it is set")
        self._arithmetic.fail(f"{where} reads {variable} before it is set")
        return 0

    @staticmethod
    def is_set(value: Any) -> bool:
        return value is not None and value is not _PARTLY_SET

    def merged(self, bit: Value, first: State, second: State) -> State:
        """Return the state that is the first if the bit is 1, and else the second."""
        state = {}
        for variable, one in first.items():
            if variable in second:
                zero = second[variable]
                if one is zero or variable.is_scalar:
                    state[variable] = self.chosen(bit, one, zero)
                else:
                    state[variable] = tuple(
                        a if a is b else self.chosen(bit, a, b) for a, b in zip(one, zero, strict=True)
                    )
        return state

    def chosen(self, bit: Value, one: Any, zero: Any) -> Any:
        if one is zero or one == zero:
            return one
        if not (self.is_set(one) and self.is_set(zero)):
            return _PARTLY_SET
        if isinstance(one, Pointer):
            raise GaveUp("a pointer depends on the input")
        return self._arithmetic.terms.select(bit, self._arithmetic.plain(one), self._arithmetic.plain(zero))
