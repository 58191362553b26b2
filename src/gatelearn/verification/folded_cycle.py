"""Specify one clock cycle of a folded module as gates, for `folded` to prove the written file against.

This is the machine whose microcode `microcode` runs. A flag for each phase says what the cycle does: take a
row, load a port, start, decode an operation, execute it, store a total, or answer. A term passes through
summing, multiplying and adding, and a split through reading and testing.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gatelearn.backends.hdl.syntax import input_ports, output_ports
from gatelearn.eda.elaboration import PortPins
from gatelearn.ir.aig import FALSE, TRUE, AigBuilder
from gatelearn.ir.arithmetic import Word, constant_word, greater, mux_word, weighted_sum
from gatelearn.ir.circuit import Circuit
from gatelearn.verification.microcode import OPERATIONS, Row

# Each ROM's register, and the fields of its words.
ROMS = {
    "calls": ("call", "start base"),
    "operations": ("operation", "code reads last offset number"),
    "terms": ("term", "weight gap last"),
    "splits": ("split", "offset bound flips near_ends near far_ends far"),
    "entries": ("entry", "value"),
}


class FieldHint(NamedTuple):
    """A field lies in a word from bit `low` on, or without a `low` is the `constant`."""

    bits: int
    signed: bool
    low: int | None
    constant: int

    def read(self, word: int) -> int:
        value = (self.constant if self.low is None else word >> self.low) % 2**self.bits
        return value - (value >> (self.bits - 1) << self.bits) * self.signed


FieldHints = Mapping[str, Mapping[str, FieldHint]]  # by ROM and field


class UnexpectedModule(Exception):
    """The module lacks something that the machine has. The message completes "the file ..."."""


class MachineCycle:
    """Builds the specification of one clock cycle: the outputs, and each register's and memory's inputs.

    The machine has only the parts that its operations need. A register is as wide as the file has it, so the
    widths on which `microcode` relies are checked here.
    """

    def __init__(
        self,
        gates: AigBuilder,
        now: Mapping[str, Word],
        ports: Mapping[str, PortPins],
        hints: FieldHints,
        roms: Mapping[str, Sequence[Row]],
    ) -> None:
        self._gates, self._now, self._ports, self._hints, self._roms = gates, now, ports, hints, roms
        self.bits = {name.removesuffix(".q"): len(word) for name, word in now.items() if name.endswith(".q")}
        self.roms_read: list[str] = []
        self.beats = self.loaded = 0
        self._given: dict[str, Word] = {}
        self._used = {row["code"] for row in roms["operations"]}
        if not self._used <= {*range(len(OPERATIONS))}:
            raise UnexpectedModule("has an unknown operation")

    def build(self, circuit: Circuit, beat_bits: int | None) -> None:
        self._check_interface(circuit, beat_bits)
        port, arrives, is_empty, is_loaded = self._take_row(circuit, beat_bits)
        begins = self._sequence(arrives, is_empty, is_loaded)
        operand = self._operand()
        address = self._sum(self._register("base"), self._offset())
        if self._uses("dot look"):
            address = self._mux(self._flag("summing"), self._read_terms(address), address)
        self._keep_values(port, address)
        self._accumulate(begins, operand)
        self._give_answer(circuit)

    def outputs(self) -> Word:
        """Return the literals of the file's outputs, in its order."""
        pins = {name: own.bits for name, own in self._ports.items() if own.direction == "output"}
        if odd := sorted(pins.items() ^ {name: len(word) for name, word in self._given.items()}.items()):
            raise UnexpectedModule(f"has other ports or registers than expected, at {odd[0][0]}")
        return [bit for name in pins for bit in self._given[name]]

    def _check_interface(self, circuit: Circuit, beat_bits: int | None) -> None:
        expected = {name: PortPins("input", 1) for name in ("clk", "rst", "s_valid", "m_ready")}
        expected |= {name: PortPins("output", 1) for name in ("s_ready", "m_valid")}
        expected |= {port.name: PortPins("output", port.bits, port.signed) for port in output_ports(circuit)}
        rows = {port.name: PortPins("input", port.bits, port.signed) for port in input_ports(circuit.box)}
        expected |= {"s_data": PortPins("input", beat_bits)} if beat_bits else rows
        if odd := sorted(expected.items() ^ {item for item in self._ports.items() if "." not in item[0]}):
            raise UnexpectedModule(f"has other ports or registers than expected, at {odd[0][0]}")

    def _take_row(self, circuit: Circuit, beat_bits: int | None) -> tuple[Word, int, int, int]:
        """Return the next port to load, and whether ports arrive, it is their last, and it is the row's."""
        ports, (reset,), loading = input_ports(circuit.box), self._now["rst"], self._flag("loading")
        self._given["s_ready"] = [ready := self._all(self._flag("taking"), reset ^ 1)]
        arrives = taken = self._all(ready, *self._now["s_valid"])
        signed = any(port.signed for port in ports)
        bits = max(port.bits + (signed > port.signed) for port in ports)
        self.beats = 1 + ports[-1].high // beat_bits if beat_bits else 1
        inputs = self._now["s_data"] if beat_bits else [bit for port in ports for bit in self._now[port.name]]
        if (
            beat_bits
            and not beat_bits % bits
            and {(port.bits, port.signed) for port in ports} == {(bits, signed)}
        ):
            self.loaded = self.beats * beat_bits // bits
        else:
            if beat_bits and self.beats > 1:
                inputs, beat = (
                    [*self._register("earlier", (self.beats - 1) * beat_bits), *inputs],
                    self._register("beat"),
                )
                is_whole = self._equals(beat, self.beats - 1)
                arrives = self._all(taken, is_whole)
                self._load("earlier", (taken, inputs[beat_bits:]))
                self._load("beat", (self._any(reset, arrives), []), (taken, self._following(beat)))
            inputs = [
                bit for port in ports for bit in _fit(inputs[port.low : port.high + 1], bits, port.signed)
            ]
            self.loaded = len(ports)
        row, slots = self._register("row", len(inputs)), len(inputs) // bits
        self._load("row", (arrives, inputs), (loading if slots > 1 else FALSE, row[bits:]))
        is_empty = is_loaded = self._equals(self._register("target"), self.loaded - 1)
        if 1 < slots < self.loaded:
            is_empty = self._equals(self._register("slot"), slots - 1)
            self._load("slot", (loading, self._following(self._register("slot"))), (TRUE, []))
        elif slots < self.loaded:
            is_empty = TRUE
        if not bits + (not signed) <= len(self._register("fetched")) <= len(self._register("total")):
            raise UnexpectedModule("has values that are narrower than a port, or wider than the total")
        return _fit(row[:bits], self.bits["fetched"], signed), arrives, is_empty, is_loaded

    def _sequence(self, arrives: int, is_empty: int, is_loaded: int) -> int:
        """Step through the phases, the calls and the operations. Return whether a call begins."""
        flag, code, every, some = self._flag, self._is, self._all, self._any
        (reset,), (is_taken,), (last,) = (
            self._now["rst"],
            self._now["m_ready"],
            self._field("operations", "last"),
        )
        loading, decoding, executing, storing = map(flag, ("loading", "decoding", "executing", "storing"))
        begins = some(flag("starting"), every(storing, flag("is_final") ^ 1))
        done, executes = (
            every(executing, code("times") ^ 1),
            [every(decoding, code("dot look walk pick") ^ 1)],
        )
        phases: dict[str, int] = {}
        if self._uses("dot look times"):
            summing = flag("summing") if self._uses("dot look") else FALSE
            phases |= {
                "multiplying": some(summing, every(executing, code("times"))),
                "adding": flag("multiplying"),
            }
            done = some(done, every(flag("adding"), flag("multiplying") ^ 1))
        if self._uses("dot look"):
            goes_on = every(flag("summing"), self._field("terms", "last")[0] ^ 1)
            phases["summing"] = some(every(decoding, code("dot look")), goes_on)
        if self._uses("walk pick"):
            at_leaf, testing = self._walk(), flag("testing")
            phases["reading"] = some(every(decoding, code("walk pick")), every(testing, at_leaf ^ 1))
            phases["testing"] = flag("reading")
            executes.append(every(testing, at_leaf, code("walk")))
            if self._uses("pick"):
                phases["fetching"] = every(testing, at_leaf, code("pick"))
                executes.append(flag("fetching"))
        phases |= {
            "loading": some(arrives, every(loading, is_empty ^ 1)),
            "starting": every(loading, is_loaded),
            "decoding": (proceeds := some(begins, every(done, last ^ 1))),
            "executing": some(*executes),
            "storing": every(done, last),
            "answering": some(every(storing, flag("is_final")), every(flag("answering"), is_taken ^ 1)),
        }
        for name, following in phases.items():
            self._load(name, (TRUE, [every(following, reset ^ 1)]))
        waits = every(flag("taking"), arrives ^ 1), every(loading, is_empty, is_loaded ^ 1)
        self._load("taking", (TRUE, [some(reset, *waits, every(flag("answering"), is_taken))]))

        call_at, operation_at = self._pointer("call_at", "calls"), self._pointer("operation_at", "operations")
        is_last = self._equals(call_at, len(self._roms["calls"]) - 1)
        self._read("calls", TRUE, call_at)
        self._load("call_at", (some(reset, every(begins, is_last)), []), (begins, self._following(call_at)))
        self._load("is_final", (begins, [is_last]))
        self._load(
            "base", (begins, self._field("calls", "base", len(self._register("base", self.bits["target"]))))
        )
        start = self._field("calls", "start", len(operation_at))
        self._load("operation_at", (proceeds, at := self._mux(begins, start, self._following(operation_at))))
        self._read("operations", proceeds, at)
        return begins

    def _walk(self) -> int:
        """Step through the splits. Return whether the branch that is taken ends in a leaf."""
        fetched, split_at = self._register("fetched"), self._register("split_at")
        if len(self._rom("splits")) > 2 ** len(split_at):
            raise UnexpectedModule("has more splits than it can address")
        self._load("bound", (TRUE, self._field("splits", "bound", len(fetched))))
        falls_short = self._exceeds(self._register("bound", len(fetched)), fetched)
        goes_near = self._gates.xor(falls_short, *self._field("splits", "flips"))
        ends = {side: self._field("splits", f"{side}_ends") for side in ("near", "far")}
        for side, (is_leaf,) in ends.items():
            start = self._mux(is_leaf, [], split_at)
            self._load(side, (TRUE, self._sum(start, self._field("splits", side, len(split_at)))))
        branch = self._mux(goes_near, *(self._register(side, len(split_at)) for side in ends))
        at = self._mux(self._flag("decoding"), self._field("operations", "number", len(split_at)), branch)
        moves = self._any(self._flag("decoding"), self._flag("testing"))
        self._load("split_at", (moves, at))
        self._read("splits", moves, at[: _address_bits(len(self._roms["splits"]))])
        return self._mux(goes_near, *ends.values())[0]

    def _operand(self) -> Word:
        width, (reads,) = self.bits["total"], self._field("operations", "reads")
        fetched = _fit(self._register("fetched"), width, True)
        return self._mux(reads, fetched, self._field("operations", "number", width))

    def _offset(self) -> Word:
        width = self.bits["base"]
        offset = self._field("operations", "offset", width)
        if self._uses("pick"):
            offset = self._mux(self._flag("fetching"), _fit(self._register("split_at"), width), offset)
        if self._uses("walk pick"):
            offset = self._mux(self._flag("reading"), self._field("splits", "offset", width), offset)
        return offset

    def _read_terms(self, address: Word) -> Word:
        """Step through the terms. Return the address of this one's value."""
        term_at, pointer = self._pointer("term_at", "terms"), self._register("pointer", len(address))
        moves = self._any(decoding := self._flag("decoding"), self._flag("summing"))
        at = self._mux(decoding, self._field("operations", "number", len(term_at)), self._following(term_at))
        following = self._sum(pointer, self._field("terms", "gap", len(pointer)))
        self._load("term_at", (moves, at))
        self._load("pointer", (decoding, address), (moves, following))
        self._read("terms", moves, at)
        return pointer

    def _keep_values(self, port: Word, address: Word) -> None:
        target, loading = self._register("target"), self._flag("loading")
        writes, stored = self._any(loading, self._flag("storing")), self._register("total")[: len(port)]
        self._load("fetched", (writes ^ 1, self._word("values.RD_DATA", len(port))))
        restarts = self._any(*self._now["rst"], self._flag("answering"))
        self._load("target", (restarts, []), (writes, self._following(target)))
        self._drive_read_port("values", address)
        self._given |= {
            "values.WR_CLK": self._now["clk"],
            "values.WR_EN": [writes] * len(port),
            "values.WR_ADDR": self._mux(writes, target, []),
            "values.WR_DATA": self._mux(writes, self._mux(loading, port, stored), []),
        }

    def _addend(self, operand: Word) -> Word:
        """Multiply, or look up, and return what the total may have added to it."""
        width, fetched, addend = len(operand), self._register("fetched"), operand
        if self._uses("walk"):
            addend = self._mux(self._is("walk"), _fit(self._register("split_at"), width), addend)
        if self._uses("dot look times"):
            bits = len(weight := self._register("weight"))
            if bits > width:
                raise UnexpectedModule("has weights that are wider than the total")
            own = self._field("terms", "weight", bits) if self._uses("dot look") else operand[:bits]
            times = self._flag("summing") ^ 1 if self._uses("times") and self._uses("dot look") else FALSE
            self._load("weight", (times, operand[:bits]), (TRUE, own))
        if self._uses("dot times"):
            self.bits["factor"] = bits = min(width, self._ports.get("multiplier0.B", PortPins("", 1)).bits)
            factor = self._mux(self._is("times"), self._register("total")[:bits], _fit(fetched, bits, True))
            self._given |= {"multiplier0.A": weight, "multiplier0.B": factor}
            self._load("product", (TRUE, self._word("multiplier0.Y", width)))
            addend = self._mux(self._flag("adding"), self._register("product", width), addend)
        if self._uses("look"):
            bits = _address_bits(len(self._rom("entries")))
            self._read("entries", TRUE, self._sum(_fit(weight, bits, True), _fit(fetched, bits, True)))
            addend = self._mux(self._is("look"), self._field("entries", "value", width), addend)
        return addend

    def _accumulate(self, begins: int, operand: Word) -> None:
        total, executing = self._register("total"), self._flag("executing")
        added, exceeds = self._sum(total, self._addend(operand)), self._exceeds(operand, total)
        clears = self._all(self._flag("multiplying"), self._is("times")) if self._uses("times") else FALSE
        results = [
            (self._is("add walk pick"), added),
            (self._all(self._is("max challenge"), exceeds), operand),
        ]
        results.append((self._all(self._is("min"), exceeds ^ 1), operand))
        if self._uses("challenge winner"):
            winner = self._register("winner")
            challenger, counts = (
                self._register("challenger", len(winner)),
                self._all(executing, self._is("challenge")),
            )
            self._load("challenger", (begins, [TRUE]), (counts, self._following(challenger)))
            self._load("winner", (begins, []), (self._all(counts, exceeds), challenger))
            results.append((self._is("winner"), _fit(winner, len(total))))
        shifts = (row["number"] for row in self._roms["operations"] if OPERATIONS[row["code"]] == "shift")
        shifted, places = total, max(1, max(shifts, default=0).bit_length())
        for place, bit in enumerate(self._field("operations", "number", places)):
            shifted = self._mux(
                bit, _fit(shifted[min(2**place, len(total) - 1) :], len(total), True), shifted
            )
        results += [(self._is("shift"), shifted), (self._is("parity"), total[:1])]
        self._load(
            "total",
            (self._any(begins, clears), []),
            (self._flag("adding") if self._uses("dot look times") else FALSE, added),
            *((self._all(executing, condition), result) for condition, result in results),
        )

    def _give_answer(self, circuit: Circuit) -> None:
        each = max(port.bits for port in output_ports(circuit))
        answer = self._register("answer", each * len(output_ports(circuit)))
        self._load(
            "answer", (self._flag("storing"), [*answer[each:], *_fit(self._register("total"), each, True)])
        )
        self._given["m_valid"] = [self._flag("answering")]
        self._given |= {
            port.name: answer[at * each :][: port.bits] for at, port in enumerate(output_ports(circuit))
        }

    def _uses(self, names: str) -> bool:
        return any(OPERATIONS.index(name) in self._used for name in names.split())

    def _is(self, names: str) -> int:
        """Return whether the operation is one of these. One that the ROM does not hold is never decoded."""
        code, numbers = self._field("operations", "code"), map(OPERATIONS.index, names.split())
        return self._any(*(self._equals(code, number) for number in numbers if number in self._used))

    def _word(self, name: str, bits: int | None = None) -> Word:
        if name not in self._now or bits not in (None, len(self._now[name])):
            raise UnexpectedModule(f"has other ports or registers than expected, at {name}")
        return self._now[name]

    def _register(self, name: str, bits: int | None = None) -> Word:
        return self._word(f"{name}.q", bits)

    def _flag(self, name: str) -> int:
        return self._register(name, 1)[0]

    def _pointer(self, name: str, rom: str) -> Word:
        return self._register(name, _address_bits(len(self._rom(rom))))

    def _rom(self, name: str) -> Sequence[Row]:
        if name not in self._roms:
            raise UnexpectedModule(f"has no {name}")
        return self._roms[name]

    def _field(self, rom: str, name: str, bits: int | None = None) -> Word:
        """Return a field of the word that was last read, cut or extended to so many bits."""
        self._rom(rom)
        hint, word = self._hints[rom][name], self._register(ROMS[rom][0])
        own = (
            constant_word(hint.constant, hint.bits) if hint.low is None else _fit(word[hint.low :], hint.bits)
        )
        return _fit(own, bits or hint.bits, hint.signed)

    def _read(self, rom: str, enable: int, address: Word) -> None:
        word = ROMS[rom][0]
        self._load(word, (enable, self._word(f"{rom}.RD_DATA", len(self._register(word)))))
        self._drive_read_port(rom, address)
        self._given |= {
            f"{rom}.WR_{pin}": [] for pin in ("CLK", "EN", "ADDR", "DATA") if f"{rom}.WR_{pin}" in self._ports
        }
        self.roms_read.append(rom)

    def _drive_read_port(self, memory: str, address: Word) -> None:
        pins = {"ADDR": address, "CLK": [FALSE], "EN": [TRUE], "ARST": [FALSE], "SRST": [FALSE]}
        self._given |= {f"{memory}.RD_{pin}": word for pin, word in pins.items()}

    def _load(self, name: str, *choices: tuple[int, Word]) -> None:
        """Give a register the first word whose condition holds, with zeros above it, or else its own."""
        word = self._register(name)
        for condition, choice in reversed(choices):
            word = self._mux(condition, choice, word)
        self._given |= {f"{name}.d": word, f"{name}.c": self._now["clk"]}

    def _all(self, *bits: int) -> int:
        return self._gates.all_of(bits)

    def _any(self, *bits: int) -> int:
        return self._gates.all_of(bit ^ 1 for bit in bits) ^ 1

    def _mux(self, condition: int, if_true: Word, if_false: Word) -> Word:
        return mux_word(self._gates, condition, if_true, if_false)

    def _sum(self, first: Word, second: Word) -> Word:
        return weighted_sum(self._gates, [(1, first), (1, second)], 0, len(first))

    def _following(self, word: Word) -> Word:
        return self._sum(word, [TRUE])

    def _equals(self, word: Word, number: int) -> int:
        if number >> len(word):
            raise UnexpectedModule(f"has a register that cannot count to {number}")
        return self._gates.not_equal(word, constant_word(number, len(word))) ^ 1

    def _exceeds(self, first: Word, second: Word) -> int:
        """Compare two signed words of one width."""
        return greater(self._gates, [*first[:-1], first[-1] ^ 1], [*second[:-1], second[-1] ^ 1])


def _fit(word: Word, bits: int, signed: bool = False) -> Word:
    return [*word, *[word[-1] if signed else FALSE] * (bits - len(word))][:bits]


def _address_bits(size: int) -> int:
    return max(1, (size - 1).bit_length())
