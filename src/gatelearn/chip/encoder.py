"""Put a machine's encoder in front of its chip, so that the chip takes raw readings or samples.

The encoder is an ordinary circuit. Its graph holds the Booleanizer's thresholds, and its answer is a vector:
the bytes of the chip's row. For a signal it stands behind the stream of the window features. So the back ends
of any bundle write it, and their checks prove it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.backends import Style
from gatelearn.backends.registry import backends_for
from gatelearn.encoding.booleanizer import AdaptiveBooleanizer
from gatelearn.errors import InputError, ProofError
from gatelearn.frontends.adapter import ModelAdapter, feature_names, without_name_warnings
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.tsetlin import encoder_bits, own_box
from gatelearn.frontends.window_features import WindowFeatures
from gatelearn.io import glz
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit, circuit_from_graph
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from gatelearn.ir.simulation import port_vectors
from gatelearn.ir.stream import Stream
from gatelearn.verification.bundle import bundle_checks, run_checks
from gatelearn.verification.test_vectors import generate_test_vectors
from gatelearn.verification.verdict import Finding, Verdict

STYLE = Style("chip_encoder", pipeline=1)
SAVED, VERILOG, SOURCE, HEADER = FILES = tuple(STYLE.name + end for end in (".glz", "_stream.v", ".c", ".h"))


@dataclass(frozen=True, eq=False)
class ChipEncoder:
    """A fitted machine, and the circuit from its readings or samples to the bytes of its bits."""

    machine: Any
    circuit: Circuit

    @classmethod
    def of(cls, machine: Any, raw: Any) -> "ChipEncoder":
        """Translate the machine's encoder. `raw` is as in `export_chip`, and not False."""
        stream = _stream_for(machine, raw)
        adapter = ModelAdapter.of(machine, stream.box if stream else _box_for(machine, raw))
        try:
            add_bits = encoder_bits(adapter)
        except Unsupported as cause:
            raise InputError(f"the chip cannot take raw inputs, as {cause}; give it bits") from None
        builder = GraphBuilder(box := stream.box if stream else adapter.box)
        bits = add_bits(builder)
        row = [
            builder.sum((1 << place, bit) for place, bit in enumerate(bits[start : start + 8]))
            for start in range(0, len(bits), 8)
        ]
        circuit = circuit_from_graph(box, Scale(0, 255, size=len(row)), builder.finish_all(row))
        return cls(machine, replace(circuit, stream=stream))

    @property
    def takes(self) -> str:
        """What the chip is given: "readings", "windows" or "clips"."""
        stream = self.circuit.stream
        return "readings" if stream is None else "clips" if stream.is_clip else "windows"

    def bits(self, points: Points) -> NDArray[np.uint8]:
        """Return the `[row, bit]` that the machine itself makes of points of the circuit's box."""
        with without_name_warnings():
            packed = self.machine.pack(self.circuit.box.readings(points))
        count = len(self.machine.encoder_.columns_)
        return np.unpackbits(packed.view(np.uint8), axis=1, count=count, bitorder="little")

    def files(self) -> dict[str, bytes]:
        """Return the encoder's files of a chip's bundle, by name."""
        return {SAVED: glz.encode(self.circuit)} | {name: self._sources[name] for name in FILES[1:]}

    def check(self, written: Mapping[str, bytes]) -> dict[str, Verdict]:
        """Check the circuit against the machine, and prove the files as written, or raise `ProofError`."""
        checks = bundle_checks({**self._sources, **written}, self.circuit, None, STYLE, self._points)
        verdicts = run_checks({"model": self._check_bits, "stream": checks["stream"], "c": checks["c"]})
        if failed := [f"{name}: {verdict}" for name, verdict in verdicts.items() if not verdict.passed]:
            raise ProofError(f"a check of the chip's encoder failed. {'; '.join(failed)}")
        return verdicts

    @cached_property
    def _points(self) -> Points:
        return generate_test_vectors(self.circuit)

    @cached_property
    def _sources(self) -> dict[str, bytes]:
        vectors = port_vectors(self.circuit.box, self._points)
        written = (backend.write(self.circuit, STYLE, vectors) for backend in backends_for(STYLE))
        return {name: content for files in written for name, content in files.items()}

    def _check_bits(self) -> Verdict:
        """Compare the gates with the machine's own encoding, also on both sides of each threshold."""
        points, box = self._points, self.circuit.box
        expected = np.packbits(self.bits(points), axis=1, bitorder="little")
        if len(wrong := np.flatnonzero((self.circuit.evaluate(points) != expected).any(axis=1))):
            at = dict(zip(box.names, box.to_ports(points[wrong[0]]).tolist(), strict=True))
            return Verdict(Finding.COUNTEREXAMPLE, "the circuit gives other bits than the machine", None, at)
        method = f"by construction, and tested on {len(points):,} points"
        return Verdict(Finding.EQUIVALENT, method, len(points))


def _stream_for(machine: Any, raw: Any) -> Stream | None:
    """Return the stream of the machine's features, in its order, if `raw` has window features."""
    stream = raw.stream_ if isinstance(raw, WindowFeatures) else getattr(raw, "stream", None)
    if stream is None:
        return None
    known, names = stream.box.names, feature_names(machine)
    if names and (unknown := [name for name in names if name not in known]):
        raise InputError(
            f"expected a machine on window features such as {known[0]!r}, got one on {unknown[0]!r}; "
            "train it with `gatelearn train --features` and the same bundle"
        )
    if not names and machine.n_features_in_ != len(known):
        raise InputError(
            f"expected a machine on the {len(known)} window features, got one on {machine.n_features_in_}"
        )
    # The chip answers and learns window by window.
    return replace(stream.selected(map(known.index, names or known)), smoothing=1)


def _box_for(machine: Any, raw: Any) -> Box:
    """Return the ports that were given, or the machine's own, or else a float32 for each number."""
    if isinstance(raw, Box | Circuit):
        return raw if isinstance(raw, Box) else raw.box
    if raw is not True:
        raise InputError(
            f"expected raw to be True, a Box, WindowFeatures or a Circuit, got {type(raw).__name__}; "
            "for ports that suit some rows X, give raw=gatelearn.Box.from_data(X)"
        )
    if box := own_box(machine):
        return box
    encoder = machine.encoder_
    if isinstance(encoder, AdaptiveBooleanizer):
        raise InputError(
            "expected the range of the pixels for adaptive thresholds; "
            f"give one such as raw=gatelearn.Box([(0, 255)] * {machine.n_features_in_})"
        )
    names = feature_names(machine) or Box([(0, 1)] * machine.n_features_in_).names
    return Box(map(_whole_port, names, encoder.gaps_.tolist(), encoder.categories_))


def _whole_port(name: str, missing: bool, categories: list[str]) -> Feature:
    if not categories:
        return Feature.float32(name, missing)
    high = len(categories) - 1
    port = PortType.holding(0, high, missing)
    return Feature(name, 0, high, port, missing=missing, categories=tuple(categories))
