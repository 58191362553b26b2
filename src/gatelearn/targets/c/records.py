"""Constant tables, with each column in as few bits as its values need."""

from collections.abc import Mapping, Sequence

import numpy as np

from gatelearn.targets.c.body import Unit
from gatelearn.targets.c.integers import plus, unsigned_type, wrapping

_WIDEST_UNALIGNED = 25  # what four bytes hold from any bit of the first
_UNALIGNED_CODE = 40  # bytes that reading across words takes
_TABLE_CODE = 8


class Records:
    """Columns share words. One whose values are all the same takes no room."""

    def __init__(self, unit: Unit, stem: str, columns: Mapping[str, Sequence[int]]) -> None:
        self._unit, self._stem, self._columns = unit, stem, columns
        self._count = len(next(iter(columns.values())))
        self._lows = {name: min(values) for name, values in columns.items()}
        self._widths = {
            name: (max(values) - self._lows[name]).bit_length() for name, values in columns.items()
        }
        self._words = min((self._grouped(room) for room in self._rooms()), key=self._size_of)

    @classmethod
    def of_rows(cls, unit: Unit, stem: str, names: str, rows: Sequence[Sequence[int]]) -> "Records":
        return cls(unit, stem, dict(zip(names.split(), zip(*rows, strict=True), strict=True)))

    @property
    def size(self) -> int:
        """In bytes, with the code that reads them."""
        return self._size_of(self._words)

    def load(self, at: str) -> list[str]:
        """Statements after which `field` reads the record at that position."""
        return [
            f"const {self._type(word)} {self._stem}_{number} = {self._read(word, at)};"
            for number, word in enumerate(self._words)
        ] or [f"(void){at};"]

    def field(self, name: str, kind: str = "unsigned", at: str | None = None) -> str:
        """Of the record that was loaded, or straight from the table at a position."""
        low, width = self._lows[name], self._widths[name]
        unsigned, raw = wrapping(kind), "0"
        for number, word in enumerate(self._words):
            if name in word:
                raw = f"{self._stem}_{number}" if at is None else f"({self._read(word, at)})"
                if below := self._width(word[: word.index(name)]):
                    raw = f"({raw} >> {below})"
                if name != word[-1]:
                    raw = f"({raw} & {2**width - 1}u)"
        return f"({kind})(({unsigned}){raw}{plus(low, unsigned)})" if low else f"({kind}){raw}"

    def _rooms(self) -> list[int]:
        return [32, _WIDEST_UNALIGNED, 16, 8] if self._unit.for_size else [32]

    def _grouped(self, room: int) -> list[list[str]]:
        words: list[list[str]] = []
        for name in sorted(filter(self._widths.get, self._widths), key=lambda name: -self._widths[name]):
            if word := next((word for word in words if self._width([*word, name]) <= room), None):
                word.append(name)
            else:
                words.append([name])
        return words

    def _width(self, word: Sequence[str]) -> int:
        return sum(self._widths[name] for name in word)

    def _type(self, word: Sequence[str]) -> str:
        return unsigned_type(2 ** self._width(word) - 1)

    def _stride(self, word: Sequence[str]) -> int:
        """The bits from one record to the next."""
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
        entries, stride, kind = (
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
        return f"({kind})(bits_at({table}, (uint32_t){at} * {stride}u) & {mask})"
