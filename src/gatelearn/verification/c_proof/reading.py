"""Read C files with the compiler's preprocessor and pycparser, and work out their types for one platform.

The standard headers are replaced by a few lines that give each platform's widths. No code is compiled or run.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pycparser import c_ast, c_parser

from gatelearn.eda.tools import c_compiler, run, workspace
from gatelearn.verification.c_proof.terms import GaveUp

_SECONDS = 60.0
READ_FLASH = "__read_flash"  # takes the number of bytes, or 0 for a pointer, and an address
IN_FLASH = "__in_flash"  # `PROGMEM` adds a declarator of this name, which takes the table's initialiser

_SPLICE = re.compile(r"(\\|\?\?/)[ \t]*\r?\n")
_LITERAL_OR_COMMENT = re.compile(r"""(["'])(\\.|(?!\1)[^\\\n])*\1|/\*[\s\S]*?\*/|//.*""")
_CONDITION = re.compile(r"(?:#|%:|\?\?=)\s*(?:el)?if(?:n?def)?\b(.*)")
_KNOWN_MACRO = re.compile(r"defined|__AVR__|DBL_MANT_DIG|GATELEARN_\w+_H")  # set here as on each platform
_HARMLESS_BLOCKS = re.compile(
    r"#ifdef __cplusplus\s+(extern\s+\{|\})\s+#endif"
    r"|#ifdef __GNUC__\s+#define NOT_INLINED __attribute__\(\(noinline\)\)\s+"
    r"#else\s+#define NOT_INLINED\s+#endif"
)
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}


class Platform(NamedTuple):
    int_bits: int
    long_bits: int
    macros: tuple[str, ...] = ()


AVR, ILP32, LP64 = Platform(16, 32, ("-D__AVR__",)), Platform(32, 32), Platform(32, 64)


class Scalar(NamedTuple):
    """An integer type. A `bool` has one bit, and a `float` is held as its bits."""

    bits: int
    signed: bool
    floating: bool = False

    @property
    def size(self) -> int:
        return -(-self.bits // 8)

    @property
    def ends(self) -> tuple[int, int]:
        low = -(1 << self.bits - 1) if self.signed else 0
        return low, low + (1 << self.bits) - 1

    def __str__(self) -> str:
        return f"{'' if self.signed else 'u'}int{self.bits}_t"


@dataclass(frozen=True)
class PointerTo:
    target: "CType"
    size: int = 8


@dataclass(frozen=True)
class ArrayOf:
    element: "CType"
    length: int

    @cached_property
    def size(self) -> int:
        return self.element.size * self.length


@dataclass(frozen=True)
class Struct:
    """Members by name, each with its offset. Padding has no cell, and cannot be read."""

    members: Mapping[str, tuple[int, "CType"]]
    size: int


CType = Scalar | PointerTo | ArrayOf | Struct
VOID, BOOL = Scalar(0, False), Scalar(1, False)
BYTE = Scalar(8, False)
# A `char` is signed on a PC and unsigned on an Arm, so it is held as its bits.
CHAR = Scalar(8, False, floating=True)


def cells(ctype: CType, start: int = 0) -> Iterator[tuple[int, Scalar | PointerTo]]:
    """Yield the offset and type of each scalar in an object."""
    if isinstance(ctype, ArrayOf):
        for at in range(ctype.length):
            yield from cells(ctype.element, start + at * ctype.element.size)
    elif isinstance(ctype, Struct):
        for offset, member in ctype.members.values():
            yield from cells(member, start + offset)
    else:
        yield start, ctype


def code_of(file: bytes) -> str:
    """Return a file's text with lines spliced, and a space for each comment, string and character."""
    return _LITERAL_OR_COMMENT.sub(" ", _SPLICE.sub("", file.decode("latin-1")))


def check_conditions(code: str) -> None:
    """Give up on conditional compilation, if some compiler could keep code that no platform here does."""
    for condition in _CONDITION.findall(_HARMLESS_BLOCKS.sub("", code)):
        for macro in re.findall(r"\b[A-Za-z_]\w*", condition):
            if not _KNOWN_MACRO.fullmatch(macro):
                raise GaveUp(f"its code depends on the macro {macro}")


def string_bytes(literal: str) -> bytes:
    """Return the bytes of a string literal, without its terminator."""
    if not re.fullmatch(r'"([ !#-\[\]-~]|\\[0-3][0-7]{2})*"', literal):
        raise GaveUp("a string has more than plain characters and octal escapes")
    return re.sub(rb"\\(...)", lambda escape: bytes([int(escape[1], 8)]), literal[1:-1].encode())


def parse(source_name: str, files: Mapping[str, bytes], platform: Platform) -> list[Any]:
    """Return the declarations of a translation unit."""
    with workspace(files) as folder:
        for name, text in _headers(platform).items():
            (path := folder / "_include" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        flags = "-E", "-std=c99", "-nostdinc", "-undef", "-I_include", *platform.macros
        outcome = run([*c_compiler(), *flags, source_name, "-o", "_unit.i"], folder, _SECONDS)
        if outcome.status != 0:
            raise GaveUp(f"it does not preprocess ({outcome.error_line})")
        text = (folder / "_unit.i").read_text(encoding="latin-1")
    try:
        return list(c_parser.CParser().parse(text).ext)
    except c_parser.ParseError as error:
        raise GaveUp(f"it is not plain C99 ({error})") from None


def _headers(platform: Platform) -> dict[str, str]:
    names = {8: "char", 16: "short", 32: "int" if platform.int_bits == 32 else "long", 64: "long long"}
    integers = ["#pragma once"]
    for bits, name in names.items():
        suffix = {"long": "L", "long long": "LL"}.get(name, "")
        integers += [f"typedef signed {name} int{bits}_t;", f"typedef unsigned {name} uint{bits}_t;"]
        for prefix, mark, highest in (
            ("", "", 2 ** (bits - 1) - 1),
            ("U", "u" * (bits >= platform.int_bits), 2**bits - 1),
        ):
            integers.append(f"#define {prefix}INT{bits}_MAX {highest}{mark}{suffix}")
            integers.append(f"#define {prefix}INT{bits}_C(n) n{f'##{mark}{suffix}' * bool(mark + suffix)}")
        integers.append(f"#define INT{bits}_MIN (-INT{bits}_MAX - 1)")
    reads = {"byte": 1, "word": 2, "dword": 4, "ptr": 0}
    flash = [f"#define pgm_read_{name}(at) {READ_FLASH}({size}, at)" for name, size in reads.items()]
    digits = 24 if platform == AVR else 53
    return {
        "stdint.h": "\n".join([*integers, ""]),
        "stddef.h": f"#pragma once\ntypedef unsigned {'long' * (platform == LP64)} size_t;\n",
        "stdbool.h": "#define bool _Bool\n#define true 1\n#define false 0\n",
        "float.h": f"#define FLT_MAX 3e38f\n#define DBL_MAX 1e308\n#define DBL_MANT_DIG {digits}\n",
        "avr/pgmspace.h": "\n".join([f"#define PROGMEM , {IN_FLASH}", *flash, ""]),
    }


class Types:
    """The types of a translation unit. `constant` evaluates an array's length."""

    def __init__(self, platform: Platform, constant: Callable[[Any], int]) -> None:
        self.platform, self._constant = platform, constant
        self.int, self.named = Scalar(platform.int_bits, True), dict[str, CType]()
        self.size = Scalar(64 if platform == LP64 else platform.int_bits, False)

    def of(self, node: Any) -> CType:
        """Return the type that a declarator names."""
        match node:
            case c_ast.Decl() | c_ast.Typename() | c_ast.TypeDecl() | c_ast.Typedef():
                return self.of(node.type)
            case c_ast.PtrDecl():
                return PointerTo(self.of(node.type))
            case c_ast.ArrayDecl():
                return ArrayOf(self.of(node.type), self._constant(node.dim) if node.dim else 0)
            case c_ast.Struct(decls=[_, *_]) if not any(member.bitsize for member in node.decls):
                members, size, strictest = {}, 0, 1
                for member in node.decls:
                    alignment = self._alignment(ctype := self.of(member))
                    members[member.name] = (offset := size + -size % alignment), ctype
                    size, strictest = offset + ctype.size, max(strictest, alignment)
                return Struct(members, size + -size % strictest)
            case c_ast.IdentifierType():
                return self.named.get(node.names[0]) or self._basic(node.names)
        raise GaveUp(f"it has a type that the proof does not know, at {node.coord}")

    def _alignment(self, ctype: CType) -> int:
        """An AVR pads nothing, and elsewhere a scalar lies at a multiple of its size."""
        if isinstance(ctype, ArrayOf):
            return self._alignment(ctype.element)
        if isinstance(ctype, Struct):
            return max(self._alignment(member) for _, member in ctype.members.values())
        return 1 if self.platform == AVR else max(1, ctype.size)

    def _basic(self, words: list[str]) -> Scalar:
        if words in (["void"], ["_Bool"]):
            return VOID if words == ["void"] else BOOL
        if "float" in words or "double" in words:
            return Scalar(32 if "float" in words else 64, False, floating=True)
        if not _INTEGER_WORDS.issuperset(words):
            raise GaveUp(f"it has the type {' '.join(words)}, which the proof does not know")
        widths = self.platform.int_bits, self.platform.long_bits, 64
        bits = 8 if "char" in words else 16 if "short" in words else widths[words.count("long")]
        return CHAR if words == ["char"] else Scalar(bits, "unsigned" not in words)

    def literal(self, text: str) -> tuple[int, Scalar]:
        """Return an integer constant, and the first type of its list in the standard that holds it."""
        if not (found := re.fullmatch(r"(0x[\da-f]+|\d+)([ul]*)", text.lower())):
            raise GaveUp(f"it computes with {text}, which is no integer")
        digits, suffix = found.groups()
        base = 16 if digits.startswith("0x") else 8 if digits.startswith("0") else 10
        value, signs = (
            int(digits, base),
            [False] if "u" in suffix else [True] if base == 10 else [True, False],
        )
        widths = (self.platform.int_bits, self.platform.long_bits, 64)[suffix.count("l") :]
        for ctype in (Scalar(bits, signed) for bits in widths for signed in signs):
            if value <= ctype.ends[1]:
                return value, ctype
        raise GaveUp(f"no type holds {text}")

    def promoted(self, ctype: Scalar) -> Scalar:
        return self.int if ctype.bits < self.int.bits else ctype

    def common(self, first: Scalar, second: Scalar) -> Scalar:
        """Apply the usual arithmetic conversions."""
        return max(self.promoted(first), self.promoted(second), key=lambda each: (each.bits, not each.signed))
