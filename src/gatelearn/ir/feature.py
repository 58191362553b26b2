"""Describe one input of a circuit: its grid of readings, and the type of the port that carries it."""

import re
from dataclasses import dataclass
from fractions import Fraction

from gatelearn.errors import InputError

_PORT_WIDTHS = (8, 16, 32)
_MIN_HEADROOM = 96  # so that only a range of small numbers gets a single byte
_QUIET_NAN = 0x7FC0_0000
FLOAT_MAGNITUDE = 0x7FFF_FFFF  # all bits but the sign
FLOAT_INFINITY = 0x7F80_0000


def as_fraction(number: float) -> Fraction:
    """Return the number that a float64 stands for: 1/10 for 0.1, and 1/3 for 0.3333333333333333."""
    typed = Fraction(repr(float(number)))
    if typed.denominator <= 10**9 or float(f"{number:.12g}") == number:
        return typed
    simple = typed.limit_denominator(10**7)
    return simple if float(simple) == number else typed


@dataclass(frozen=True)
class PortType:
    """The type of a Verilog port, of 1 to 32 bits. A `floating` one carries an IEEE 754 float32.

    The C field is the smallest standard type that holds it.
    """

    bits: int
    signed: bool
    floating: bool = False

    @classmethod
    def parse(cls, text: str) -> "PortType":
        """Return the type that a text such as "uint12", "int16" or "float32" names."""
        if text.lower() == "float32":
            return cls(32, signed=True, floating=True)
        match = re.fullmatch(r"(u?)int([1-9][0-9]?)", text.lower())
        if not match or int(match[2]) > 32:
            raise InputError(
                f"expected a port type of 1 to 32 bits, such as uint12, int16 or float32, got {text!r}"
            )
        return cls(int(match[2]), signed=not match[1])

    @classmethod
    def holding(cls, low: int, high: int, missing: bool = False) -> "PortType":
        """Return the type for a range that the user states: the smallest with a quarter of it to spare."""
        headroom = (high - low) // 4 + 1
        # A range that starts at 0 or above is taken for a count or a level, which has no sign.
        choices = [cls(bits, signed=low < 0) for bits in _PORT_WIDTHS]
        is_byte = low >= 0 and high == 255 and not missing  # it came from a byte, and cannot grow
        for port in choices:
            if is_byte or port.holds(low - headroom if port.signed else low, high + headroom, missing):
                return port
        return choices[-1]

    @classmethod
    def around(cls, low: int, high: int, missing: bool = False) -> "PortType":
        """Return the type for a range seen in data: signed, and with headroom for readings not yet seen."""
        headroom = max(high - low, max(-low, high) // 2, _MIN_HEADROOM)
        for bits in _PORT_WIDTHS:
            if (port := cls(bits, signed=True)).holds(low - headroom, high + headroom, missing):
                return port
        return port if low < 0 or port.holds(low, high, missing) else cls(32, signed=False)

    @property
    def field(self) -> "PortType":
        """The standard type of the C field."""
        return PortType(min(bits for bits in _PORT_WIDTHS if bits >= self.bits), self.signed, self.floating)

    @property
    def low(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def high(self) -> int:
        return self.low + (1 << self.bits) - 1

    @property
    def missing_value(self) -> int:
        """The port value that marks a missing reading, on a feature that may have one."""
        if self.floating:
            return _QUIET_NAN
        return self.low if self.signed else self.high

    def holds(self, low: int, high: int, missing: bool) -> bool:
        """Return whether the port can carry `low..high` and, if `missing`, a separate mark for that."""
        return self.low <= low and high <= self.high and not (missing and low <= self.missing_value <= high)

    def __str__(self) -> str:
        return "float32" if self.floating else f"{'' if self.signed else 'u'}int{self.bits}"


@dataclass(frozen=True)
class Feature:
    """One input, whose *points* `low..high` stand for the readings `origin + step * point`.

    That sum is exact, and rounded once: 7 steps of 0.1 are 0.7. `wire` is the type of its port.
    With `missing`, the point `high + 1` is a missing value. With `categories`, a point is an index into them.
    A `whole` feature's readings are its points, so a device needs no floating point for it.
    On a float32 port, a point is the reading's bits, with the magnitude of a negative one inverted, so that
    points are in the order of their readings.
    """

    name: str
    low: int
    high: int
    wire: PortType
    step: float = 1.0
    origin: float = 0.0
    missing: bool = False
    categories: tuple[str, ...] = ()
    whole: bool = True

    @classmethod
    def float32(cls, name: str, missing: bool = False) -> "Feature":
        """Return the feature of every finite float32."""
        return cls(name, -FLOAT_INFINITY, FLOAT_INFINITY - 1, PortType.parse("float32"), missing=missing)

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise InputError(f"{self.name!r}: expected low <= high, got {self.low}..{self.high}")
        if not 0 < self.step < float("inf"):
            raise InputError(f"{self.name!r}: expected a step above 0, got {self.step}")
        if not self.wire.holds(self.low, self.high, self.missing):
            raise InputError(
                f"{self.name!r} needs the port values {self.low}..{self.high}"
                f"{' and one for missing values' if self.missing else ''}, but {self.wire} holds "
                f"{self.wire.low}..{self.wire.high}; use a wider type or a coarser scale"
            )

    @property
    def offset(self) -> float:
        """The port value of the reading 0, so that a reading is `(value - offset) * step`."""
        offset = float(-as_fraction(self.origin) / as_fraction(self.step))
        short = float(f"{offset:.13g}")  # `origin` was rounded to float64
        return short if abs(short - offset) <= 1e-15 * abs(offset) else offset

    @property
    def port_range(self) -> tuple[int, int]:
        """The lowest and highest value of the port, without the one that marks a missing value."""
        port = self.wire
        return port.low + (self.missing and port.signed), port.high - (self.missing and not port.signed)

    @property
    def top(self) -> int:
        """The highest point, including the one for a missing value."""
        return self.high + self.missing

    @property
    def size(self) -> int:
        return self.top - self.low + 1

    @property
    def bits(self) -> int:
        """The width of the core's code, `point - low`."""
        return max(1, (self.size - 1).bit_length())
