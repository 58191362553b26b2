"""What trees test, laid out so that a table can name it by a number."""

from collections.abc import Sequence
from typing import NamedTuple

from gatelearn.targets.c.body import Body
from gatelearn.targets.c.integers import integer_type, number, unsigned_type
from gatelearn.targets.c.trees import Test
from gatelearn.targets.text import c_type


def condition(body: Body, test: Test) -> str:
    if test.of_bit:
        return f"{body.code(test.operand)} >> {test.bound} & 1u"
    return f"{body.values[test.operand]} >= {number(test.bound)}"


class Operands(NamedTuple):
    kind: str
    pattern: str  # reads the operand whose number fills the gap
    of_bits: bool  # every test is of a bit, and its bound is the bit's place
    numbered: dict[Test, tuple[int, int]]  # test -> (the number of its operand, its bound)

    def read(self, at: str | int) -> str:
        return self.pattern.format(at)

    def holds(self, at: str | int, bound: str) -> str:
        return f"{self.read(at)} >> {bound} & 1u" if self.of_bits else f"{self.read(at)} >= {bound}"


def lay_out(body: Body, tests: Sequence[Test], name: str) -> Operands:
    """Fields of one type are read where they lie. Anything else is copied to an array first."""
    distinct, (kind, *other_kinds) = (
        list(dict.fromkeys(tests)),
        {c_type(feature.wire) for feature in body.box},
    )
    if kind != "float" and not other_kinds and all(test.operand in body.unclamped for test in distinct):
        pattern = f"*(const {kind} *)(const void *)((const char *)input + sizeof({kind}) * {{}})"
        return Operands(
            kind,
            pattern,
            False,
            {test: (body.graph[test.operand].values[0], test.bound) for test in distinct},
        )

    of_bits, values, numbered = all(test.of_bit for test in distinct), dict[str, int](), {}
    for test in distinct:
        value, bound = body.code(test.operand) if of_bits else body.values[test.operand], test.bound
        if test.of_bit and not of_bits:
            value, bound = f"({condition(body, test)})", 1
        numbered[test] = values.setdefault(value, len(values)), bound
    if of_bits:
        kind = unsigned_type(
            max(body.graph[test.operand].high - body.graph[test.operand].low for test in distinct)
        )
    else:
        ends = [end for test in distinct for end in body.ends(test.operand)]
        kind = (
            "int32_t" if min(ends) == -(2**31) and max(ends) < 2**31 else integer_type(min(ends), max(ends))
        )
    body.declare(kind, f"{name}[]", f"{{{', '.join(f'({kind}){value}' for value in values)}}}")
    return Operands(kind, f"{name}[{{}}]", of_bits, numbered)
