"""Write a circuit as a bundle, and check the files as written.

`export` drafts the files of every back end in a temporary folder, runs the checks on them, and only then
replaces the bundle. It also gathers what the report's page shows: an explanation of the circuit, and short
programs that call its C and Verilog. The report keeps those, so that the page can be written again.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gatelearn.backends import Style
from gatelearn.backends.c import stream as stream_c
from gatelearn.backends.c.heading import with_heading
from gatelearn.backends.c.macros import answer_type, interface_hash, is_tensor, model_id
from gatelearn.backends.hdl.folded import folded_facts
from gatelearn.backends.hdl.pipelining import is_streamed
from gatelearn.backends.hdl.signal import signal_style
from gatelearn.backends.hdl.syntax import HdlPort, input_ports, output_ports
from gatelearn.backends.registry import backends_for, source_names
from gatelearn.backends.text import in_comment, port_names
from gatelearn.devices.c_forms import with_measured_form
from gatelearn.devices.rtl_forms import as_written
from gatelearn.devices.timing import check_can_time, meet_clock
from gatelearn.eda.tools import c_compiler, find_yosys, workspace
from gatelearn.errors import InputError, ProofError
from gatelearn.io import bundle, glz
from gatelearn.io.bundle import check_can_write
from gatelearn.io.glz import box_record
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit, with_gates, without_gates
from gatelearn.ir.explanation import explain_circuit, output_meaning, sample_points, stream_facts
from gatelearn.ir.feature import Feature
from gatelearn.ir.graph import Graph
from gatelearn.ir.outputs import Scale, vector_size
from gatelearn.ir.rows import is_one_recording
from gatelearn.ir.signal_runs import Signal
from gatelearn.ir.simulation import port_vectors
from gatelearn.opt.abc_flows import optimise_circuit
from gatelearn.runtime.progress import ProgressCallback, no_progress
from gatelearn.tables.cells import counted
from gatelearn.tables.layout import Layout
from gatelearn.verification.bundle import BundleFiles, bundle_checks, bundled_model, run_checks, summary
from gatelearn.verification.test_vectors import generate_test_vectors
from gatelearn.version import __version__

_MAX_PORTS, _PORTS_SHOWN_OF_MANY = 32, 6  # in a usage example
_MAX_COMMENT_LENGTH = 60
_Input = tuple[HdlPort, Feature, int, str]  # with the port's value, and a comment that explains it


def export(
    circuit: Circuit,
    folder: str | PathLike[str],
    model: Any = None,
    *,
    layout: Layout | None = None,
    facts: Mapping[str, Any] | None = None,
    rows: Any = None,
    recordings: Sequence[Signal] = (),
    keep_model: bool = False,
    on: str | Sequence[str] | None = None,
    progress: ProgressCallback = no_progress,
    **choices: Any,
) -> dict[str, Any]:
    """Write the bundle, check the files as written, and give its report. If a check fails, nothing changes.

    A `model` is checked against the gates. It is saved too if it is plain data and is known to hold no
    training rows. `keep_model` saves one that may hold some, such as an SVM.
    `rows` are typical readings, such as those of training, for the report's pictures. The model is
    checked on them too, if it takes them. A signal's C is also run on the `recordings`, each of which holds
    port values of shape (samples, channels).
    `facts` go into the report. `choices` are the fields of `Style`, such as `name` or `pipeline`; `only`
    and `fold` default to what the circuit was made with. `on` names the FPGA or the microcontroller, or one
    of each, that the code is fitted to.
    """
    if not isinstance(circuit, Circuit):
        raise InputError(f"expected a Circuit, got {type(circuit).__name__}; call gatelearn.compile first")
    choices = {"only": circuit.provenance.only, **choices}
    choices.setdefault("fold", bool(circuit.provenance.fold) and choices["only"] != "c")
    style, facts = Style(**choices).on(on), dict(facts or {})
    if style.fold:
        source_names(style)  # it refuses what a folded module cannot have
        facts["folded"] = folded_facts(circuit, style)
    style = signal_style(style) if circuit.stream else style
    check_can_write(Path(folder) / bundle.REPORT)
    if vectors := circuit.provenance.support_vectors:
        note = (
            f"The circuit's constants reveal the SVM's {counted(vectors, 'support vector')}, which are "
            "training rows. If those are private, share no file of this bundle, or compile another model."
        )
        facts["notes"] = [*facts.get("notes", ()), note]
    if not keep_model:
        circuit = _without_rows(circuit, facts)
    circuit = with_measured_form(with_heading(_with_gates_for(circuit, style), model, facts), style)
    if style.clock:
        check_ready(Path(folder), style)  # routing takes minutes
        style, facts["clock"] = meet_clock(circuit, style, progress)
    page = page_facts(circuit, style, model, rows)
    points = generate_test_vectors(circuit)
    port_values = port_vectors(circuit.box, points)
    files = {bundle.CIRCUIT: glz.encode(circuit, layout)}
    with workspace(files) as scratch:
        saved = glz.load(scratch / bundle.CIRCUIT)
    for backend in backends_for(style):
        files |= backend.write(saved if backend.from_saved_circuit else circuit, style, port_values)
    del port_values  # of a wide box they take hundreds of megabytes, and the checks make their own
    if model is not None:
        files |= _model_files(model, None if circuit.stream else layout, rows, keep_model, facts)

    with bundle.drafted(Path(folder), files) as draft:
        saved_model = model if files.keys().isdisjoint(bundle.MODELS) else bundled_model(draft, files)
        checks = bundle_checks(BundleFiles(draft), saved, saved_model, style, points, rows, recordings)
        verdicts = run_checks(checks)
        if failed := [f"{name}: {verdict}" for name, verdict in verdicts.items() if not verdict.passed]:
            raise ProofError(f"a check failed, so {folder} is left as it was. {'; '.join(failed)}")
        return bundle.commit(
            draft,
            {
                **facts,
                **description(saved),
                "style": style.record(),
                **summary(verdicts, circuit.margin),
                "page": page,
            },
        )


def check_ready(folder: Path, style: Style) -> None:
    """Raise now, before a long search, for what would stop `export`: the folder, the name or a tool."""
    bundle.check_writable(folder, file_names(style))
    check_can_time(style)
    if style.writes("c"):
        c_compiler()
    if style.needs_gates or style.fold:
        find_yosys()


def _with_gates_for(circuit: Circuit, style: Style) -> Circuit:
    """Give the circuit the optimised gates that the files need, or none if they need none."""
    if not style.needs_gates:
        return without_gates(circuit)
    if circuit.stream and circuit.machine.fold:  # its stream has other gates than these
        return with_gates(circuit)
    if not circuit.has_gates:
        circuit = with_gates(circuit) if circuit.provenance.lut_inputs else optimise_circuit(circuit)
    return as_written(circuit, style)


def file_names(style: Style) -> list[str]:
    """Return the name of every file that a bundle may hold."""
    return [*source_names(style), bundle.CIRCUIT, *bundle.MODELS]


def description(circuit: Circuit) -> dict[str, Any]:
    """Return the report's entries that follow from the circuit alone."""
    return {
        "version": __version__,
        **(_gate_counts(circuit) if circuit.has_gates else {}),
        "interface_hash": interface_hash(circuit),
        "model_id": model_id(circuit),
        "input_bits": circuit.box.bits,
        "compiled": replace(circuit.provenance, exceptions=None, about=None).as_facts(),
        **output_meaning(circuit.labels),
        "features": _input_records(circuit.box),
        **stream_facts(circuit.stream),
        **({"channels": _input_records(circuit.ports)} if circuit.stream else {}),
    }


def _input_records(box: Box) -> list[dict[str, Any]]:
    inputs = zip(port_names(box), box, box_record(box), strict=True)
    return [{"port": port, **record, "offset": feature.offset} for port, feature, record in inputs]


def _gate_counts(circuit: Circuit) -> dict[str, int]:
    return {
        "gates": circuit.gates,
        "depth": circuit.depth,
        "core_gates": circuit.core_gates,
        "wrapper_gates": max(0, circuit.gates - circuit.core_gates),
    }


def _without_rows(circuit: Circuit, facts: dict[str, Any]) -> Circuit:
    """Drop the list of training rows at ties that a circuit of 0.2.0 may have. `facts` then gets a note."""
    exceptions = circuit.provenance.exceptions
    if not (circuit.margin and exceptions):  # without a margin they come from enumeration, not from the data
        return circuit
    note = (
        f"The logic singles out {counted(len(exceptions), 'training row')} at ties, as "
        "gatelearn 0.2.0 compiled it. For a circuit that holds no row, compile the model again."
    )
    facts["notes"] = [*facts.get("notes", ()), note]
    return replace(circuit, provenance=replace(circuit.provenance, exceptions=None))


def _model_files(
    model: Any, layout: Layout | None, rows: Any, keep_model: bool, facts: dict[str, Any]
) -> dict[str, bytes]:
    """Return the model's file, unless it may reveal rows or is not plain data. `facts` then gets a note."""
    from gatelearn.io.models import model_files, row_holder  # it loads scikit-learn

    files, why = model_files(model, layout), None
    if not files and keep_model:
        why = "it holds code, or a type that cannot be loaded safely"
    elif files and not keep_model and (holder := row_holder(model, rows)):
        files, why = {}, f"its {holder} may hold training rows; --keep-model stores it"
        facts["model_withheld"] = holder
    if why:
        facts["notes"] = [*facts.get("notes", ()), f"The model is not in the bundle, as {why}."]
    return files


def page_facts(circuit: Circuit, style: Style, model: Any, rows: Any) -> dict[str, Any]:
    """Return the report's `page` entry: the circuit's explanation, and usage examples at a typical point."""
    if circuit.stream and rows is not None and not is_one_recording(rows):  # examples, and not their features
        rows = circuit._points(rows)
    points = sample_points(circuit.box, circuit.evaluate, rows, circuit.provenance.data_range)
    graph = circuit.graph if model is None else _readable_graph(circuit, model)
    explanation = explain_circuit(circuit.box, circuit.labels, graph, circuit.evaluate, points)
    return explanation | {"calls": _usage_examples(circuit, style, points.typical)}


def _readable_graph(circuit: Circuit, model: Any) -> Graph:
    """Return the graph to read rules from. A BDD tests single bits, so its model is translated again."""
    # These load scikit-learn, which a circuit without its model does not need.
    from gatelearn.frontends import routes
    from gatelearn.frontends.plan import Translation, Unsupported
    from gatelearn.frontends.registry import plan_for
    from gatelearn.frontends.window_features import split_pipeline
    from gatelearn.verification.model import as_compiled

    if split_pipeline(model):
        return circuit.graph

    final = model[-1] if hasattr(model, "steps") else model
    if circuit.route == routes.BDD and (hasattr(final, "tree_") or hasattr(type(final), "clauses_")):
        with suppress(Unsupported):
            if isinstance(found := plan_for(as_compiled(circuit, model)).translate(0.0), Translation):
                return found.graph
    return circuit.graph


def _usage_examples(circuit: Circuit, style: Style, point: Points) -> dict[str, str | int | None]:
    """Return short programs in C and Verilog that call the bundle at `point`.

    `answer` is the output integer that they find. It is None if they leave inputs out.
    """
    box, outputs = circuit.box, output_ports(circuit)
    if signal := circuit.stream:
        last = [HdlPort("s_last", 1, False, "")] * signal.is_clip
        ports: list[Any] = [(port,) for port in (*last, *input_ports(signal.channels))]
        return {
            "answer": None,
            "c": stream_c.usage_example(circuit, style) if style.writes("c") else None,
            "verilog": None,
            "stream": "\n".join(_stream_example(style, ports, 0, outputs)) if is_streamed(style) else None,
        }
    values = box.to_ports(point).tolist()
    meanings = map(_value_comment, box, values, box.readings(point).tolist())
    inputs = list(zip(input_ports(box), box, values, meanings, strict=True))
    shown = inputs if len(inputs) <= _MAX_PORTS else inputs[:_PORTS_SHOWN_OF_MANY]
    rest = len(inputs) - len(shown)
    outputs = outputs if len(outputs) <= _MAX_PORTS else outputs[:1]
    c = _c_example(circuit, style.name, shown, rest)
    verilog = _verilog_example(style.name, shown, rest, outputs)
    return {
        "answer": None if rest else int(circuit.evaluate(point[None]).flat[0]),
        "c": "\n".join(c) if style.writes("c") else None,
        "verilog": "\n".join(verilog) if style.writes("hdl") and not style.fold else None,
        "stream": "\n".join(_stream_example(style, shown, rest, outputs)) if is_streamed(style) else None,
    }


def _value_comment(feature: Feature, value: int, reading: float) -> str:
    """Return the category or reading that a port's value stands for, or "" if it is the value itself."""
    if feature.categories:
        return in_comment(feature.categories[value][:_MAX_COMMENT_LENGTH])
    return "" if reading == value else f"{reading:.7g}"


def _c_example(circuit: Circuit, name: str, inputs: Sequence[_Input], rest: int) -> Iterator[str]:
    yield from ("#include <stdio.h>", f'#include "{name}.h"', "", "int main(void) {")
    yield f"  {name}_input input = {{0}};"
    for at, (port, feature, value, meaning) in enumerate(inputs):
        field = f"in_x[{at}]" if is_tensor(circuit) else port.name
        if feature.wire.floating:
            yield f"  input.{field} = {np.int32(value).view(np.float32)!s}f;"
        elif is_tensor(circuit):
            yield f"  input.{field} = {value};" + f" /* {meaning} */" * bool(meaning)
        else:
            yield f"  {name}_set_{port.name}(&input, {value});" + f" /* {meaning} */" * bool(meaning)
    if rest:
        yield f"  /* and {rest:,} more: see {name}.h */"
    if vector_size(circuit.labels):
        yield f"  {answer_type(circuit.labels)} outputs[{name.upper()}_OUTPUTS];"
        yield f"  {name}_predict(&input, outputs);"
        yield f'  printf("%.10g\\n", (double)outputs[0] * {name.upper()}_STEP);'
    elif isinstance(circuit.labels, Scale):
        yield f"  long long steps = {name}_predict(&input);"
        yield f'  printf("%.10g\\n", (double)steps * {name.upper()}_STEP);'
    else:
        yield f"  int answer = {name}_predict(&input);"
        yield f"  char text[{name.upper()}_LABEL_BYTES];"
        yield f"  puts({name}_label(answer, text));"
    yield "}"


def _verilog_example(
    name: str, inputs: Sequence[_Input], rest: int, outputs: Sequence[HdlPort]
) -> Iterator[str]:
    yield f"module {name}_example;"
    yield from (f"  wire {port.kind} {port.name};" for port in outputs)
    yield f"  {name} circuit ("
    for port, feature, value, meaning in inputs:
        number = f"{'-' * (value < 0)}{port.bits}'{'s' * port.signed}d{abs(value)}"
        number = f"32'h{value % 2**32:08x}" if feature.wire.floating else number
        yield f"    .{port.name}({number})," + f" // {meaning}" * bool(meaning)
    if rest:
        yield f"    // and {rest:,} more: see {name}.v"
    yield ",\n".join(f"    .{port.name}({port.name})" for port in outputs)
    yield from ("  );", f'  initial #1 $display("%0d", {outputs[0].name});', "endmodule")


def _stream_example(
    style: Style, inputs: Sequence[_Input], rest: int, outputs: Sequence[HdlPort]
) -> Iterator[str]:
    data = (
        [HdlPort("s_data", style.beat_bits, False, "")] if style.beat_bits else [port for port, *_ in inputs]
    )
    yield from ("wire clk, rst;", "wire s_valid, s_ready;", "wire m_valid, m_ready;")
    yield from (f"wire {port.kind} {port.name};" for port in (*data, *outputs))
    yield from ("", f"{style.name}_stream stream (", "  .clk(clk), .rst(rst),")
    yield "  .s_valid(s_valid), .s_ready(s_ready),"
    yield from (f"  .{port.name}({port.name})," for port in data)
    if rest and not style.beat_bits:
        yield f"  // and {rest:,} more: see {style.name}_stream.v"
    yield "  .m_valid(m_valid), .m_ready(m_ready),"
    yield ",\n".join(f"  .{port.name}({port.name})" for port in outputs)
    yield ");"
