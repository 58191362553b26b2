"""Refuse RTL whose text may give x or z, or may simulate otherwise than it synthesises.

Elaboration shows neither, so a proof of the elaborated logic holds only for text that passes these checks.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain

_DIRECTIVE = re.compile(rb"`(?!default_nettype)\w+")
_PRAGMA = re.compile(rb"(?:/\*|//)\s*(?:synopsys|synthesis|pragma)")
_VHDL_PRAGMA = re.compile(
    rb'^[^"\n]*?(?:--|/\*)\s*(?:synopsys|synthesis|pragma|rtl_synthesis)', re.IGNORECASE | re.MULTILINE
)
_NOT_CODE = re.compile(rb'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?|\\\S+', re.DOTALL)
# Parameters and functions are folded into ranges and conditions, where an x would vanish without a warning.
_MAY_GIVE_X = re.compile(
    rb"(?i:'\s*s?[bodh]\s*[\da-f_]*[xz?]\w*)|[/%]|\*\*"
    rb"|\b(?:(?:buf|not|r?tran)if[01]|r?[cnp]mos|parameter|localparam|specparam|function|task)\b"
)
# Yosys ignores delays and the order in which processes run, where a simulator does not.
_ATTRIBUTE = re.compile(rb"\(\*(?!\s*\)).*?\*\)", re.DOTALL)
_NUMBER = rb"\s*(?:\d*'s?[bodh])?[\da-f_]+\s*"
_ROM_CONTENTS = re.compile(rb"\binitial\s+begin(?:\s*\w+\[\d+\]\s*=%s;)*\s*end\b" % _NUMBER)
_CONTINUOUS = re.compile(rb"\b(?:wire|assign)\b[^;]*;|\breg\b[^;=]*=%s;" % _NUMBER)
_REGS = re.compile(rb"\breg\b\s*(?:signed\s*)?(?:\[[^]]*\]\s*)?(\w+(?:\s*,\s*\w+)*)")
_CONCATENATED = re.compile(rb"\bassign\s*\{\s*([^=;]*)=")
_PART_SELECT = re.compile(rb"\breg\b[^;]*;|\b(\w+)\[(\d{1,9}):(\d{1,9})\]")  # no memory's range is one
_BLOCKING = re.compile(rb"=(?<![<>=!]=)(?!=)")
_UNCLOCKED = re.compile(rb"\binitial\b|\balways\b(?!\s*@\s*\(\s*(?:pos|neg)edge\b)")
# GHDL ignores delays too, reads 'H' as '1', and passes over sensitivity lists.
_VHDL_COMMENT = re.compile(rb"""('.'|"[^"\n]*")|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_VHDL_UNSYNTHESISED = re.compile(
    rb"""\b(?:after|wait)\b|'[UXZWLH-]'|"[\dA-F_]*[UXZWLH-][\dA-FUXZWLH_-]*["]""", re.IGNORECASE
)
_VHDL_PROCESS = re.compile(rb"\bprocess\s*\(([^)]*)\)(.*?)\bend\s+(?:postponed\s+)?process\b", re.DOTALL)
_VHDL_SIGNALS = re.compile(rb"\bsignal\s([^:]*):|[;(]([\w\s,]+):\s*(?:in|out|inout|buffer)\b")
_VHDL_CLOCK = re.compile(rb"_edge\s*\(\s*(\w+)|\b(\w+)\s*'\s*event\b")
_VHDL_TARGET = re.compile(rb"(?:;|\b(?:begin|then|else)\b)\s*\w+(?=\s*(?:\([^()]*\)\s*)?<=)")


def check_verilog_text(source: bytes) -> None:
    """Raise ValueError for Verilog that Yosys's netlist cannot stand for."""
    _refuse_tool_dependence(source)
    if found := _MAY_GIVE_X.search(code := without_comments(source)):
        raise ValueError(f"it holds `{found[0].decode():.40}`, which may give x or z")
    _refuse_mismatch(code)


def check_vhdl_text(sources: Sequence[bytes]) -> None:
    """Raise ValueError for a pragma in any of the files, or if the first may simulate otherwise."""
    if any(map(_VHDL_PRAGMA.search, sources)):
        raise ValueError("tools differ on what its pragma means")
    _refuse_vhdl_mismatch(sources[0])


def without_comments(source: bytes) -> bytes:
    """Return the Verilog without its comments, strings and escaped names."""
    return _NOT_CODE.sub(b" ", source)


def _refuse_tool_dependence(source: bytes) -> None:
    """Raise ValueError for a directive or pragma, on which simulators and synthesis tools may differ."""
    for found in (*_DIRECTIVE.finditer(source), *_PRAGMA.finditer(source)):
        line = source[source.rfind(b"\n", 0, found.start()) + 1 : found.start()]
        if not (found[0].startswith(b"//") and b'"' in line):  # a label, quoted in a comment
            raise ValueError(f"tools differ on what {found[0].decode()!r} means")


def _refuse_mismatch(code: bytes) -> None:
    """Raise ValueError for Verilog, without its comments, that may simulate otherwise than it synthesises."""
    if b"#" in code:
        raise ValueError("it holds a `#` delay, which synthesis ignores")
    # Yosys warns of a `reg` that is assigned alone, but not of one in a concatenation.
    if regs := _names([_REGS.findall(code)]) & _names([_CONCATENATED.findall(code)]):
        raise ValueError(f"the reg {min(regs).decode():.60} has a continuous assignment")
    for name, left, right in _PART_SELECT.findall(code):
        if name and int(left) < int(right):
            raise ValueError(f"a select of {name.decode():.60} is reversed, which simulators refuse")
    procedural = _CONTINUOUS.sub(b";", _ROM_CONTENTS.sub(b" ", _ATTRIBUTE.sub(b" ", code)))
    if found := _UNCLOCKED.search(procedural):
        raise ValueError(f"it holds an `{found[0].decode()}` block that has no clock and fills no ROM")
    if found := _BLOCKING.search(procedural):
        statement = b" ".join(procedural[: found.end()].rpartition(b";")[2].split()[-2:]).decode("latin-1")
        raise ValueError(f"`{statement:.60}` is neither a continuous nor a non-blocking assignment")


def _refuse_vhdl_mismatch(source: bytes) -> None:
    """Raise ValueError for VHDL that may simulate otherwise than it synthesises."""
    code = _VHDL_COMMENT.sub(lambda found: found[1] or b" ", source)
    if found := _VHDL_UNSYNTHESISED.search(code):
        raise ValueError(f"a simulator and synthesis differ on its {found[0].decode():.40}")
    signals = _names(_VHDL_SIGNALS.findall(code := code.lower()))
    for sensitive, body in _VHDL_PROCESS.findall(code):
        needed = _names(_VHDL_CLOCK.findall(body)) or signals & _names([[_VHDL_TARGET.sub(b" ", body)]])
        if b"all" not in (listed := _names([[sensitive]])) and (missing := needed - listed):
            raise ValueError(f"a process reads {min(missing).decode():.60}, and is not sensitive to it")


def _names(matches: Iterable[Iterable[bytes]]) -> set[bytes]:
    """Return the identifiers in all groups of these matches."""
    return set(re.findall(rb"\w+", b" ".join(chain(*matches))))
