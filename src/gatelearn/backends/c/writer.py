"""Provide the pieces that generated C is written with.

- Integer types and constants that are right for any `int` of 16 bits or more, as on an AVR.
- `TranslationUnit` and `FunctionBody`, which collect a file's definitions and a function's statements.
- `PackedTable`, a constant table in flash whose columns take as few bits as their values need.
"""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import fill
from typing import NamedTuple

import numpy as np

from gatelearn.backends import Style
from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.feature import Feature
from gatelearn.ir.graph import Graph

BYTES_PER_LINE = 8  # of machine code, roughly

_WIDEST_UNALIGNED = 25  # bits that a read of four bytes holds, from any bit of the first
_UNALIGNED_CODE = 40  # bytes of code to read a record that is not aligned
_TABLE_CODE = 8  # bytes of code to read any table


def number(value: int) -> str:
    """Write an integer constant. The lowest 32-bit one needs its macro, as its digits have a wider type."""
    return "INT32_MIN" if value == -(2**31) else str(value)


def literal(value: float) -> str:
    """Write a macro's value so that it stays whole in any expression, and an integer also in `#if`."""
    return f"({value + 1} - 1)" if value == -(2**31) else f"({value})" if value < 0 else str(value)


def integer_type(low: int, high: int) -> str:
    """Return the signed type for `low..high`. Plain `int` is the fastest, and has at least 16 bits."""
    max_abs = max(-low, high)
    if max_abs >= 2**63:
        raise InputError(
            f"expected values that fit C's 64-bit integers, got one of {max_abs.bit_length()} bits"
        )
    return "int" if max_abs < 2**15 else "int32_t" if max_abs < 2**31 else "int64_t"


def unsigned_type(high: int) -> str:
    return "unsigned" if high < 2**16 else "uint32_t" if high < 2**32 else "uint64_t"


def wrapping_type(ctype: str) -> str:
    """Return the unsigned type to accumulate in. It wraps, so any result that fits `ctype` is right."""
    return "uint64_t" if "64" in ctype else "uint32_t" if "32" in ctype else "unsigned"


def magnitude(value: int, unsigned: str) -> str:
    """Write `abs(value)` as a constant that does not widen arithmetic in the type `unsigned`."""
    return f"{abs(value)}u" if abs(value) < 2**16 else f"({unsigned}){abs(value) % 2**64}u"


def _plus(value: int, unsigned: str) -> str:
    """Write ` + value` or ` - value` in the type `unsigned`, or nothing for 0."""
    return f" {'-' if value < 0 else '+'} {magnitude(value, unsigned)}" if value else ""


def shifted(value: str, places: str | int, may_be_negative: bool) -> str:
    """Write a right shift that rounds down.

    C leaves the shift of a negative number to the implementation, so its complement is shifted instead.
    """
    negative = f"{value} < 0 ? ~(~{value} >> {places}) : " if may_be_negative else ""
    return f"({negative}{value} >> {places})"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


class TranslationUnit:
    """The tables and static functions of a C file. Identical ones are written once."""

    def __init__(self, style: Style) -> None:
        self.style, self.for_size = style, style.optimize == "size"
        self.definitions: list[str] = []
        self.size = 0  # of the definitions in flash, roughly
        self._names: dict[object, str] = {}

    def table(self, stem: str, bits: int, entries: Sequence[int]) -> str:
        """Define an array in flash, of unsigned entries of `bits` bits, and return its name."""
        if (key := (bits, *entries)) not in self._names:
            name = self._names[key] = f"{stem}{len(self._names)}"
            text = fill(", ".join(f"{entry}{'u' * (bits > 32)}" for entry in entries), 108).splitlines()
            self._define(f"static const uint{bits}_t {name}[] IN_FLASH = {{", text, "};")
            self.size += len(entries) * bits // 8
        return self._names[key]

    def function(self, stem: str, parameters: str, lines: Sequence[str]) -> str:
        """Define a function that is never inlined, and return its name.

        A compiler's time grows faster than a function's length, so long code is cut into such functions.
        """
        if (key := (parameters, *lines)) not in self._names:
            name = self._names[key] = f"{stem}{len(self._names)}"
            self._define(f"static APART void {name}({parameters}) {{", lines, "}")
            self.size += BYTES_PER_LINE * len(lines)
        return self._names[key]

    def _define(self, start: str, lines: Sequence[str], end: str) -> None:
        self.definitions.append("\n".join([start, *indented(lines), end]))


class FunctionBody:
    """The statements of a function, and in `values` the C expression of each node computed so far."""

    def __init__(self, unit: TranslationUnit, graph: Graph, box: Box) -> None:
        self.unit, self.graph, self.box = unit, graph, box
        self.lines: list[str] = []
        self.values: dict[int, str] = {}
        self.unclamped: set[int] = set()  # inputs that are only compared, and so are read without a clamp

    def declare(self, ctype: str, name: str, value: str) -> str:
        """Add a constant local variable, and return its name."""
        self.lines.append(f"const {ctype} {name} = {value};")
        return name

    def type_of(self, *indices: int) -> str:
        """Return the signed C type that holds the ranges of all these nodes."""
        nodes = [self.graph[index] for index in indices]
        return integer_type(min(node.low for node in nodes), max(node.high for node in nodes))

    def code(self, index: int) -> str:
        """Return the unsigned expression of a node's code, which is `value - low`."""
        node = self.graph[index]
        ctype = unsigned_type(node.high - node.low)
        return f"(({ctype}){self.values[index]}{_plus(-node.low, ctype)})"

    def add_up(self, index: int, offset: int, terms: Sequence[tuple[int, str, int]], ctype: str) -> str:
        """Add the statements of a weighted sum, and return its expression.

        Each term is a weight, an expression, and a bound on that expression's magnitude.
        """
        name, unsigned = f"sum{index}", wrapping_type(ctype)
        self.lines.append(
            f"{unsigned} {name} = {f'({unsigned})0 - ' * (offset < 0)}{magnitude(offset, unsigned)};"
        )
        for weight, value, max_abs in terms:
            term = f"({unsigned}){value}"
            if abs(weight) > 1 and unsigned == "uint64_t" and abs(weight) * max_abs < 2**31:
                term = (
                    f"(uint64_t)((int32_t){value} * {abs(weight)})"  # small processors have no wider product
                )
            elif abs(weight) > 1:
                term += f" * {magnitude(weight, unsigned)}"
            self.lines.append(f"{name} {'+' if weight > 0 else '-'}= {term};")
        return f"(({ctype}){name})"

    def max_abs(self, index: int) -> int:
        """Return the largest magnitude of a node's value."""
        return max(-self.graph[index].low, self.graph[index].high)

    def ends(self, index: int) -> tuple[int, int]:
        """Return the range of a node's expression. An unclamped input has that of its whole field."""
        node = self.graph[index]
        holder = self.box.features[node.values[0]].wire.field if index in self.unclamped else node
        return holder.low, holder.high


class PackedTable:
    """A constant table of records, with its columns bit-packed into words.

    A column is stored less its minimum, so one whose values are all equal takes no space. Each word of the
    record has an array of its own, which is defined when it is first read.
    """

    def __init__(self, unit: TranslationUnit, stem: str, columns: Mapping[str, Sequence[int]]) -> None:
        self._unit, self._stem, self._columns = unit, stem, columns
        self._count = len(next(iter(columns.values())))
        self._lows = {name: min(values) for name, values in columns.items()}
        self._widths = {
            name: (max(values) - self._lows[name]).bit_length() for name, values in columns.items()
        }
        self._words = min((self._grouped(word_bits) for word_bits in self._word_sizes()), key=self._size_of)

    @classmethod
    def of_rows(
        cls, unit: TranslationUnit, stem: str, names: str, rows: Sequence[Sequence[int]]
    ) -> "PackedTable":
        """Make a table from records. `names` names their columns, separated by spaces."""
        return cls(unit, stem, dict(zip(names.split(), zip(*rows, strict=True), strict=True)))

    @property
    def size(self) -> int:
        """The estimated bytes of flash, with the code that reads the table."""
        return self._size_of(self._words)

    def load(self, at: str) -> list[str]:
        """Write the statements that load the record at index `at`, for `field` to read."""
        return [
            f"const {self._type(word)} {self._stem}_{number} = {self._read(word, at)};"
            for number, word in enumerate(self._words)
        ] or [f"(void){at};"]

    def field(self, name: str, ctype: str = "unsigned", at: str | None = None) -> str:
        """Write the expression of a column: of the loaded record, or of the record at index `at`."""
        low, width = self._lows[name], self._widths[name]
        unsigned, raw = wrapping_type(ctype), "0"
        for number, word in enumerate(self._words):
            if name in word:
                raw = f"{self._stem}_{number}" if at is None else f"({self._read(word, at)})"
                if below := self._width(word[: word.index(name)]):
                    raw = f"({raw} >> {below})"
                if name != word[-1]:
                    raw = f"({raw} & {2**width - 1}u)"
        return f"({ctype})(({unsigned}){raw}{_plus(low, unsigned)})" if low else f"({ctype}){raw}"

    def _word_sizes(self) -> list[int]:
        return [32, _WIDEST_UNALIGNED, 16, 8] if self._unit.for_size else [32]

    def _grouped(self, word_bits: int) -> list[list[str]]:
        """Pack the columns into words of `word_bits` bits, by first fit with the widest first."""
        words: list[list[str]] = []
        for name in sorted(filter(self._widths.get, self._widths), key=lambda name: -self._widths[name]):
            if word := next((word for word in words if self._width([*word, name]) <= word_bits), None):
                word.append(name)
            else:
                words.append([name])
        return words

    def _width(self, word: Sequence[str]) -> int:
        return sum(self._widths[name] for name in word)

    def _type(self, word: Sequence[str]) -> str:
        return unsigned_type(2 ** self._width(word) - 1)

    def _stride(self, word: Sequence[str]) -> int:
        """Return the bits from one record's word to the next record's."""
        width = self._width(word)
        aligned = 1 << (width - 1).bit_length()
        if aligned < 8 and self._count * (8 - aligned) <= 8 * _TABLE_CODE * (
            1 if self._unit.for_size else 32
        ):
            aligned = 8
        saves = self._count * (aligned - width) > 8 * _UNALIGNED_CODE
        return width if self._unit.for_size and saves and width <= _WIDEST_UNALIGNED else aligned

    def _size_of(self, words: Sequence[Sequence[str]]) -> int:
        return sum(
            self._count * stride // 8 + _TABLE_CODE + _UNALIGNED_CODE * (stride.bit_count() > 1)
            for stride in map(self._stride, words)
        )

    def _read(self, word: Sequence[str], at: str) -> str:
        """Define the array of one word, and write the expression that reads it at index `at`."""
        entries, stride, ctype = (
            [0] * self._count,
            self._stride(word),
            self._type(word),
        )
        for name in reversed(word):
            width, low = self._widths[name], self._lows[name]
            entries = [
                entry << width | value - low
                for entry, value in zip(entries, self._columns[name], strict=True)
            ]
        if stride in (8, 16, 32, 64):
            return f"READ{stride}({self._unit.table(self._stem, stride, entries)} + {at})"
        bits = (np.array(entries, np.uint32)[:, None] >> np.arange(stride, dtype=np.uint32) & 1).astype(
            np.uint8
        )
        packed, mask = np.packbits(bits, bitorder="little").tolist(), f"{2**stride - 1}u"
        if 8 % stride == 0:
            table, each = self._unit.table(self._stem, 8, packed), 8 // stride
            return f"(unsigned)READ8({table} + {at} / {each}u) >> {at} % {each}u * {stride}u & {mask}"
        table = self._unit.table(self._stem, 8, [*packed, 0, 0, 0])
        return f"({ctype})(bits_at({table}, (uint32_t){at} * {stride}u) & {mask})"


class Variable(NamedTuple):
    """A C variable or field. With a `feature` it is a port, which may hold any value of its type."""

    text: str
    ctype: str
    feature: Feature | None = None


class Cost(NamedTuple):
    """Bytes of flash, bytes of RAM with the stack, and the mean instructions of a call."""

    flash: float = 0
    ram: float = 0
    instructions: float = 0


def storage_type(low: int, high: int) -> str:
    """Return the narrowest exact-width type for `low..high`."""
    for bits in (8, 16, 32):
        if low >= -(2 ** (bits - 1)) and high < 2 ** (bits - 1):
            return f"int{bits}_t"
        if low >= 0 and high < 2**bits:
            return f"uint{bits}_t"
    return "int64_t"
