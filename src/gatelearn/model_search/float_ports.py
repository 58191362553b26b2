"""Convert float32 ports to fixed point, for a model that needs the distances between readings.

The point of a float32 port is its bit pattern, which keeps the order of the readings but not their distances.
So a detector is learned on a box of fixed-point features, and its graph gets a converter in front: a barrel
shifter that moves the significand by the exponent. It rounds towards zero, and saturates.
"""

import math
from dataclasses import dataclass

import numpy as np

from gatelearn.ir.box import Box, Points
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import Graph, GraphBuilder

_FRACTION_BITS, _BIAS = 23, 127  # of IEEE 754 binary32
_MIN_EXPONENT, _MAX_EXPONENT = -100, 127  # Subnormal numbers are then 0, and every reading is finite.
_MAX_FLOAT = float(np.finfo(np.float32).max)
_STEPS_PER_DEVIATION, _MAX_DEVIATIONS = 64, 2**16
_HEADROOM = 1.1  # so that rounding cannot move the end of the reach out of the format
_TAIL = 0.005  # of the readings at each end, which may be glitches


@dataclass(frozen=True)
class FixedPointFormat:
    """Readings below `2 ** exponent` in size, as signed integers with `bits` bits of magnitude."""

    exponent: int
    bits: int

    @classmethod
    def fitted(cls, readings: np.ndarray, spans: int) -> "FixedPointFormat":
        """Resolve the readings' deviation, and reach so many times their range beyond it."""
        bulk = np.clip(readings, *np.quantile(readings, [_TAIL, 1 - _TAIL], method="nearest"))
        size = float(np.abs(readings).max()) or 1.0
        deviation = float(bulk.std() or readings.std()) or size / _MAX_DEVIATIONS
        reach = _HEADROOM * (size + spans * float(np.ptp(readings)))
        reach = min(reach, float(np.abs(bulk).max()) + _MAX_DEVIATIONS * deviation)
        exponent = min(max(math.frexp(reach)[1], _MIN_EXPONENT), _MAX_EXPONENT)
        bits = exponent - math.frexp(deviation / _STEPS_PER_DEVIATION)[1] + 1
        return cls(exponent, min(max(bits, 8), _FRACTION_BITS + 1))

    @property
    def step(self) -> float:
        return 2.0 ** (self.exponent - self.bits)

    @property
    def limit(self) -> int:
        return 2**self.bits - 1

    def values(self, readings: np.ndarray) -> Points:
        return np.trunc(readings / self.step).clip(-self.limit, self.limit).astype(np.int64)

    def node(self, builder: GraphBuilder, point: int) -> int:
        """Add `values` of a port's point to a graph."""
        highest, one = self.exponent - 1 + _BIAS, 1 << _FRACTION_BITS  # the biased exponent; the hidden bit
        largest = (highest + 1) * one - 1
        point = builder.clamp(point, -1 - largest, largest)
        magnitude = builder.within(builder.maximum(point, builder.weighted([(-1, point)], -1)), 0, largest)
        exponent = builder.shift(magnitude, _FRACTION_BITS)
        value = builder.sum_of_parts([(1, magnitude), (-one, exponent)], one, one, 2 * one - 1)
        value = builder.shift(value, _FRACTION_BITS + 1 - self.bits)
        places = builder.clamp(builder.weighted([(-1, exponent)], highest), 0, self.bits)
        for place in range(self.bits.bit_length()):
            value = builder.select(builder.bit(places, place), builder.shift(value, 1 << place), value)
        return builder.select(builder.at_least(point, 0), value, builder.weighted([(-1, value)]))


@dataclass(frozen=True, eq=False)
class FloatPorts:
    """The box of a circuit's ports, and a format for each of its float32 features."""

    box: Box
    formats: dict[int, FixedPointFormat]

    @classmethod
    def fitted(cls, box: Box, points: Points, spans: int) -> "FloatPorts":
        formats = {}
        for at in np.flatnonzero(box.each("wire.floating")).tolist():
            readings = box.readings(points[:, [at]], [at])
            present = readings[~np.isnan(readings)]
            formats[at] = FixedPointFormat.fitted(present if len(present) else np.zeros(1), spans)
        return cls(box, formats)

    def converted(self, points: Points) -> tuple[Box, Points]:
        """Return the fixed-point box that covers these points, and the points in it."""
        if not self.formats:
            return self.box, points
        features, points = list(self.box), points.copy()
        for at, form in self.formats.items():
            readings = self.box.readings(points[:, [at]], [at])[:, 0]
            values, is_present = form.values(np.nan_to_num(readings)), ~np.isnan(readings)
            seen = values[is_present] if is_present.any() else values
            port, low, high = PortType(form.bits + 1, signed=True), int(seen.min()), int(seen.max())
            features[at] = Feature(features[at].name, low, high, port, missing=features[at].missing)
            points[:, at] = np.where(is_present, values, high + 1)
        return Box(features), points

    def port_points(self, values: Points) -> Points:
        """Return the ports' points of fixed-point `values[row, feature]`, none of which is missing."""
        points = values.copy()
        for at, form in self.formats.items():
            own = Box([self.box.features[at]])
            points[:, at] = own.quantize((values[:, [at]] * form.step).clip(-_MAX_FLOAT, _MAX_FLOAT))[:, 0]
        return points

    def port_ranges(self, ranges: Points) -> list[list[int]]:
        """Return ranges of the ports that enclose the rounded readings of `ranges[feature, 2]`."""
        margins = np.outer([-1, 1], self.box.each("wire.floating"))
        return self.port_points(ranges.T + margins).T.tolist()

    def ports_of(self, fixed: Box) -> Box:
        """Return a fixed-point box with the float32 features put back."""
        return Box(self.box.features[at] if at in self.formats else own for at, own in enumerate(fixed))

    def in_front_of(self, graph: Graph, fixed: Box) -> Graph:
        """Return a graph on the box `ports_of(fixed)`, from one on `fixed`."""
        if not self.formats:
            return graph
        builder = GraphBuilder(box := self.ports_of(fixed))
        inputs = list(map(builder.input, range(len(box))))
        for at, form in self.formats.items():
            own, is_missing = fixed.features[at], builder.at_least(inputs[at], box.features[at].high + 1)
            value = builder.clamp(form.node(builder, inputs[at]), own.low, own.high)
            inputs[at] = builder.select(is_missing, builder.constant(own.top), value)
        return builder.finish(builder.embed(graph, inputs))
