"""Pack the columns of a constant table into as few bits as pay.

A column whose values are all equal takes no space. The others share words of up to 32 bits, each column less
its minimum, and each word has an array of its own. A word is aligned, or else lies at any bit of an array of
bytes, which is slower to read. Columns whose rows repeat may move to a second table of the distinct rows.
"""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from gatelearn.backends.c.expressions import (
    Value,
    constant,
    declaration,
    plus,
    size_of,
    storage_type,
    unsigned_type,
)
from gatelearn.backends.c.writer import CodeCost, Names, TranslationUnit

_WIDEST_UNALIGNED = 25  # bits that a read of four bytes holds, from any bit of the first
_ALIGNED_READ, _PART_OF_BYTE_READ, _UNALIGNED_READ = (10, 3), (20, 9), (16, 32)  # bytes and instructions
_FIELD_READ = (4, 2)
_OBSCURITY = 8  # of packed bits, as in `Option`
_PADDING = 3  # bytes after the last entry, which such a read takes too

_Word = tuple[str, ...]  # its columns, from the lowest bits up
Record = dict[str, Value]


class PackedTable:
    """A table of records in flash, of which a call loads about `reads`. Nothing is defined until `load`.

    `repeated` names the columns that may move to a table of their distinct rows.
    """

    def __init__(
        self,
        unit: TranslationUnit,
        stem: str,
        columns: Mapping[str, Sequence[int]],
        reads: float = 1,
        repeated: Sequence[str] = (),
    ) -> None:
        self._unit, self._stem, self._reads = unit, stem, reads
        self._distinct: PackedTable | None = None
        self._pack(columns)
        if (
            repeated
            and len(rows := dict.fromkeys(zip(*map(columns.get, repeated), strict=True))) < self._count
        ):
            whole, numbers = self.cost, {row: at for at, row in enumerate(sorted(rows))}
            distinct = dict(zip(repeated, zip(*numbers, strict=True), strict=True))
            self._distinct = PackedTable(unit, f"distinct_{stem}", distinct, reads)
            kinds = [numbers[row] for row in zip(*map(columns.get, repeated), strict=True)]
            self._pack({name: columns[name] for name in columns if name not in repeated} | {"kind": kinds})
            if unit.price(self.cost, _OBSCURITY) >= unit.price(whole):
                self._distinct = None
                self._pack(columns)

    @classmethod
    def of_rows(
        cls,
        unit: TranslationUnit,
        stem: str,
        names: str,
        rows: Sequence[Sequence[int]],
        reads: float = 1,
        repeated: str = "",
    ) -> "PackedTable":
        """Make a table from records. `names` and `repeated` name columns, separated by spaces."""
        columns = dict(zip(names.split(), zip(*rows, strict=True), strict=True))
        return cls(unit, stem, columns, reads, repeated.split())

    @property
    def cost(self) -> CodeCost:
        """The estimated cost of the table and of reading it."""
        own = CodeCost().plus(*(self._layouts[word][1] for word in self._words))
        return own.plus(self._distinct.cost) if self._distinct else own

    def load(self, at: str | Value, names: Names, comment: str = "") -> tuple[list[str], Record]:
        """Write the statements that read the record at an unsigned index, and return its columns.

        `names` are those in scope, and `comment` says what the table holds.
        """
        lines, record = list[str](), {name: constant(low) for name, low in self._lows.items()}

        def declared(stem: str, value: Value) -> Value:
            is_word = value.ctype.startswith("u")
            ctype = unsigned_type(value.high) if is_word else value.signed().ctype
            line, variable = declaration(ctype, names.fresh(stem, self._unit.names), value)
            lines.append(line)
            return variable

        for word in self._words:
            read, below = self._read(word, at, comment), 0
            comment = ""
            if len(word) > 1:
                read = declared(f"{self._stem}_bits", read)
            for name in word:
                low, width = self._base(word, name), self._widths[name]
                part = read
                if len(word) > 1:
                    text = f"{read} >> {below}" if below else read.text
                    if name != word[-1]:
                        text = f"{f'({text})' if below else text} & {2**width - 1}u"
                    part, below = Value(text, read.ctype, 0, 1, True), below + width
                code = declared(name, part.within(self._lows[name] - low, self._highs[name] - low))
                record[name] = plus(code, low)
        if self._distinct:
            kind = record.pop("kind")
            more, distinct = self._distinct.load(
                index(kind), names, f"What each {self._stem}'s kind stands for."
            )
            lines, record = lines + more, record | distinct
        return lines, record

    def _pack(self, columns: Mapping[str, Sequence[int]]) -> None:
        self._columns, self._count = columns, len(next(iter(columns.values())))
        self._lows = {name: min(values) for name, values in columns.items()}
        self._highs = {name: max(values) for name, values in columns.items()}
        self._widths = {name: (self._highs[name] - low).bit_length() for name, low in self._lows.items()}
        sizes = (0, 8, 16, _WIDEST_UNALIGNED, 32) if sum(map(bool, self._widths.values())) > 1 else (0,)
        choices = dict.fromkeys(tuple(self._grouped(bits)) for bits in sizes)
        self._layouts = {word: self._layout(word) for word in dict.fromkeys(chain(*choices))}
        self._words = min(
            choices,
            key=lambda words: sum(
                self._unit.price(self._layouts[word][1], _OBSCURITY * (len(word) > 1)) for word in words
            ),
        )

    def _grouped(self, word_bits: int) -> list[_Word]:
        """Pack the columns into words of `word_bits` bits, by first fit with the widest first."""
        words: list[list[str]] = []
        for name in sorted(filter(self._widths.get, self._widths), key=lambda name: -self._widths[name]):
            if word := next((word for word in words if self._width([*word, name]) <= word_bits), None):
                word.append(name)
            else:
                words.append([name])
        return [tuple(name for name in self._columns if name in word) for word in words]

    def _width(self, word: Sequence[str]) -> int:
        return sum(self._widths[name] for name in word)

    def _layout(self, word: _Word) -> tuple[int, CodeCost]:
        """Return the best number of bits from one record's word to the next record's, and its cost."""
        width = self._width(word)
        aligned = 1 << (width - 1).bit_length()
        strides = [max(8, aligned)]
        if self._count * (strides[0] - width) > 8 * _FIELD_READ[0]:
            strides += [aligned, *[width] * (width <= _WIDEST_UNALIGNED)]
        layouts = ((stride, self._word_cost(word, stride)) for stride in dict.fromkeys(strides))
        return min(
            layouts, key=lambda layout: self._unit.price(layout[1], _OBSCURITY * (layout[0] != strides[0]))
        )

    def _word_cost(self, word: _Word, stride: int) -> CodeCost:
        is_aligned = stride.bit_count() == 1
        size, steps = (
            _UNALIGNED_READ if not is_aligned else _PART_OF_BYTE_READ if stride < 8 else _ALIGNED_READ
        )
        fields = len(word) * (len(word) > 1)
        size, steps = size + fields * _FIELD_READ[0], steps + fields * _FIELD_READ[1]
        code = self._unit.code(size, steps * self._reads, unsigned_type(2 ** self._width(word) - 1))
        helper = 0 if is_aligned else self._unit.helper_cost("bits_at").flash + _PADDING
        return CodeCost(code.flash + helper + -(-self._count * stride // 8), 0, code.instructions)

    def _is_plain(self, word: _Word) -> bool:
        """Whether the word is one column, whose values are stored as they are."""
        ctype = storage_type(self._lows[word[0]], self._highs[word[0]])
        return len(word) == 1 and 8 * size_of(ctype) == self._layouts[word][0]

    def _base(self, word: _Word, name: str) -> int:
        """Return what is subtracted from a column before it is stored."""
        low, high = self._lows[name], self._highs[name]
        return 0 if self._is_plain(word) or (low >= 0 and high.bit_length() == self._widths[name]) else low

    def _read(self, word: _Word, at: str | Value, comment: str) -> Value:
        """Define the array of one word, and return the expression that reads it."""
        unit, stride, width = self._unit, self._layouts[word][0], self._width(word)
        stem = f"{self._stem}_{word[0]}" if len(word) == 1 else f"{self._stem}_table"
        if self._is_plain(word):
            low, high = self._lows[word[0]], self._highs[word[0]]
            ctype = f"uint{stride}_t" if low >= 0 else None
            return unit.table(stem, self._columns[word[0]], comment, ctype=ctype).at(at).within(low, high)

        entries, parts = [0] * self._count, []
        for name in reversed(word):
            bits, base = self._widths[name], self._base(word, name)
            entries = [
                entry << bits | value - base
                for entry, value in zip(entries, self._columns[name], strict=True)
            ]
            parts.append(f"{name}{f' {-base:+}'.replace('+', '+ ').replace('-', '- ') * bool(base)} ({bits})")
        comment = f"{comment} The bits of an entry, from the lowest: {', '.join(reversed(parts))}.".strip()
        ctype, high = unsigned_type(2**width - 1), 2**width - 1
        if stride in (8, 16, 32, 64):
            return unit.table(stem, entries, comment, ctype=f"uint{stride}_t").at(at).within(0, high)

        spread = np.array(entries, np.uint32)[:, None] >> np.arange(stride, dtype=np.uint32) & 1
        packed = np.packbits(spread.astype(np.uint8), bitorder="little").tolist()
        comment += f" Entries lie {stride} bit{'s' * (stride > 1)} apart."
        place = at.operand if isinstance(at, Value) else at
        if 8 % stride == 0:
            each = 8 // stride
            byte = unit.table(stem, packed, comment, ctype="uint8_t").at(f"{place} / {each}u")
            start = f"({place} % {each}u)" if stride == 1 else f"(({place} % {each}u) * {stride}u)"
            return Value(f"((unsigned){byte} >> {start}) & {high}u", ctype, 0, high, True)
        unit.helpers.add("bits_at")
        table = unit.table(stem, [*packed, *[0] * _PADDING], comment, ctype="uint8_t")
        return Value(f"bits_at({table.name}, {place}, {stride}u) & {high}u", "uint32_t", 0, high, True)


def index(value: Value) -> Value:
    """Return a value that is never negative as an unsigned one."""
    return value if value.ctype in ("unsigned", "uint32_t") else value.cast(unsigned_type(value.high))
