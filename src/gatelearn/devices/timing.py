"""Find the fewest pipeline stages that meet a clock on an FPGA.

The estimated delays give the first count to try. Each try is placed and routed as `measure` would, and its
period scales the estimates for the next. The search ends at a count that meets the clock when one fewer does
not, or once more stages stop helping. Where nextpnr cannot route, the estimate stands alone.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from gatelearn.backends import Style
from gatelearn.backends.hdl import bus, stream
from gatelearn.backends.hdl.delays import DELAYS
from gatelearn.backends.hdl.pipelining import device_timing
from gatelearn.devices.fpga import FPGAS, measure_stream
from gatelearn.eda.fpga_mapping import find_router
from gatelearn.errors import ToolError
from gatelearn.ir.circuit import Circuit
from gatelearn.runtime.progress import ProgressCallback, no_progress

MAX_STAGES = 256
_LEAST_GAIN = 0.97  # a try has helped if its period is under this share of the best one before
_MAX_IDLE_TRIES = 2


def meet_clock(
    circuit: Circuit, style: Style, progress: ProgressCallback = no_progress
) -> tuple[Style, dict[str, Any]]:
    """Return the style with its `stages`, and the report's `clock` entry, which says what was reached.

    If no count meets the clock, it is that of the fastest try. A count that the style gives is the only try.
    """
    assert style.clock and style.fpga
    device, target, delays = style.fpga, 1000 / style.clock, DELAYS[style.fpga]
    timing, given = device_timing(circuit, device), style.pipeline or style.stages
    most = min(timing.stages_within(0), MAX_STAGES)
    figures: dict[int, dict[str, Any]] = {}

    def with_stages(count: int) -> Style:
        return style if given else replace(style, stages=count)

    def estimate(count: int) -> float:
        return (delays.register + timing.stage_delay(count)) / 1000

    def fewest_within(period: float) -> int:
        return timing.stages_within(int(1000 * period) - delays.register)

    def route(count: int) -> float | None:
        own = with_stages(count)
        sources = {
            f"{style.name}_stream.v": stream.write_module(circuit, own).encode(),
            **bus.write(circuit, own),
        }
        stages = f"{count} stage{'s' * (count > 1)}"
        figures[count] = measure_stream(
            device, circuit, own, sources, lambda step: progress(f"{stages}: {step}")
        )
        return 1000 / figures[count]["megahertz"] if figures[count]["routed"] else None

    count, periods = given or min(fewest_within(target), most), {}
    if not (unrouted := _why_unrouted(device)):
        if not given:
            periods = search_stages(target, most, route, estimate, fewest_within)
        elif period := route(given):
            periods = {given: period}
        if periods:
            count = min(periods, key=lambda own: (max(periods[own], target), own))
        else:
            count = min(figures)
            needs = [
                f"{own['needs']:,} {name} of {own['has']:,}" for name, own in figures[count]["excess"].items()
            ]
            unrouted = f"it does not fit the part, as it needs {' and '.join(needs)}"
    period = periods.get(count) or estimate(count)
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
    target: float,
    most: int,
    route: Callable[[int], float | None],
    estimate: Callable[[int], float],
    fewest_within: Callable[[float], int],
) -> dict[int, float]:
    """Route some counts of stages from 1 to `most`, and return the period of each that fits the part.

    `route` and `estimate` give a count's period, and `fewest_within` is the inverse of `estimate`.
    """
    periods: dict[int, float] = {}
    low, high, scale = 1, most, 1.0  # the counts that are still open, and routed over estimated
    while low <= high and not _is_stuck(periods, target):
        count = min(max(fewest_within(target / scale), low), high)
        if periods and min(periods.values()) > target:
            count = min(count, 2 * max(periods) + 1)  # in case some path is one that no stage shortens
        if (period := route(count)) is None:
            high = count // 2  # its registers may be what is too many
            continue
        periods[count], scale = period, period / estimate(count)
        low, high = (low, count - 1) if period <= target else (count + 1, high)
    return periods


def _is_stuck(periods: Mapping[int, float], target: float) -> bool:
    """Whether no try has met the target, and the last few have not come nearer."""
    tries = list(periods.values())
    if len(tries) <= _MAX_IDLE_TRIES or min(tries) <= target:
        return False
    return min(tries[-_MAX_IDLE_TRIES:]) > _LEAST_GAIN * min(tries[:-_MAX_IDLE_TRIES])
