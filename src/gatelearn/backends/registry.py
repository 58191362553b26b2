"""List the back ends whose files make up a bundle.

To add one, write its two functions, add a `Backend` to `BACKENDS`, and add a check of the written files to
`bundle_checks` in `verification/bundle.py`. The list is not in `__init__`, which `--help` imports.
"""

from collections.abc import Callable
from typing import NamedTuple

from gatelearn.backends import Style
from gatelearn.backends.c import packaging
from gatelearn.backends.hdl import bus, project, verilog
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit


class Backend(NamedTuple):
    """A back end writes a circuit as the source files of one language or tool.

    `file_names` lists the files before any work is done, and raises InputError for a name that the language
    cannot take. `write` returns their contents by name. Its last argument holds test vectors for any
    testbench, as `[row, feature]` port values.
    """

    side: str  # "c" or "hdl", as `Style.only` names it
    file_names: Callable[[Style], list[str]]
    write: Callable[[Circuit, Style, Points], dict[str, bytes]]
    # `verify` writes such files again from the saved circuit, and must get the same bytes.
    from_saved_circuit: bool = False


BACKENDS = (
    Backend("hdl", verilog.file_names, verilog.write),
    Backend("hdl", bus.file_names, bus.write),
    Backend("hdl", project.file_names, project.write),
    Backend("c", packaging.file_names, packaging.write, from_saved_circuit=True),
)


def backends_for(style: Style) -> list[Backend]:
    """List the back ends that write in this style."""
    return [backend for backend in BACKENDS if style.writes(backend.side)]


def source_names(style: Style) -> list[str]:
    """List the files that the back ends write."""
    return [name for backend in backends_for(style) for name in backend.file_names(style)]
