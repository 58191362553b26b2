"""The slow twin of a stream: one sample and one node at a time, as the docstring of `Stream` tells it."""

from tests.reference.logic import node_values


def stream_features(stream, recording):
    """Return the features of each window, or of the clip. Fail if a register leaves its range."""
    state, rows = [register.reset for register in stream.registers], []

    def run(graph, sample=()):
        values = node_values(graph, [*state, *sample])
        assert all(node.low <= value <= node.high for node, value in zip(graph[:-1], values, strict=False))
        return values[-1]

    def write(graph, sample=()):
        state[:] = run(graph, sample)
        assert all(own.low <= value <= own.high for own, value in zip(stream.registers, state, strict=True))

    for time, sample in enumerate(recording.tolist(), 1):
        phase = time - (stream.window or 0)
        write(stream.step, [min(max(x, c.low), c.high) for x, c in zip(sample, stream.channels, strict=True)])
        for every, graph in stream.updates:
            if phase % every == 0:
                write(graph)
        if phase % stream.hop == 0:
            if stream.window and phase >= 0:
                rows.append(run(stream.features))
            if stream.after_hop:
                write(stream.after_hop)
    return rows if stream.window else [run(stream.features)]


def smooth(answers, count, numbers=False):
    padded, results = [*answers[:1]] * (count - 1) + list(answers), []
    for end in range(count, len(padded) + 1):
        recent = padded[end - count : end][::-1]
        results.append(sorted(recent)[count // 2] if numbers else max(recent, key=recent.count))
    return results
