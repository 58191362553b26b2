"""Build the convolutional engine: the sliced engine, with a datapath that slides each clause over an image.

The machine is that of Granmo et al. (2019), "The Convolutional Tsetlin Machine". A *band* is a few whole rows
of patch positions, and its *strip* is the rows of the image that they cover. `PatchMatcher` tests one clause
at every position of one band per cycle, and keeps the matches in RAM. `PatchPicker` then finds match number
`floor(u * matches)` of a clause that learns, as the estimator does. That takes one draw, where reservoir
sampling would take one for every match.
"""

# mypy: disable-error-code=import-untyped

from typing import Any

from amaranth import Cat, Const, Elaboratable, Module, Mux, Signal, Value
from amaranth.lib.data import StructLayout
from amaranth.lib.memory import Memory

from gatelearn.chip.plan import ChipPlan, PatchBands
from gatelearn.chip.rtl.engine import (
    count_ones,
    delayed,
    partial_ors,
    resetless_register,
    wire,
)
from gatelearn.chip.rtl.sliced import SlicedEngine
from gatelearn.rng import LFSR, LFSRBank

_MATCH_STAGES = 6  # cycles from `match` to the write of its result


class PatchMatcher(Elaboratable):
    """The RAMs of the image's strips and of the clauses' matches, and the pipeline between them.

    `put` stores the lowest bits of `image` as the strip of `band`, and `strip` is that band's a cycle after
    `get`. `match` tests a clause on `band`, given its `includes` a cycle later. The bands of a clause must
    come in order. `slot` numbers the clauses whose matches are kept. Two cycles after `read`, `entry` has
    the `matches` of that slot in `band`, and their `count` in all bands up to there.
    """

    def __init__(self, bands: PatchBands, image: Signal, includes: Signal, slot_bits: int) -> None:
        self.bands, self.image, self.includes = bands, image, includes
        self.band, self.slot = Signal(range(max(2, bands.count)), name="band"), Signal(slot_bits, name="slot")
        self.put, self.get, self.match, self.read, self.busy = (
            Signal(name=name) for name in ("put", "get", "match", "read", "matching")
        )
        self.strip = Signal(bands.strip_bits, name="strip")
        tall, wide = bands.patch.places
        layout = StructLayout({"matches": bands.rows * wide, "count": range(tall * wide + 1)})
        self.entry: Any = Signal(layout, name="entry", reset_less=True)

    def elaborate(self, platform: Any) -> Module:
        m, address = Module(), Cat(self.band, self.slot)
        m.submodules.strips = strips = Memory(shape=len(self.strip), depth=max(2, self.bands.count), init=[])
        read, write = strips.read_port(), strips.write_port()
        m.d.comb += [write.addr.eq(self.band), write.data.eq(self.image), write.en.eq(self.put)]
        # `~put` spares the logic that would forward a write to a read.
        m.d.comb += [read.addr.eq(self.band), read.en.eq((self.get | self.match) & ~self.put)]
        m.d.comb += self.strip.eq(read.data)

        going = Signal(_MATCH_STAGES)
        m.d.sync += going.eq(Cat(self.match, going))
        m.d.comb += self.busy.eq(going.any())
        addresses = [address]
        for stage in range(_MATCH_STAGES):
            addresses.append(delayed(m, addresses[-1], f"address{stage}"))
        bands = [each[: len(self.band)] for each in addresses]
        strip = delayed(m, self.strip, "tested_strip", going[0])
        includes = delayed(m, self.includes, "tested_includes", going[0])
        matches = delayed(m, self._matches(m, strip, includes, bands[2]), "matches")
        found: Any = Signal(self.entry.shape(), name="found", reset_less=True)
        count = delayed(m, count_ones(matches), "count")
        m.d.sync += found.matches.eq(delayed(m, matches, "counted_matches"))
        with m.If(going[4]):
            m.d.sync += found.count.eq(count + Mux(bands[5] == 0, 0, found.count))

        m.submodules.entries = entries = Memory(shape=len(found.as_value()), depth=2 ** len(address), init=[])
        read, write = entries.read_port(), entries.write_port()
        m.d.comb += [write.addr.eq(addresses[-1]), write.data.eq(found), write.en.eq(going[-1])]
        m.d.comb += [read.addr.eq(address), read.en.eq(self.read & ~write.en)]
        m.d.sync += self.entry.eq(read.data)
        return m

    def _matches(self, m: Module, strip: Value, includes: Value, band: Value) -> Value:
        """Return a bit for each position of the band, a cycle later: whether the clause holds there."""
        bands, patch = self.bands, self.bands.patch
        (tall, wide), window = patch.places, patch.window_bits
        # Plain and negated literals apart, so that each test is an operation on whole vectors.
        plain, negated = wire(m, includes[::2], "plain"), wire(m, includes[1::2], "negated")

        def failing(bits: Value, first: int, name: str) -> Value:
            bits, part = wire(m, bits, name), slice(first, first + len(bits))
            return (plain[part] & ~bits) | (negated[part] & bits)

        columns = [
            failing(Const(2**column - 1, wide - 1), window + tall - 1, "column_code").any()
            for column in range(wide)
        ]
        holds = []
        for row in range(bands.rows):
            code = Cat(band > (above - row) // bands.rows for above in range(tall))
            is_excluded = wire(m, failing(code[:-1], window, "row_code").any() | code[-1], "row_excluded")
            for column in range(wide):
                pixels = _window(bands, strip, row * bands.row_step + column * bands.column_step)
                failed = wire(m, Cat(failing(pixels, 0, "pixels"), is_excluded, columns[column]), "failing")
                holds.append(~partial_ors(m, failed, "failed", 16).any())
        return Cat(holds)


class PatchPicker(Elaboratable):
    """The state machine that fetches the patch from which a clause learns.

    `start` takes the raw random `number`. The picker then steers the matcher through `band`, `read` and
    `get`, and after the cycle of `done`, `patch` has the bits that the clause sees at the chosen position.
    """

    def __init__(self, plan: ChipPlan, matcher: PatchMatcher, number: Value, patch: Signal) -> None:
        self.plan, self.matcher, self.number, self.patch = plan, matcher, number, patch
        self.start, self.done, self.read, self.get = (
            Signal(name=name) for name in ("pick", "picked", "pick_read", "pick_get")
        )
        self.band = resetless_register(len(matcher.band), "pick_band")

    def elaborate(self, platform: Any) -> Module:
        m, entry, bands = Module(), self.matcher.entry, self.matcher.bands
        number = delayed(m, self.number, "pick_number", self.start)
        skipped, before = (resetless_register(len(entry.count), name) for name in ("skipped", "before"))
        left, scanned = resetless_register(len(entry.matches), "left"), Signal.like(self.band)
        wide = bands.patch.places[1]
        row, column = (
            resetless_register(range(n), f"pick_{x}") for n, x in ((bands.rows, "row"), (wide, "column"))
        )
        patch = self._patch_at(m, row, column)
        with m.FSM():
            # The last band is read first, for the count of all matches. The others follow, one per cycle.
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [self.band.eq(bands.count - 1), scanned.eq(0), before.eq(0)]
                m.next = "COUNT"
            with m.State("COUNT"):
                m.d.comb += self.read.eq(1)
                m.d.sync += self.band.eq(0)
                m.next = "QUANTISE"
            with m.State("QUANTISE"):
                draw = delayed(m, self._quantised(number), "pick_draw")
                m.next = "MULTIPLY"
            with m.State("MULTIPLY"):
                product = delayed(m, draw * entry.count, "pick_product")
                self._read_on(m, "SCALE")
            with m.State("SCALE"):
                m.d.sync += skipped.eq(self._scaled(product, draw))
                self._read_on(m, "SCAN")
            with m.State("SCAN"):
                m.d.sync += [before.eq(entry.count), scanned.eq(scanned + 1), left.eq(entry.matches)]
                self._read_on(m, "SCAN")
                with m.If(entry.count > skipped):
                    m.d.sync += [skipped.eq(skipped - before), self.band.eq(scanned)]
                    m.next = "SKIP"
            with m.State("SKIP"):
                m.d.sync += [left.eq(left & (left - 1)), skipped.eq(skipped - 1)]
                with m.If(skipped == 0):
                    m.d.sync += left.eq(left & ~(left - 1))
                    m.next = "ENCODE"
            with m.State("ENCODE"):
                m.d.comb += self.get.eq(1)
                places = [divmod(position, wide) for position in range(len(left))]
                m.d.sync += [
                    index.eq(_encoded(left, values, len(index)))
                    for index, values in zip((row, column), zip(*places, strict=True), strict=True)
                ]
                m.next = "SHIFT"
            with m.State("SHIFT"):
                m.d.comb += self.done.eq(1)
                m.d.sync += self.patch.eq(patch)
                m.next = "IDLE"
        return m

    def _read_on(self, m: Module, state: str) -> None:
        m.d.comb += self.read.eq(1)
        m.d.sync += self.band.eq(self.band + 1)
        m.next = state

    def _quantised(self, number: Value) -> Value:
        """Put a raw number on the source's scale. Only a single LFSR's is not on it already."""
        if not isinstance(source := self.plan.prng.source, LFSR):
            return number
        half = source.rounded << source.width - 1
        return (number * source.scale + half)[source.width :][: source.highest.bit_length()]

    def _scaled(self, product: Value, draw: Value) -> Value:
        """Divide by the source's scale, as a product with its reciprocal, and stop at the last match."""
        source = self.plan.prng.source
        if not isinstance(source, LFSRBank) and source.highest == source.scale:  # a draw may equal 1
            product = (product - (draw == source.scale))[: len(product)]
        shift = len(product) + (source.scale - 1).bit_length()
        return (product * -(-(2**shift) // source.scale))[shift:]

    def _patch_at(self, m: Module, row: Value, column: Value) -> Value:
        """Return a position's pixels, through a logarithmic shifter, and then its two thermometer codes."""
        bands, strip = self.matcher.bands, self.matcher.strip
        for index, step in (row, bands.row_step), (column, bands.column_step):
            for bit in reversed(range(len(index))):
                strip = wire(m, Mux(index[bit], strip[step << bit :], strip), "shifted")
        (tall, wide), top = bands.patch.places, delayed(m, self.band * bands.rows, "band_top")
        return Cat(_window(bands, strip, 0), _thermometer(top + row, tall), _thermometer(column, wide))


class ConvolutionalEngine(SlicedEngine):
    """The sliced engine, with states that match clauses before a vote and pick a patch before feedback."""

    def __init__(self, plan: ChipPlan) -> None:
        super().__init__(plan)
        # A coalesced clause learns twice from the same matches. Other machines keep those of two classes.
        self.slot = Cat(self.clause, self.update) if plan.prng.banks > 1 else self.clause
        self.matcher = PatchMatcher(plan.bands, self.features, self.store.includes, len(self.slot))
        self.picker = PatchPicker(plan, self.matcher, self.source.number, self.seen)
        self.holds = self.matcher.entry.count != 0

    def _connect(self, m: Module) -> None:
        super()._connect(m)
        m.submodules.matcher, m.submodules.picker = matcher, picker = self.matcher, self.picker
        m.d.comb += [
            matcher.slot.eq(self.slot),
            matcher.band.eq(Mux(self.store.evaluate, self.plan.bands.count - 1, picker.band)),
            matcher.read.eq(self.store.evaluate | picker.read),
            matcher.get.eq(picker.get),
            self.store.read_includes.eq(matcher.match),
        ]

    def _begin_vote(self, m: Module) -> None:
        m.next = "MATCH" if self.plan.prng.banks > 1 else "VOTE"
        with m.If(Mux(self.learning, ~self.update, self.output == 0)):
            m.next = "STRIPS"

    def _vote(self, m: Module, total: Signal, summed: Value) -> None:
        super()._vote(m, total, summed)
        matcher, bands, band = self.matcher, self.plan.bands, Signal.like(self.matcher.band, name="next_band")
        last = band == bands.count - 1

        def visit_band(strobe: Signal) -> None:
            m.d.comb += [strobe.eq(1), matcher.band.eq(band)]
            m.d.sync += band.eq(Mux(last, 0, band + 1))

        with m.State("STRIPS"):
            visit_band(matcher.put)
            m.d.sync += self.features.eq(self.features.shift_right(bands.rows * bands.row_step))
            with m.If(last):
                m.next = "MATCH"
        with m.State("MATCH"):
            visit_band(matcher.match)
            with m.If(last):
                self._advance_clause(m)
                with m.If(self.last):
                    m.next = "MATCHED"
        with m.State("MATCHED"), m.If(~matcher.busy):
            m.next = "VOTE"

    def _begin_feedback(self, m: Module, fired: Value) -> None:
        m.next = "FEEDBACK"
        with m.If(fired):
            m.d.comb += self.picker.start.eq(1)
            m.next = "PICK"

    def _feedback(self, m: Module) -> None:
        super()._feedback(m)
        with m.State("PICK"), m.If(self.picker.done):
            m.next = "FEEDBACK"

    def _draws_in_turn(self) -> Value | int:
        return self.picker.start if self.plan.prng.serial else 1


def _window(bands: PatchBands, strip: Value, corner: int) -> Value:
    """Return the bits of the window whose first is bit `corner` of the strip."""
    patch = bands.patch
    _, width, depth = patch.image
    starts = (corner + line * width * depth for line in range(patch.height))
    return Cat(strip[start : start + patch.width * depth] for start in starts)


def _thermometer(index: Value, count: int) -> Value:
    return Cat(index > below for below in range(count - 1))


def _encoded(one_hot: Value, values: tuple[int, ...], bits: int) -> Value:
    """Return the value that belongs to the one set bit."""
    masks = (sum((value >> bit & 1) << at for at, value in enumerate(values)) for bit in range(bits))
    return Cat((one_hot & mask).any() for mask in masks)
