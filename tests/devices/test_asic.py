"""Area and delay in a library of four cells, whose figures can be added up by hand."""

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from tests.cli.running import run
from tests.samples import gatelearn


def gate(name, area, function, inputs, sense, delay):
    """A cell whose delay, in nanoseconds, depends on neither slew nor load."""
    values = f'values("{delay}, {delay}", "{delay}, {delay}");'
    kinds = "cell_rise", "cell_fall", "rise_transition", "fall_transition"
    tables = " ".join(f"{kind}(grid) {{ {values} }}" for kind in kinds)
    arcs = "\n".join(
        f'timing() {{ related_pin : "{pin}"; timing_sense : {sense}_unate; {tables} }}' for pin in inputs
    )
    pins = "\n".join(f"pin({pin}) {{ direction : input; capacitance : 0.01; }}" for pin in inputs)
    output = f'pin(Y) {{ direction : output; function : "{function}";\n{arcs} }}'
    return f"cell({name}) {{ area : {area};\n{pins}\n{output} }}"


FLIP_FLOP = """cell(DFF) { area : 100; ff(IQ, IQN) { clocked_on : "C"; next_state : "D"; }
pin(C) { direction : input; clock : true; } pin(D) { direction : input; }
pin(Q) { direction : output; function : "IQ"; } }"""
GATES = [
    gate("INV", 2, "!A", "A", "negative", 0.1),
    gate("BUF", 4, "A", "A", "positive", 0.2),
    gate("NAND", 3, "!(A&B)", "AB", "negative", 0.25),
]


def library(folder, cells):
    (path := folder / "my cells; 1.lib").write_text(
        'library(tiny) { delay_model : table_lookup; time_unit : "1ns"; capacitive_load_unit(1, pf);\n'
        "lu_table_template(grid) { variable_1 : input_net_transition;\n"
        "variable_2 : total_output_net_capacitance;\n"
        'index_1("0, 1"); index_2("0, 1"); }\n' + "\n".join(cells) + "\n}\n"
    )
    return path


@pytest.fixture(scope="module")
def conjunction():
    graph = GraphBuilder(box := gl.Box(Feature(name, 0, 1, PortType(1, False)) for name in "ab"))
    return circuit_from_graph(box, np.arange(2), graph.finish(graph.all_of(graph.code_bits())))


@pytest.fixture(scope="module")
def bundle(conjunction, tmp_path_factory):
    gl.export(conjunction, folder := tmp_path_factory.mktemp("asic") / "bundle", only="hdl", pipeline=1)
    return folder


def test_an_and_is_a_nand_and_an_inverter(bundle, tmp_path):
    figures = run("measure", bundle, "--liberty", library(tmp_path, [*GATES, FLIP_FLOP]))
    assert (figures["part"], figures["cells"], figures["area"], figures["nanoseconds"]) == (
        "tiny",
        2,
        5,
        0.35,
    )
    assert figures["stream"]["registers"] == 2 and figures["stream"]["area"] > 205
    assert "an area of 5" in (bundle / "report.html").read_text()


def test_a_folded_module_is_measured_without_its_memories(conjunction, tmp_path):
    report = gl.export(conjunction, tmp_path / "bundle", only="hdl", fold=True)
    shown = gatelearn(
        "measure", tmp_path / "bundle", "--liberty", library(tmp_path, [*GATES, FLIP_FLOP])
    ).stdout
    bits = report["folded"]["rom_bits"] + report["folded"]["ram_bits"]
    assert f"{bits} bits, whose area and delay are not counted" in shown and "between registers" in shown


def test_bad_libraries_and_options_are_refused(bundle, tmp_path):
    for options, message in (
        ({}, "got neither"),
        ({"device": "ecp5", "liberty": bundle}, "got both"),
        ({"liberty": tmp_path / "absent.lib"}, "is no file"),
        ({"liberty": bundle / "model.v"}, "found none"),
        ({"liberty": library(tmp_path, GATES)}, "did not map model_stream.v"),
    ):
        with pytest.raises(InputError, match=message):
            gl.measure(bundle, **options)
