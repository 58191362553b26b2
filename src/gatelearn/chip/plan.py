"""Define `ChipPlan`, the one description from which a chip's Verilog and C are generated.

A plan holds the machine's automata, its PRNG and the degree of parallelism, and derives the constants that
both languages need. It refuses machines and sources that the chip cannot implement.
"""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from gatelearn.chip.prng import ChipPrng
from gatelearn.errors import InputError
from gatelearn.rng import LFSR, Cyclic, LFSRBank
from gatelearn.rng.source import is_whole
from gatelearn.tsetlin.automata import Automata
from gatelearn.tsetlin.design import Design
from gatelearn.tsetlin.exact.state import DrawThresholds
from gatelearn.tsetlin.patches import Patch

PREDICT, LEARN, LOAD, DUMP = range(4)  # the opcodes on the port `s_op`
WORD = 32  # the width of the load and dump streams, in bits
STATE_BITS = 16  # an automaton's state takes the lower half of such a word
ALL = "all"
_SUPPORTED_SETTINGS = ("T", "s", "boost", "clamp", "weighted", "coalesced", "patch", "max_literals")
_UNSUPPORTED_NAMES = {"scale": "regression", "multilabel": "multi-label targets", "L": "fuzzy clauses"}
_LIMITS = {
    "T": 2**15,
    "automata": 2**22,
    "automata at once": 2**14,
    "numbers in the ROM": 2**20,
    "bits of an image": 2**15,
    "window bits tested at once": 2**16,
    "clauses times positions": 2**22,
}


@dataclass(frozen=True)
class PatchBands:
    """A patch's positions in *bands* of `rows` whole rows. The chip tests a clause on one band per cycle."""

    patch: Patch
    rows: int

    @property
    def count(self) -> int:
        return -(-self.patch.places[0] // self.rows)

    @property
    def row_step(self) -> int:
        """The bits of the image from a position's corner to that of the position below."""
        return int(self.patch.stride[0] * math.prod(self.patch.image[1:]))

    @property
    def column_step(self) -> int:
        return int(self.patch.stride[1] * self.patch.image[2])

    @property
    def strip_bits(self) -> int:
        """The bits in the rows of the image that a band covers."""
        return (self.rows - 1) * self.row_step + self.patch.height * int(math.prod(self.patch.image[1:]))


@dataclass(frozen=True, eq=False)
class ChipPlan:
    """A Tsetlin machine and its PRNG, with the constants of their implementation."""

    automata: Automata
    prng: ChipPrng
    lanes: int | str  # input bits of one clause that are updated per cycle, or "all" for every clause at once
    identity: int = 0  # a CRC-32 of the model, apart from what it learns

    @classmethod
    def of(cls, automata: Automata, source: Any, lanes: int | str = 1) -> "ChipPlan":
        """Make a plan, or raise `InputError` if the chip cannot implement it."""
        plan = cls.unchecked(automata, source, lanes)
        plan._check_lanes()
        plan._check_size()
        plan._check_classes()
        return plan

    @classmethod
    def unchecked(cls, automata: Automata, source: Any, lanes: int | str) -> "ChipPlan":
        """Make a plan without checking its lanes, its size, or that it can draw a negative class."""
        _check_design(automata.design)
        if not isinstance(source, LFSR | LFSRBank | Cyclic):
            raise InputError(
                f"expected a random source that has hardware, got rng={source!r}; "
                "give one such as lfsr:16, bank:16 or cyclic:1000, or find one with `gatelearn size-rng`"
            )
        banks, clauses, _, features = automata.states.shape
        return cls(automata, ChipPrng(source, banks, clauses, features), lanes)

    @property
    def tag(self) -> int:
        """The 16-bit ID of this chip, which a dump has in the upper half of each state's word.

        It is never 0 or 0xFFFF, because the dumps of 0.2.0 have a sign extension there.
        """
        return 1 + self.identity % 0xFFFE

    @property
    def design(self) -> Design:
        return self.automata.design

    @property
    def kind(self) -> str:
        return "coalesced" if self.design.coalesced else "weighted" if self.design.weighted else "classic"

    @property
    def row_bits(self) -> int:
        """The bits of an example. With a patch, a clause sees only `prng.features` of them at a time."""
        return math.prod(self.design.patch.image) if self.design.patch else self.prng.features

    @property
    def bands(self) -> PatchBands:
        """With a patch, its bands: as many rows of positions as the lanes cover, and at least one."""
        assert self.design.patch
        tall, wide = self.design.patch.places
        bands = -(-tall // max(1, int(self.lanes) // wide))
        return PatchBands(self.design.patch, -(-tall // bands))  # the fewest rows that need no more bands

    @property
    def parallel(self) -> bool:
        return self.lanes == ALL

    @property
    def outputs(self) -> int:
        """The number of class sums. A machine for two classes may have only one."""
        return len(self.automata.weights)

    @property
    def classes(self) -> int:
        return max(2, self.outputs)

    @property
    def updates(self) -> int:
        """The class updates per example: one for its own class, and one for a negative class if any."""
        return min(2, self.outputs)

    @property
    def states(self) -> range:
        """The states of an automaton. It includes its literal in the states from 0 up."""
        return range(-self.automata.n_states, self.automata.n_states)

    @cached_property
    def max_weight(self) -> int:
        return self.design.rule(self.automata.n_states, self.prng.clauses, self.prng.features).max_weight

    @property
    def learns_weights(self) -> bool:
        return self.design.weighted or self.design.coalesced

    @property
    def weights(self) -> range:
        return range(-self.max_weight, self.max_weight + 1)

    @cached_property
    def select_limits(self) -> list[int]:
        """The highest raw number that selects a clause with probability k / 2T, for k from 0 to 2T."""
        return [self.prng.limit(threshold) for threshold in self._thresholds.select.tolist()]

    @cached_property
    def class_limits(self) -> list[int]:
        """For each class, the highest raw number that draws that class or a lower one."""
        return [self.prng.limit(start - 1) for start in self._thresholds.class_starts[1:].tolist()]

    @property
    def rare_limit(self) -> int:
        """The highest raw number that passes the probability 1 / s."""
        return self.prng.limit(self._thresholds.rare)

    @property
    def reward_limit(self) -> int:
        """The highest raw number that passes the probability (s - 1) / s."""
        return self.prng.limit(self._thresholds.reward)

    @cached_property
    def _thresholds(self) -> DrawThresholds:
        return DrawThresholds.of(self.prng.source, self.design.T, self.design.s, self.outputs)

    def _check_lanes(self) -> None:
        lanes, prng = self.lanes, self.prng
        if self.design.patch and not (is_whole(lanes) and 1 <= int(lanes) <= prng.features):
            raise InputError(
                f"expected lanes from 1 to the {prng.features} bits of a patch and its place, got {lanes!r}"
            )
        if not (self.parallel or (is_whole(lanes) and 1 <= int(lanes) <= prng.features)):
            raise InputError(
                f"expected lanes from 1 to the {prng.features} input bits, or all, got {lanes!r}"
            )
        if prng.serial and lanes != 1:
            raise InputError(
                f"expected lanes=1 with {prng.source}, which gives one number at a time, got {lanes}; "
                "a bank, such as bank:16, can feed any number of lanes"
            )

    def _check_size(self) -> None:
        source, count = self.prng.source, self.automata.states.size
        sizes = self.design.T, count, count * self.parallel, source.period * isinstance(source, Cyclic)
        convolution = 0, 0, 0
        if patch := self.design.patch:
            tall, wide = patch.places
            convolution = (
                self.row_bits,
                self.bands.rows * wide * patch.window_bits,
                self.prng.clauses * tall * wide,
            )
        for (name, limit), size in zip(_LIMITS.items(), sizes + convolution, strict=True):
            if size > limit:
                raise InputError(f"expected at most {limit:,} as a chip's {name}, got {size:,}; choose fewer")

    def _check_classes(self) -> None:
        """Refuse a source that never gives a negative class, on which the chip would draw for ever."""
        source = self.prng.source
        numbers = source.numbers(min(self._thresholds.max_misses, 2**20)).astype(np.int64)
        drawn = set(np.unique(numbers * self.outputs // source.scale).tolist()) - {self.outputs}
        if self.outputs > 1 and len(drawn) < 2:
            raise InputError(
                f"expected {source!r} to give a class other than an example's own, but it gives "
                f"{len(drawn)} of the {self.outputs} classes; use a longer or finer source"
            )


def stream_ports(plan: ChipPlan) -> list[tuple[str, int, bool]]:
    """List the name, width and direction (True for an input) of each port but `clk` and `rst`.

    There are four valid/ready streams: commands on `s_`, answers on `m_`, loads on `l_` and dumps on `d_`.
    """
    label = (plan.classes - 1).bit_length()
    streams = {
        "s": (True, {"op": 2, "features": plan.row_bits, "label": label}),
        "m": (False, {"class": label}),
        "l": (True, {"data": WORD}),
        "d": (False, {"data": WORD}),
    }
    return [
        (f"{prefix}_{name}", bits, is_input != (name == "ready"))
        for prefix, (is_input, data) in streams.items()
        for name, bits in ({"valid": 1, "ready": 1} | data).items()
    ]


def _check_design(design: Design) -> None:
    changed = (field.name for field in fields(design) if getattr(design, field.name) != field.default)
    if unsupported := [
        _UNSUPPORTED_NAMES.get(name, name) for name in changed if name not in _SUPPORTED_SETTINGS
    ]:
        raise InputError(
            f"expected a classic, weighted or coalesced classifier, got one with {', '.join(unsupported)}, "
            "which the chip does not have; train without that"
        )
