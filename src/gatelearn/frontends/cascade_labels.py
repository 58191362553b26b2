"""One set of labels for several circuits."""

from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any

import numpy as np

from gatelearn.circuit.graph import GraphBuilder
from gatelearn.circuit.outputs import Labels, Scale
from gatelearn.errors import InputError

MOST_SPELLED = 2**12  # values of a scale that joins labels of another kind


def output_for(labels: Labels, label: Any) -> int:
    """The output integer that stands for a virtual class."""
    if not isinstance(labels, Scale):
        if np.ndim(label) == 0 and label in labels.tolist():
            return labels.tolist().index(label)
    elif isinstance(label, Real) and abs(float(label)) < float("inf"):
        output = int(float(label) // 1 if isinstance(label, float) else label)  # type: ignore[call-overload]
        output = output if labels.step == 1 else round(float(label) / labels.step)
        if labels.low <= output <= labels.high and labels[np.array([output])][0] == label:
            return output
    known = labels if isinstance(labels, Scale) else labels.tolist()
    raise InputError(f"expected a virtual class among the principal's labels, {known!r:.200}, got {label!r}")


def united_labels(sets: Sequence[Labels], virtual: Collection[int] = ()) -> Labels:
    """A scale if one is among them and holds the rest, else a sorted array.

    `virtual` are outputs of the first that never come out.
    """
    scales = [labels for labels in sets if isinstance(labels, Scale)]
    dropped = [virtual, *[()] * (len(sets) - 1)]

    def values(with_scales: bool) -> list[Any]:
        return [
            label
            for labels, gone in zip(sets, dropped, strict=True)
            if with_scales or not isinstance(labels, Scale)
            for output, label in _spelled(labels).items()
            if output not in gone
        ]

    listed, steps = values(with_scales=False), {scale.step for scale in scales}
    if len(steps) == 1 and all(type(label) is int and steps == {1} for label in listed):
        ends = [*listed, *(end for scale in scales for end in (scale.low, scale.high))]
        return Scale(min(ends), max(ends), steps.pop())
    found = sorted(set(values(with_scales=True)), key=lambda label: (isinstance(label, str), label))
    return np.array(found, object if isinstance(found[0], str) != isinstance(found[-1], str) else None)


def relabelled(graph: GraphBuilder, output: int, own: Labels, united: Labels) -> int:
    """The output as one of `united`. A label that is not among those, being virtual, gives any."""
    if isinstance(own, Scale) and isinstance(united, Scale):
        return output
    spelled = _spelled(own)
    if isinstance(united, Scale):
        fitting = (label for label in spelled.values() if type(label) is int)
        places = {label: label for label in fitting if united.low <= label <= united.high}
    else:
        places = {label: place for place, label in _spelled(united).items()}
    spare = united.low if isinstance(united, Scale) else 0
    return graph.lookup(output, [places.get(label, spare) for label in spelled.values()], min(spelled))


def _spelled(labels: Labels) -> dict[int, Any]:
    if not isinstance(labels, Scale):
        return {
            at: label.item() if isinstance(label, np.generic) else label for at, label in enumerate(labels)
        }
    if labels.high - labels.low >= MOST_SPELLED:
        raise InputError(
            f"expected at most {MOST_SPELLED:,} values in a numeric output that joins labels of another kind "
            f"or step, got {labels}; compile the circuits with one step"
        )
    outputs = np.arange(labels.low, labels.high + 1)
    return dict(zip(outputs.tolist(), labels[outputs].tolist(), strict=True))
