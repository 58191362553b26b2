"""`--clock`: the search for the fewest stages, and what the bundle says about it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatelearn as gl
from gatelearn.api.export import check_ready
from gatelearn.backends import Style
from gatelearn.backends.hdl.retiming import TimingGraph
from gatelearn.devices import fpga
from gatelearn.devices.timing import Estimates, search_stages
from gatelearn.errors import InputError
from gatelearn.io import glz
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from tests.samples import gatelearn

CHAIN = Estimates(
    TimingGraph(list(range(41)), [[], *([at] for at in range(40))], [0] + [700] * 40, [40]), 900
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(0.5, 2), st.floats(4, 40))
def test_the_search_finds_the_fewest_stages_however_wrong_the_estimate(error, target):
    def route(count):
        return 1 + error * 28 / count

    periods = search_stages(target, CHAIN, route)
    fewest = min(count for count in range(1, 41) if route(count) <= target)
    assert min(count for count, period in periods.items() if period <= target) == fewest
    assert len(periods) <= 7


def test_the_search_stops_when_stages_no_longer_help_or_do_not_fit():
    assert len(search_stages(8, CHAIN, lambda count: 9.0)) == 3
    assert max(search_stages(3, CHAIN, lambda count: 1 + 28 / count if count <= 6 else None)) == 6
    assert search_stages(3, CHAIN, lambda count: None) == {}


@pytest.fixture(scope="module")
def adder(tmp_path_factory):
    g = GraphBuilder(box := gl.Box([(0, 255)] * 3))
    rule = g.finish(g.shift(g.sum((1, g.input(at)) for at in range(3)), 7))
    path = tmp_path_factory.mktemp("clock") / "adder.glz"
    path.write_bytes(glz.encode(circuit_from_graph(box, Scale.of(rule), rule), None))
    return path


def test_a_clock_is_met_by_routing_and_verify_routes_nothing(adder, tmp_path, monkeypatch):
    options = "--only", "hdl", "--clock", 200, "--on", "ecp5", "--bus", "axis", "-o", tmp_path, "--json"
    report = json.loads(gatelearn("compile", adder, *options).stdout)
    clock = report["clock"]
    assert clock["met"] and clock["megahertz"] >= 200 and clock["stages"] == report["style"]["stages"]
    assert clock["stages"] == 1 or clock["tried"][str(clock["stages"] - 1)] < 200
    assert "-period 5.000 [get_ports aclk]" in (tmp_path / "model.xdc").read_text()

    monkeypatch.setattr(fpga, "map_to", None)
    again = json.loads(gatelearn("verify", tmp_path, "--json").stdout)
    assert {"stream", "bus", "project"} <= again["links"].keys() and again["links"] == report["links"]
    wrapper = tmp_path / "model_axis.v"
    wrapper.write_text(wrapper.read_text().replace("m_axis_tlast = 1'b1", "m_axis_tlast = 1'b0"))
    assert json.loads(gatelearn("verify", tmp_path, "--json").stdout)["verdict"] == "counterexample"


def test_a_missed_clock_says_what_was_reached_and_pipeline_keeps_its_latency(adder, tmp_path, monkeypatch):
    monkeypatch.setattr(fpga, "routed_period", lambda *_: 8.0)
    done = gatelearn(
        "compile", adder, "--only", "hdl", "--clock", 300, "--on", "ice40", "--pipeline", 2, "-o", tmp_path
    )
    assert done.returncode == 1
    assert "300 MHz on ice40 is NOT MET: the best is 125 MHz in 2 stages" in done.stdout
    assert "drop --pipeline" in done.stderr
    assert "answers 2 clocks after a row" in done.stdout
    assert "assign s_ready = advance && !rst;" in (tmp_path / "model_stream.v").read_text()


def test_an_estimate_is_called_one(adder, tmp_path):
    clock = gl.export(gl.load(adder), tmp_path, only="hdl", on="xilinx7", clock=300)["clock"]
    assert (clock["not_routed"], clock["tried"]) == ("nextpnr cannot route xilinx7", {})
    assert clock["megahertz"] >= 300 and clock["stages"] > 1


def test_a_folded_module_that_cannot_be_routed_is_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match="cannot time a folded module: nextpnr cannot route xilinx7"):
        check_ready(tmp_path, Style(fold=True, clock=100, fpga="xilinx7"))
