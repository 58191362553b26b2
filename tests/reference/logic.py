"""Slow twins of the word-level form and of the gate simulator: one point, one node at a time."""

from gatelearn.ir.graph import Op, gates_of


def node_values(graph, point):
    values = []
    for node in graph:
        args = [values[arg] for arg in node.args]
        match node.op:
            case Op.INPUT:
                value = int(point[node.values[0]])
            case Op.CONSTANT:
                value = node.low
            case Op.AT_LEAST:
                value = int(args[0] >= node.values[0])
            case Op.NOT:
                value = 1 - args[0]
            case Op.ALL:
                value = int(all(args))
            case Op.BIT:
                value = (args[0] - graph[node.args[0]].low) >> node.values[0] & 1
            case Op.SELECT:
                value = args[1] if args[0] else args[2]
            case Op.LOOKUP:
                value = node.values[args[0] - graph[node.args[0]].low]
            case Op.PRODUCT:
                value = args[0] * args[1]
            case Op.SHIFT:
                value = args[0] // 2 ** node.values[0]
            case Op.MAX:
                value = max(args)
            case Op.MIN:
                value = min(args)
            case Op.ABS:
                value = abs(args[0])
            case Op.LOG:
                value, steps = args[0], 2 ** node.values[0]
                octaves = 0
                while value >= 2 * steps:
                    value, octaves = value // 2, octaves + 1
                value += octaves * steps
            case Op.VECTOR:
                value = args
            case Op.GATES:
                value = run_gates(gates_of(node), args, [1] * len(args))
            case Op.SUM:
                value = node.values[0] + sum(w * a for w, a in zip(node.values[1:], args, strict=True))
            case Op.ARGMAX:
                value = args.index(max(args))
        values.append(value)
    return values


def run_gates(aig, values, widths):
    signals = [0] + [
        int(value) >> bit & 1 for value, width in zip(values, widths, strict=True) for bit in range(width)
    ]

    def read(literal):
        return signals[literal // 2] ^ (literal % 2)

    for left, right in aig.fanins.tolist():
        signals.append(read(left) & read(right))
    return sum(read(literal) << place for place, literal in enumerate(aig.outputs.tolist()))


def walk_diagram(diagram, code):
    node = 0
    for bit, level in zip(diagram.order, diagram.levels, strict=True):
        node = level[node][code >> bit & 1]
    return int(diagram.leaves[node])
