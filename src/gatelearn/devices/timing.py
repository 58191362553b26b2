"""Find the fewest pipeline stages that meet a clock on an FPGA.

The estimated delays give the first count to try. Each try is placed and routed as `measure` would, and its
period scales the estimates for the next. The search ends at a count that meets the clock when one fewer does
not, or once more stages stop helping. Where nextpnr cannot route, the estimate stands alone.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from gatelearn.backends import Style
from gatelearn.backends.hdl import bus, folded, stream
from gatelearn.backends.hdl.delays import DELAYS
from gatelearn.backends.hdl.pipelining import device_timing
from gatelearn.backends.hdl.retiming import TimingGraph
from gatelearn.devices.fpga import FPGAS, measure_stream
from gatelearn.eda.fpga_mapping import find_router
from gatelearn.errors import InputError, ToolError
from gatelearn.ir.circuit import Circuit
from gatelearn.runtime.progress import ProgressCallback, no_progress
from gatelearn.tables.cells import counted

MAX_STAGES = 256
_LEAST_GAIN = 0.97  # a try has helped if its period is under this share of the best one before
_MAX_IDLE_TRIES = 2


class Estimates(NamedTuple):
    """The estimated clock periods of a circuit's pipelines, in nanoseconds."""

    timing: TimingGraph
    register: int  # picoseconds that each stage loses

    def period(self, count: int) -> float:
        return (self.register + self.timing.stage_delay(count)) / 1000

    def fewest_within(self, period: float) -> int:
        """Return the fewest stages that keep to a period, or else the most that are of any use."""
        return min(self.timing.stages_within(int(1000 * period) - self.register), MAX_STAGES)


def check_can_time(style: Style) -> None:
    """Refuse a clock that nothing can tell of: a folded module has no estimate, and must be routed."""
    if style.clock and style.fold and style.fpga and (reason := _why_unrouted(style.fpga)):
        raise InputError(f"cannot time a folded module: {reason}; drop --clock, or name another FPGA")


def meet_clock(
    circuit: Circuit, style: Style, progress: ProgressCallback = no_progress
) -> tuple[Style, dict[str, Any]]:
    """Return the style with its `stages`, and the report's `clock` entry, which says what was reached.

    If no count meets the clock, it is that of the fastest try. A count that the style gives is the only try,
    and so is a folded module, which counts as 0 stages.
    """
    assert style.clock and style.fpga
    check_can_time(style)
    device, target, unrouted = style.fpga, 1000 / style.clock, _why_unrouted(style.fpga)
    given = 0 if style.fold else style.pipeline or style.stages
    figures: dict[int, dict[str, Any]] = {}

    def estimates() -> Estimates:
        return Estimates(device_timing(circuit, device), DELAYS[device].register)

    def with_stages(count: int) -> Style:
        return replace(style, stages=count) if given is None else style

    def route(count: int) -> float | None:
        if any("LUTs" in own.get("excess", ()) for own in figures.values()):  # no count of stages mends that
            return None
        own, title = with_stages(count), f"with {counted(count, 'stage')}, " * bool(count)
        module = (folded if style.fold else stream).write_module(circuit, own)
        sources = {f"{style.name}_stream.v": module.encode(), **bus.write(circuit, own)}
        figures[count] = measure_stream(device, circuit, own, sources, lambda step: progress(title + step))
        return 1000 / figures[count]["megahertz"] if figures[count]["routed"] else None

    periods: dict[int, float] = {}
    if not unrouted and given is None:
        periods = search_stages(target, estimates(), route)
    elif not unrouted and given is not None and (routed := route(given)):
        periods = {given: routed}

    if periods:
        count = min(periods, key=lambda own: (max(periods[own], target), own))
    elif figures:
        excess = figures[count := min(figures)]["excess"]
        needs = " and ".join(f"{own['needs']:,} {name} of {own['has']:,}" for name, own in excess.items())
        unrouted = f"it does not fit the part, as it needs {needs}"
        if style.fold:
            raise InputError(f"folded, {unrouted}; name a larger FPGA with --on, or shrink the model")
    else:
        count = given or estimates().fewest_within(target)
        unrouted = f"{unrouted}; the estimate leaves out the features" if circuit.stream else unrouted
    period = periods.get(count) or estimates().period(count)
    return with_stages(count), {
        "device": device,
        "target": style.clock,
        "stages": count,
        "megahertz": round(1000 / period, 1),
        "met": period <= target and (bool(periods) or not figures),
        "not_routed": unrouted,
        "tried": {str(own): round(1000 / periods[own], 1) for own in sorted(periods)},
        **{key: figures[count][key] for key in ("luts", "registers") if count in figures},
    }


def _why_unrouted(device: str) -> str | None:
    if not FPGAS[device].options:
        return f"nextpnr cannot route {device}"
    try:
        find_router(FPGAS[device].family)
    except ToolError as error:
        return str(error)
    return None


def search_stages(
    target: float, estimates: Estimates, route: Callable[[int], float | None]
) -> dict[int, float]:
    """Try counts of stages for a period, and return what `route` gives for each that fits the part."""
    periods: dict[int, float] = {}
    low, high = 1, estimates.fewest_within(0)  # the counts that are still open
    count = estimates.fewest_within(target)
    while low <= high and not _is_stuck(periods, target):
        count = min(max(count, low), high)
        if (period := route(count)) is None:  # its registers may be what is too many
            high, count = count - 1, (low + count) // 2
            continue
        periods[count] = period
        low, high = (low, count - 1) if period <= target else (count + 1, high)
        if low - 1 in periods and high + 1 in periods:  # a period falls about as one over the count
            share = (periods[low - 1] - target) / (periods[low - 1] - periods[high + 1])
            count = math.ceil(1 / ((1 - share) / (low - 1) + share / (high + 1)))
        else:  # it at most doubles, in case some path is one that no stage shortens
            count = min(estimates.fewest_within(target * estimates.period(count) / period), 2 * count + 1)
    return periods


def _is_stuck(periods: Mapping[int, float], target: float) -> bool:
    """Whether no try has met the target, and the last few have not come nearer."""
    tries = list(periods.values())
    if len(tries) <= _MAX_IDLE_TRIES or min(tries) <= target:
        return False
    return min(tries[-_MAX_IDLE_TRIES:]) > _LEAST_GAIN * min(tries[:-_MAX_IDLE_TRIES])
