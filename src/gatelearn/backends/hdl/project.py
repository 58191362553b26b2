"""Write the files that bring the RTL into a project: a FuseSoC core, and the clock's SDC and XDC."""

import math

from gatelearn.backends import Style
from gatelearn.backends.hdl.bus import top_interface, wrapper_name
from gatelearn.backends.text import render
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit


def rtl_names(style: Style) -> list[str]:
    """List the Verilog files of the outermost clocked module, each before any that needs it."""
    return [f"{style.name}_stream.v", *([f"{wrapper_name(style)}.v"] if style.bus else [])]


def file_names(style: Style) -> list[str]:
    """List the files that `write` returns."""
    suffixes = [".core", ".sdc", ".xdc"] if style.clock else [".core"] if style.bus else []
    return [style.name + suffix for suffix in suffixes]


def write(circuit: Circuit, style: Style, vectors: Points | None = None) -> dict[str, bytes]:
    """Return the files by name. They take no `vectors`."""
    if not (names := file_names(style)):
        return {}
    top = top_interface(circuit, style)
    texts = [
        render("fusesoc.core", name=style.name, top=top, sources=rtl_names(style), constrained=style.clock)
    ]
    if style.clock:
        period = math.floor(1e6 / style.clock) / 1000  # in nanoseconds, rounded to the safe side
        texts += [render("clock.sdc", top=top, megahertz=style.clock, period=period)] * 2  # XDC extends SDC
    return {name: text.encode() for name, text in zip(names, texts, strict=True)}
