"""Collect the tables and static functions of a C file, and estimate what the file costs.

Most parts of a graph can be written in several ways. Each way is an `Option` with its `CodeCost`, and
`TranslationUnit.cheapest` picks one by the file's *form*, which says what an instruction is worth in bytes.
The estimates are fitted to Clang for a Cortex-M0, and scaled for other devices.
"""

from collections.abc import Callable, Iterable, Sequence
from textwrap import wrap
from typing import NamedTuple

from gatelearn.backends import Style
from gatelearn.backends.c.expressions import (
    Value,
    block,
    indented,
    is_unsigned,
    number,
    size_of,
    storage_type,
)
from gatelearn.backends.text import render
from gatelearn.ir.feature import Feature

# For each form, the bytes of flash that one instruction of a call is worth. "plain" also gives up a few bytes
# to be easier to read. "tables" and "code" use only tables, or only straight code, wherever that is possible.
FORMS = {
    "plain": 0.05,
    "small": 0.05,
    "smallest": 0.002,
    "balanced": 1.0,
    "fast": 100.0,
    "tables": 0.05,
    "code": 0.05,
}
DEFAULT_FORMS = {"size": "plain", "speed": "fast"}

# Bytes and instructions relative to a Cortex-M0, for arithmetic in `int`, `int32_t` and `int64_t`.
DEVICES = {
    "cortex-m0": ((1.0, 1.0), (1.0, 1.0), (2.2, 2.5)),
    "cortex-m4": ((1.0, 0.75), (1.0, 0.75), (1.8, 1.5)),
    "rv32": ((1.1, 0.9), (1.1, 0.9), (2.2, 2.2)),
    "avr": ((1.6, 1.7), (2.8, 3.6), (6.0, 9.0)),
}
_HELPER_BYTES = {"bits_at": 36, "rank_of": 12, "log_code": 24}
_TABLE_WIDTH = 96


class CodeCost(NamedTuple):
    """Bytes of flash, bytes of RAM with the stack, and the mean instructions of a call."""

    flash: float = 0
    ram: float = 0
    instructions: float = 0

    def plus(self, *others: "CodeCost") -> "CodeCost":
        return CodeCost(*map(sum, zip(self, *others, strict=True)))


class Option(NamedTuple):
    """One way to write a part of a graph. Nothing is written until `write` is called."""

    cost: CodeCost
    write: Callable[[], None]
    is_table: bool = True
    later: CodeCost = CodeCost()  # of the values left to be computed one by one, which count themselves
    obscurity: float = 0  # the bytes that it must save, where it is harder to read than another


class Variable(NamedTuple):
    """A C variable or field. With a `feature` it is a port, which may hold any value of its type."""

    text: str
    ctype: str
    feature: Feature | None = None


class Array(NamedTuple):
    """Values that C reads by index. `pattern` has a `{}` for each index, and only an array has a `name`."""

    name: str
    pattern: str
    ctype: str
    low: int
    high: int
    start: int = 0  # is added to the index

    @classmethod
    def local(cls, name: str, ctype: str, low: int, high: int) -> "Array":
        return cls(name, f"{name}[{{}}]", ctype, low, high)

    def at(self, *indices: int | str | Value) -> Value:
        *rows, last = indices
        if isinstance(last, Value) and last.is_constant:
            last = last.low
        if isinstance(last, int):
            last = f"{last + self.start}{'' if self.name else 'u'}"
        elif self.start:
            last = f"{last.operand if isinstance(last, Value) else last} + {self.start}u"
        return Value(self.pattern.format(*rows, last), self.ctype, self.low, self.high)


class Names(set[str]):
    """The identifiers that are taken in one scope."""

    def fresh(self, stem: str, *outer: "Names") -> str:
        name, count = stem, 1
        while name in self or any(name in scope for scope in outer):
            name = f"{stem}_{(count := count + 1)}"
        self.add(name)
        return name


class TranslationUnit:
    """The tables and static functions of a C file. Identical ones are written once."""

    def __init__(self, style: Style, form: str | None = None) -> None:
        self.style, self.form = style, form or DEFAULT_FORMS[style.optimize]
        self.definitions: list[str] = []
        self.cost = CodeCost()
        self.helpers: set[str] = set()  # the macros and functions of the prelude that are used
        self.exits_early = False  # some ensemble returns once the rest of it cannot change the answer
        self.field_type = ""  # of the input struct, if `field_at` reads it
        self.names = Names(f"{style.name}_{name}" for name in ("input", "predict", "scores", "labels"))
        self.shared_locals = Names()  # of statements whose function is another module's
        self._defined: dict[object, str] = {}

    def code(self, size: float, instructions: float, ctype: str = "int") -> CodeCost:
        """Scale the bytes and instructions of 32-bit code on a Cortex-M0 to the device and to `ctype`."""
        scales = DEVICES[self.style.device or "cortex-m0"]
        size_scale, time_scale = scales[2 if "64" in ctype else 1 if "32" in ctype else 0]
        return CodeCost(size * size_scale, 0, instructions * time_scale)

    def price(self, cost: CodeCost, obscurity: float = 0) -> float:
        return cost.flash + FORMS[self.form] * cost.instructions + obscurity * (self.form == "plain")

    def cheapest(self, options: Iterable[Option]) -> Option:
        unwanted = {"tables": False, "code": True}.get(self.form)
        return min(
            options,
            key=lambda option: (
                option.is_table == unwanted,
                self.price(option.cost.plus(option.later), option.obscurity),
            ),
        )

    def write(self, option: Option) -> None:
        option.write()
        self.spend(option.cost)

    def spend(self, cost: CodeCost) -> None:
        self.cost = self.cost.plus(cost)

    def stack(self, size: int) -> None:
        self.spend(CodeCost(ram=size))

    def helper_cost(self, name: str) -> CodeCost:
        """Return what the first use of a helper adds, and nothing after that."""
        return CodeCost() if name in self.helpers else self.code(_HELPER_BYTES[name], 0, "int32_t")

    def constants(self, stem: str, values: Sequence[int], comment: str = "") -> Array:
        """Define an array in flash, in the narrowest type, and count its bytes."""
        before, array = len(self.definitions), self.table(stem, values, comment)
        self.spend(CodeCost((len(self.definitions) - before) * len(values) * size_of(array.ctype)))
        return array

    def table(
        self,
        stem: str,
        values: Sequence[int],
        comment: str = "",
        *,
        ctype: str | None = None,
        columns: int | None = None,
        remarks: Sequence[str] = (),
    ) -> Array:
        """Define an array in flash, whose bytes the caller counts.

        With `columns` it has two dimensions. `remarks` are comments, one for each entry or else each row.
        """
        low, high = int(min(values)), int(max(values))
        ctype = ctype or storage_type(low, high)
        if (key := (ctype, columns, *values)) not in self._defined:
            name = self._defined[key] = self.names.fresh(stem)
            texts = [f"{value}u" if is_unsigned(ctype) else number(value) for value in values]
            shape = f"[{len(texts) // columns}][{columns}]" if columns else f"[{len(texts)}]"
            head = f"static const {ctype} {name}{shape} IN_FLASH ="
            self._define(comment, [f"{head} {{", *indented(_entries(texts, columns, remarks)), "};"])
        read = f"READ_{ctype.removesuffix('_t').upper()}"
        self.helpers.add(read)
        name = self._defined[key]
        return Array(name, f"{read}({name}{'[{}]' * (2 if columns else 1)})", ctype, low, high)

    def function(self, stem: str, parameters: str, lines: Sequence[str], comment: str = "") -> str:
        """Define a function that is never inlined, and return its name.

        A compiler's time grows faster than a function's length, so long code is cut into such functions.
        """
        if (key := (parameters, *lines)) not in self._defined:
            name = self._defined[key] = self.names.fresh(stem)
            self.helpers.add("NOT_INLINED")
            self._define(comment, block(f"static NOT_INLINED void {name}({parameters})", lines))
        return self._defined[key]

    def text(self) -> str:
        """Write the macros, helpers, tables and functions that the file's public functions need."""
        prelude = render("prelude.c", name=self.style.name, helpers=self.helpers, field_type=self.field_type)
        return prelude + "".join(f"{definition}\n\n" for definition in self.definitions)

    def _define(self, comment: str, lines: Sequence[str]) -> None:
        self.definitions.append("\n".join([*commented(comment), *lines]))


def commented(text: str) -> list[str]:
    """Write a comment of as many lines as the text needs. Users' words in it must be escaped already."""
    lines = wrap(f"{text} */", _TABLE_WIDTH, break_long_words=False, break_on_hyphens=False) if text else []
    return [f"{'  ' if at else '/*'} {line}" for at, line in enumerate(lines)]


def _entries(texts: Sequence[str], columns: int | None, remarks: Sequence[str]) -> list[str]:
    width = max(map(len, texts))

    def aligned(row: Sequence[str]) -> list[str]:
        each = max(1, _TABLE_WIDTH // (width + 2))
        padded = [text.rjust(width) for text in row]
        return [", ".join(padded[at : at + each]) + "," for at in range(0, len(row), each)]

    if not (columns or remarks):
        return aligned(texts)
    lines, step = [], columns or 1
    for at in range(len(texts) // step):
        row = aligned(texts[at * step : (at + 1) * step])
        if columns:
            row = [f"{' ' if place else '{'}{line}" for place, line in enumerate(row)]
            row[-1] = row[-1][:-1] + "},"
        row[-1] += f" /* {remarks[at]} */" if remarks and remarks[at] else ""
        lines += row
    return lines
