"""Lay out the C struct of a stream's state, so that the code on it is short on a small processor.

Many features do the same at the end of a hop, each with registers of its own. Such features form a `Bank`,
whose registers are arrays, so that one loop serves them all. The fields are then ordered by how often they
are written, since a short load reaches only 32 items into a struct, on a Cortex-M0 as on an AVR.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gatelearn.backends.c.expressions import constant, size_of, storage_type
from gatelearn.backends.c.writer import Variable
from gatelearn.backends.text import port_names
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.graph import Graph, Op
from gatelearn.ir.signal_runs import stream_of
from gatelearn.ir.stream import Register, Stream, features_read, restricted, smoothing_registers, writes

_MIN_BANK = 4  # features, below which a loop is no shorter than their statements
_MAX_FEATURES = 256  # whose positions fit a byte
_REACH = 32  # items of a type that a short load can address


class Field(NamedTuple):
    """A field of the state. It holds one register, or is an array of one from each feature of a bank."""

    name: str
    registers: tuple[Register, ...]
    every: int  # samples from one write to the next

    @property
    def ctype(self) -> str:
        return storage_type(
            min(each.low for each in self.registers), max(each.high for each in self.registers)
        )

    @property
    def variable(self) -> Variable:
        return Variable(f"state->{self.name}", self.ctype)

    def constant(self, value: int) -> str:
        return constant(value, self.ctype).text


class Bank(NamedTuple):
    """Features of one shape. Its graphs read one element of each of `arrays`."""

    features: list[int]
    indices: list[str]  # the name of each feature's index in the arrays
    arrays: list[Field]
    feature: Graph
    after_hop: Graph


class State(NamedTuple):
    """The fields in their order, and the C for each of the stream's registers."""

    fields: list[Field]
    registers: list[Variable]
    banks: list[Bank]
    in_banks: set[int]  # registers


def own_field(register: Register, every: int = 1) -> Field:
    """Return the field of a counter or other register that is not among the stream's."""
    return Field(register.name, (register,), every)


def state_of(circuit: Circuit) -> State:
    """Plan the struct of a signal's circuit."""
    stream = stream_of(circuit)
    rarely = stream.hop + 1
    periods = dict.fromkeys(range(len(stream.registers)), rarely)
    for every, graph in sorted(stream.stages, reverse=True):
        periods.update(dict.fromkeys(writes(graph), every))
    names, indices = port_names(stream.state_box, "reg"), port_names(circuit.box, "of")
    fields = {at: Field(names[at], (own,), periods[at]) for at, own in enumerate(stream.registers)}
    variables, banks, taken = [field.variable for field in fields.values()], [], Counter[str]()

    are_bytes = len(circuit.box) <= _MAX_FEATURES and all(
        0 <= own.low <= own.high < 256 for own in circuit.box
    )
    for lanes in _alike_features(stream) if are_bytes else ():
        lanes.sort(key=lambda lane: min(periods[at] for at in lane.registers))
        arrays, own_indices = [], [indices[lane.position] for lane in lanes]
        for column in zip(*(lane.registers for lane in lanes), strict=True):
            every = min(periods[at] for at in column)
            taken[stem := "gathered" if every < stream.hop else "kept"] += 1
            arrays.append(Field(f"{stem}{taken[stem]}", tuple(stream.registers[at] for at in column), every))
            for at, index in zip(column, own_indices, strict=True):
                variables[at] = Variable(f"state->{arrays[-1].name}[{index}]", arrays[-1].ctype)
                del fields[at]
        graphs = _merged([lane.feature for lane in lanes]), _merged([lane.after_hop for lane in lanes])
        banks.append(Bank([lane.position for lane in lanes], own_indices, arrays, *graphs))

    others = [*stream.waiting, *smoothing_registers(circuit.labels, stream.smoothing)]
    everything = [*map(own_field, stream.counters.values()), *fields.values()]
    everything += [array for bank in banks for array in bank.arrays]
    everything += [own_field(register, rarely) for register in others]
    return State(list(_in_pages(everything)), variables, banks, periods.keys() - fields.keys())


def _in_pages(fields: Sequence[Field]) -> Iterator[Field]:
    """Yield the fields in runs that short loads reach from one address, the busiest run first."""

    def rank(field: Field) -> tuple[int, int]:
        return size_of(field.ctype), len(field.registers)

    left = sorted(fields, key=lambda field: (field.every, len(field.registers)))
    while left:
        page, later, filled = [], [], dict.fromkeys((1, 2, 4), 0)
        for field in left:
            size, count = rank(field)
            # An array goes last among its type, where at least its start is within reach.
            grown = {limit: used + size * count * (size <= limit) for limit, used in filled.items()}
            fits = all(used <= _REACH * limit for limit, used in grown.items())
            if fits or (count > 1 and filled[size] < _REACH * size):
                page.append(field)
                filled = {limit: min(used, _REACH * limit) for limit, used in grown.items()}
            else:
                later.append(field)
        yield from sorted(page, key=rank)
        left = later


class _Lane(NamedTuple):
    """A feature with its registers, and the graphs on those alone."""

    position: int
    registers: list[int]
    feature: Graph
    after_hop: Graph


def _alike_features(stream: Stream) -> list[list[_Lane]]:
    """Group the features that share no register at the end of a hop, by the shape of their graphs."""
    if not (after_hop := stream.after_hop):
        return []
    same = {at: at for at in range(len(stream.registers))}
    reads = [features_read(restricted(stream.features, [at], same)) for at in range(len(stream.outputs))]
    readers = Counter(register for own in reads for register in own)
    for register in writes(after_hop):
        for source in features_read(restricted(after_hop, [register], same)):
            if not any(register in own and source in own for own in reads):
                readers.update((register, source))
    groups = defaultdict(list)
    for position, own in enumerate(reads):
        if own and all(readers[register] == 1 for register in own):
            numbers = {register: at for at, register in enumerate(own)}
            graphs = restricted(stream.features, [position], numbers), restricted(after_hop, own, numbers)
            groups[tuple(map(_shape, graphs))].append(_Lane(position, own, *graphs))
    return [lanes for lanes in groups.values() if len(lanes) >= _MIN_BANK]


def _shape(graph: Graph) -> tuple[object, ...]:
    """Describe a graph without its ranges, but for those that decide a value or the width of a type."""
    counted_from = {node.args[0] for node in graph if node.op in (Op.BIT, Op.LOOKUP)}
    return tuple(
        node
        if node.op is Op.CONSTANT or at in counted_from
        else (*node[:3], node.low < 0, size_of(storage_type(node.low, node.high)))
        for at, node in enumerate(graph)
    )


def _merged(graphs: Sequence[Graph]) -> Graph:
    """Return the graph of this shape whose ranges hold those of all the graphs."""
    return tuple(
        nodes[0]._replace(low=min(node.low for node in nodes), high=max(node.high for node in nodes))
        for nodes in zip(*graphs, strict=True)
    )
