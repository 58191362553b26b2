"""A netlist as code that works on all the bits of its words at once, and never branches on them."""

from typing import NamedTuple

from gatelearn.circuit.netlist import Netlist
from gatelearn.targets.c.body import Unit, indented
from gatelearn.targets.c.integers import unsigned_type
from gatelearn.targets.c.records import Records

_GATES_WORTH_PACKING = 48
_MOST_GATES_AS_STATEMENTS = 20_000
_GATES_PER_PART = 500


class Gates(NamedTuple):
    """The caller declares `word array[slots]`, and puts the inputs from slot 1 on, before the `calls`."""

    slots: int
    calls: list[str]
    outputs: list[str]

    def number(self, start: int, width: int, kind: str, unsigned: str, signed: bool, lane: str = "") -> str:
        """What some outputs spell."""
        bits = [
            f"(({unsigned})({output}{lane} & 1) << {place})"
            for place, output in enumerate(self.outputs[start : start + width])
        ]
        top = bits.pop()
        return f"({kind})({' + '.join(bits) or '0u'} {'-' if signed else '+'} {top})"


def write_gates(unit: Unit, netlist: Netlist, word: str, array: str, for_size: bool) -> Gates:
    fanins, outputs, first = netlist.fanins.tolist(), netlist.outputs.tolist(), netlist.n_inputs + 1
    last_read = {literal >> 1: gate for gate, pair in enumerate(fanins) for literal in pair}
    last_read |= {literal >> 1: len(fanins) for literal in [0, *outputs]}
    slots, free, count = list(range(first)), list[int](), first
    for gate, pair in enumerate(fanins):  # a slot is used again once its last reader has run
        free += {slots[literal >> 1]: None for literal in pair if last_read[literal >> 1] == gate}
        slots.append(free.pop() if free else count)
        count = max(count, slots[-1] + 1)

    if len(fanins) > (_GATES_WORTH_PACKING if for_size else _MOST_GATES_AS_STATEMENTS):
        rows = [
            (slots[first + gate], slots[a >> 1], a & 1, slots[b >> 1], b & 1)
            for gate, (a, b) in enumerate(fanins)
        ]
        parts = [_loop(Records.of_rows(unit, "gate", "target a not_a b not_b", rows), len(rows), count, word)]
    else:
        parts = []
        for start in range(0, len(fanins), _GATES_PER_PART):
            stop = min(start + _GATES_PER_PART, len(fanins))
            parts.append([])
            for signal in range(first + start, first + stop):
                a, b = (
                    "~" * (literal & 1)
                    + (
                        f"g{literal >> 1}"
                        if literal >> 1 >= first + start
                        else f"words[{slots[literal >> 1]}]"
                    )
                    for literal in fanins[signal - first]
                )
                parts[-1].append(f"const {word} g{signal} = ({word})({a} & {b});")
                if last_read.get(signal, stop) >= stop:
                    parts[-1].append(f"words[{slots[signal]}] = g{signal};")
    calls = [f"{unit.function('gates', f'{word} *words', lines)}({array});" for lines in parts]
    reads = [
        f"({word})~{array}[{slots[at >> 1]}]" if at & 1 else f"{array}[{slots[at >> 1]}]" for at in outputs
    ]
    return Gates(count, [f"{array}[0] = 0;", *calls], reads)


def _loop(records: Records, count: int, slots: int, word: str) -> list[str]:
    index = unsigned_type(max(count, slots))
    a, b = (
        f"(words[{records.field(name, index)}] ^ ({word})(0 - {records.field(f'not_{name}', 'int')}))"
        for name in "ab"
    )
    step = [*records.load("at"), f"words[{records.field('target', index)}] = ({word})({a} & {b});"]
    return [f"for ({index} at = 0; at < {count}u; at++) {{", *indented(step), "}"]
