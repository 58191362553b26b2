"""Write a word-level graph as the statements of a C function.

Most nodes are written one by one, when `FunctionBody` is asked for them. Three kinds are written in groups,
which take turns as stages: tree ensembles (`ensembles`), layers of weighted sums (`sums`), and the layers of
quantised networks (`layers`). Each node goes into the earliest stage of its kind, so that as many trees or
sums as possible share one loop.
"""

from collections.abc import Collection, Sequence
from enum import IntEnum
from itertools import groupby

from gatelearn.backends.c.arrays import Scaling, in_place
from gatelearn.backends.c.bit_sliced import gates_value
from gatelearn.backends.c.body import FunctionBody, varying_argument
from gatelearn.backends.c.ensembles import add_ensemble
from gatelearn.backends.c.expressions import BOOL, choice, constant, loop
from gatelearn.backends.c.layers import add_layers
from gatelearn.backends.c.statements import StatementList
from gatelearn.backends.c.sums import add_units, find_units
from gatelearn.backends.c.trees import EnsembleFinder
from gatelearn.backends.c.writer import Array, TranslationUnit, Variable
from gatelearn.backends.text import as_word
from gatelearn.ir.feature import Feature
from gatelearn.ir.graph import Graph, Op

_MAX_STORES_AS_STATEMENTS = 3
_UNIT_STEPS = {Op.SHIFT: "scaled", Op.MAX: "relu", Op.MIN: "capped"}


class _StageKind(IntEnum):
    """The kinds of stage, in the order in which they take turns."""

    SINGLE = 0
    TALLIED = 1
    SUMS = 2
    LAYERS = 3


def answer_lines(body: FunctionBody, ctype: str) -> list[str]:
    """Write the body of a function that returns the graph's last node as the C type `ctype`."""
    last = len(body.graph) - 1
    if body.graph[last].op is Op.AT_LEAST:
        body.stems[body.graph[last].args[0]] = "score"
    if body.graph[last].op is Op.ARGMAX:
        for node, macro in zip(body.graph[last].args, body.classes, strict=False):
            body.stems[node] = f"score_{macro.partition('_CLASS_')[2].lower() or macro}"
    if not _add_groups(body, [last], returns=True):
        _introduce_scores(body)
        value, remark = body.last_use(last), body.meaning(last, 1, True)
        if value.ctype == BOOL:
            value = choice(value, *(constant(bit)._replace(text=body.answer(bit)) for bit in (1, 0)))
            body.add(f"return {value};", remark)
        else:
            body.add(
                f"return {body.answer(value.low) if value.is_constant else body.converted(value, ctype)};"
            )
    return _using_input(body)


def _introduce_scores(body: FunctionBody) -> None:
    """Compute what the scores read, so that scores of straight code then stand side by side."""
    graph, answer = body.graph, body.graph[-1]
    scores = [arg for arg in answer.args if arg not in body.values and graph[arg].op is Op.SUM]
    if body.unit.form != "plain" or answer.op not in (Op.ARGMAX, Op.AT_LEAST) or not scores:
        return
    if not any(map(body.reduction, scores)):
        count = 0
        for source in sorted({arg for score in scores for arg in graph[score].args}):
            count += _introduce_hidden_unit(body, source, count + 1)
            body.value(source)
        whose = "Each class's" if answer.op is Op.ARGMAX else "The"
        body.lines += [""] * bool(body.lines) + [f"/* {whose} score is a weighted sum. */"]


def _introduce_hidden_unit(body: FunctionBody, node: int, number: int) -> bool:
    """Name the steps of a node that is a weighted sum through a ReLU. Return whether it is one."""
    graph, steps = body.graph, [node]
    while graph[steps[-1]].op in _UNIT_STEPS and (inner := varying_argument(graph, steps[-1])) is not None:
        steps.append(inner)
    is_rectified = any(graph[at].op is Op.MAX and graph[at].low == 0 for at in steps[:-1])
    if not is_rectified or graph[steps[-1]].op is not Op.SUM or any(at in body.values for at in steps):
        return False
    if body.reduction(steps[-1]):
        return False
    for arg in graph[steps[-1]].args:
        body.value(arg)
    body.lines += [""] * bool(body.lines) + [f"/* Hidden unit {number} is a weighted sum through a ReLU. */"]
    body.stems |= {at: f"hidden_{number}_{_UNIT_STEPS.get(graph[at].op, 'sum')}" for at in steps[1:]}
    body.stems[node] = f"hidden_{number}"
    return True


def array_lines(body: FunctionBody, nodes: Sequence[int], target: Array) -> list[str]:
    """Write the body of a function that stores the nodes in the array `target`."""
    _add_groups(body, nodes, returns=False)
    found = len(nodes) > _MAX_STORES_AS_STATEMENTS and body.home(nodes[0]) and in_place(body, nodes)
    if found and found.places == list(range(found.places[0], found.places[0] + len(nodes))):
        source = found.write()._replace(start=found.places[0]).at("at")
        # A plain copy could become a call of memcpy.
        body.lines.append(
            f"volatile {target.ctype} *const copy = {target.name}; /* so that no memcpy is called */"
        )
        body.lines += loop("at", len(nodes), [f"copy[at] = {source.converted(target.ctype)};"])
        body.unit.spend(body.unit.code(18, 6 * len(nodes), target.ctype))
    else:
        for at, node in enumerate(nodes):
            body.add(f"{target.at(at)} = {body.converted(body.last_use(node), target.ctype)};")
        body.unit.spend(body.unit.code(3 * len(nodes), 1.5 * len(nodes), target.ctype))
    return _using_input(body)


def needs_inputs(graph: Graph, known: Collection[int]) -> bool:
    """Whether the graph's last node depends on an input in another way than through the nodes `known`."""
    return any(graph[node].op is Op.INPUT for node in _cone(graph, [len(graph) - 1], known))


def assignments(
    unit: TranslationUnit, graph: Graph, inputs: Sequence[Variable], outputs: Sequence[Variable]
) -> list[str]:
    """Write straight code that stores the graph's outputs, as if all at once. `inputs` are its features.

    Each output is stored as soon as it is known, which keeps few values in registers. Neighbours that keep
    their old values unless one condition holds are stored under one `if`.
    """
    body = new_body(unit, graph, inputs)
    body.names = unit.shared_locals
    body.names |= StatementList(unit).names
    nodes = graph[-1].args if graph[-1].op is Op.VECTOR else [len(graph) - 1]
    read = {inputs[node.values[0]].text: at for at, node in enumerate(graph) if node.op is Op.INPUT}
    stores = []  # the condition, whether it must hold, the target, and the node to store
    for target, node in zip(outputs, nodes, strict=True):
        old, args = read.get(target.text), graph[node].args
        if graph[node].op is Op.SELECT and old in args[1:] and body.fanouts[node] <= 1:
            stores.append((args[0], old == args[2], target, args[1 if old == args[2] else 2]))
        elif node != old:
            stores.append((-1, True, target, node))
            body.stems.setdefault(node, f"new_{as_word(target.text.rpartition('>')[2])}")
    last_read = dict[int, int]()  # node -> the last store that needs it
    for at, (condition, _, _, node) in reversed(list(enumerate(stores))):
        last_read |= dict.fromkeys(_cone(graph, [node, *[condition] * (condition >= 0)], last_read), at)
    written = {read[target.text]: at for at, (_, _, target, _) in enumerate(stores) if target.text in read}
    body.overwritten = {graph[node].values[0] for node, at in written.items() if last_read.get(node, 0) > at}
    body.overwritten |= {graph[node].values[0] for node in written if body.fanouts[node] > 1}

    for (condition, holds), group in groupby(enumerate(stores), lambda entry: entry[1][:2]):
        members = [(at, target, node) for at, (_, _, target, node) in group]

        def store(at: int, target: Variable, node: int) -> None:
            text = body.converted(body.last_use(node), target.ctype)
            if last_read.get(old := read.get(target.text, -1), 0) > at:
                body.value(old)
            body.add(f"{target.text} = {text};")
            unit.spend(unit.code(4, 2, target.ctype))

        if condition < 0:
            for member in members:
                store(*member)
            continue
        # What later stores need is computed before the block.
        touched = [node for *_, node in members] + [read[target.text] for _, target, _ in members]
        test = body.condition(condition)
        for node in sorted(_cone(graph, touched, body.values)):
            if last_read.get(node, 0) > members[-1][0]:
                body.value(node)
        with body.nested(f"if ({test if holds else test.negated()})"):
            for member in members:
                store(*member)
    return body.lines


def new_body(
    unit: TranslationUnit,
    graph: Graph,
    inputs: Sequence[Variable],
    features: Sequence[Feature] = (),
    classes: Sequence[str] = (),
) -> FunctionBody:
    body = FunctionBody(unit, graph, inputs, features, classes)
    body.writers = {Op.GATES: gates_value}
    return body


def _cone(graph: Graph, outputs: Sequence[int], known: Collection[int]) -> set[int]:
    """Return the outputs and all that they depend on, but for the nodes `known` and what only those need."""
    found = {node for node in outputs if node not in known}
    pending = list(found)
    while pending:
        args = {arg for arg in graph[pending.pop()].args if arg not in found and arg not in known}
        found |= args
        pending += args
    return found


def _using_input(body: FunctionBody) -> list[str]:
    is_read = any("input->" in line or "(input, " in line for line in body.lines)
    return body.lines if is_read else ["(void)input;", *body.lines]


def _add_groups(body: FunctionBody, outputs: Sequence[int], returns: bool) -> bool:
    """Add the stages that the outputs need. Return whether one of them returns the answer."""
    graph, finder = body.graph, EnsembleFinder(body.graph)
    stages, reads, units = _stages(body, outputs, finder)
    # Scores are kept in the order of their classes.
    order = {arg: at for node in graph if node.op is Op.ARGMAX for at, arg in enumerate(node.args)}
    for stage, group in groupby(sorted(stages, key=stages.__getitem__), stages.__getitem__):
        members = sorted(group, key=lambda node: (order.get(node, -1), node))
        match stage % len(_StageKind):
            case _StageKind.TALLIED:
                if add_ensemble(body, finder, members, returns):
                    return True
            case _StageKind.SUMS:
                add_units(body, {node: units[node] for node in members}, reads)
            case _StageKind.LAYERS:
                add_layers(body, members)
    return False


def _stages(
    body: FunctionBody, outputs: Sequence[int], finder: EnsembleFinder
) -> tuple[dict[int, int], dict[int, set[int]], dict[int, Scaling]]:
    """Return the stage of each node that needs a value of its own, what each reads, and the sums' units.

    A node inside a tree or a unit needs none.
    """
    graph, reads, kinds = body.graph, dict[int, set[int]](), dict[int, _StageKind]()
    tallied = {index for index, node in enumerate(graph) if node.op is Op.SUM and finder.is_tallied(index)}
    units, needed = find_units(graph, tallied, outputs), set(outputs)
    for index in reversed(range(len(graph))):
        if index not in needed or index in body.values:
            continue
        if index in units:
            kinds[index], reads[index] = _StageKind.SUMS, set()
            for source in graph[units[index].base].args:
                while graph[source].op is Op.SHIFT and source not in units:
                    source = graph[source].args[0]
                reads[index].add(source)
        elif finder.is_tallied(index):
            kinds[index], reads[index] = _StageKind.TALLIED, finder.reads(index)
        else:
            kinds[index] = _StageKind.LAYERS if graph[index].op is Op.LAYER else _StageKind.SINGLE
            reads[index] = set(graph[index].args)
        needed |= reads[index]

    stages: dict[int, int] = {}
    for index, kind in reversed(kinds.items()):
        earliest = max(
            (stages.get(read, 0) + (kind is _StageKind.TALLIED) for read in reads[index]), default=0
        )
        stages[index] = earliest + (kind - earliest) % len(_StageKind)
    return stages, reads, units
