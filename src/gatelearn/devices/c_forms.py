"""Choose the form of a circuit's C by compiling and running the promising ones for a device.

The circuit records the choice, so that the same C is written again without any cross compiler. Where the
device's tools are not installed, the estimates choose.
"""

from contextlib import suppress
from dataclasses import replace
from math import inf

from gatelearn.backends import Style
from gatelearn.backends.c.source import CSource, all_sources, recorded_form, source_text, write_header
from gatelearn.backends.c.writer import CodeCost
from gatelearn.devices.firmware import measure_c
from gatelearn.devices.harness import DoesNotFit
from gatelearn.devices.microcontroller import can_measure
from gatelearn.ir.circuit import Circuit

_MAX_MEASURED = 3
_NEAR = 1.25  # an estimate may be this much too high
_ON_REAL_ROWS = 0.9  # of the mean on random points, where trees disagree more and so exit early less often
_TOO_LARGE = CodeCost(inf, inf, inf)


def fit_c(
    circuit: Circuit,
    style: Style,
    device: str,
    max_flash: float | None = None,
    max_ram: float | None = None,
    max_instructions: float | None = None,
) -> tuple[Circuit, CodeCost]:
    """Return the circuit with its best form recorded, and the measured cost of that form.

    The best is the cheapest by the style's goal among those that meet the limits, or else the nearest to
    meeting them. A stream's instructions are those of a sample.
    """
    style, limits = replace(style, device=device), (max_flash, max_ram, max_instructions)
    sources = all_sources(circuit, style)
    own = sources[0]

    def ranking(cost: CodeCost, mean: float) -> tuple[float, float]:
        shares = [
            found / max(1, limit) for found, limit in zip(cost, limits, strict=True) if limit is not None
        ]
        return max([1, *shares]), own.unit.price(cost._replace(instructions=mean))

    quick = max_ram is None and max_instructions is None  # no limit then holds for the worst row
    costs = {own.form: _measured(circuit, own, quick)}
    first, mean = costs[own.form] if costs[own.form][1] < inf else (own.cost, own.cost.instructions)

    def expected(source: CSource, error: float = 1) -> tuple[float, float]:
        """Rank a form by how its estimate differs from that of the one that was measured first."""
        flash, ram, steps = (guess - base for guess, base in zip(source.cost, own.cost, strict=True))
        share = 1 / circuit.stream.hop if circuit.stream else first.instructions / own.cost.instructions
        cost = CodeCost(*(figure / error for figure in first.plus(CodeCost(flash, ram, steps * share))))
        return ranking(cost, cost.instructions * mean / first.instructions)

    for source in sorted(sources[1:], key=expected):
        if len(costs) < _MAX_MEASURED and expected(source, _NEAR) < min(
            ranking(*each) for each in costs.values()
        ):
            costs[source.form] = _measured(circuit, source, quick)
    form = min(costs, key=lambda form: ranking(*costs[form]))
    record = {"form": form, "device": device, "optimize": style.optimize}
    return replace(circuit, provenance=replace(circuit.provenance, c_form=record)), costs[form][0]


def with_measured_form(circuit: Circuit, style: Style) -> Circuit:
    """Record the best form for the style's device, unless a budget has chosen one or nothing can measure."""
    device = style.device or ("cortex-m0" if style.cc else None)
    if device is None or not style.writes("c") or recorded_form(circuit, style):
        return circuit
    return fit_c(circuit, style, device)[0] if can_measure(device, style.cc) else circuit


def _measured(circuit: Circuit, source: CSource, quick: bool) -> tuple[CodeCost, float]:
    """Return the cost that limits hold for, and the mean instructions, by which forms are compared."""
    style = source.unit.style
    texts = {".c": source_text(circuit, source), ".h": write_header(circuit, style)}
    files = {style.name + suffix: text.encode() for suffix, text in texts.items()}
    with suppress(DoesNotFit):
        figures = measure_c(str(style.device), circuit, style, files, quick)
        # A deadline must hold for every row, whereas a stream's buffer evens out its samples.
        instructions = figures["instructions"]["mean" if circuit.stream else "worst"]
        cost = CodeCost(figures["flash"], figures["ram"] + figures["stack"], instructions)
        return cost, figures["instructions"]["mean"] * (_ON_REAL_ROWS if source.unit.exits_early else 1)
    return _TOO_LARGE, inf
