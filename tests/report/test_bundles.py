"""The page as one of a bundle's files, and the programs that it shows."""

import hashlib
import html
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gatelearn as gl
from gatelearn.api import measure
from gatelearn.eda.tools import c_compiler
from gatelearn.errors import InputError
from gatelearn.io import bundle
from gatelearn.report.html.pages import page_for
from gatelearn.verification.bundle import verify_bundle
from tests.report import cases
from tests.samples import contents

needs_icarus = pytest.mark.skipif(not shutil.which("iverilog"), reason="install iverilog")


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    circuit, _, rows, facts = cases.awkward()
    gl.export(circuit, folder / "pump", rows=rows, facts=facts, name="pump", pipeline=2)
    circuit, rows = cases.regressor()
    own_facts = {"model": "mine", "accuracy": "fair", "search": True}
    gl.export(circuit, folder / "circuit", rows=rows, facts=own_facts, name="circuit", beat_bits=16)
    return folder


@pytest.fixture
def folder(bundles, tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "measure_c", lambda *_: cases.DEVICES["avr"])
    return shutil.copytree(bundles / "pump", tmp_path / "pump")


def shown(folder):
    """The code blocks, and what the page says that they print."""
    page = (folder / "report.html").read_text(encoding="utf-8")
    code_blocks = re.findall(r'<pre class="source">(.*?)</pre>', page, re.DOTALL)
    return list(map(cases.text_of, code_blocks)), list(
        map(html.unescape, re.findall("prints <code>(.*?)<", page))
    )


@pytest.mark.parametrize("name", ["pump", "circuit"])
def test_the_c_compiles_and_prints_what_the_page_says(bundles, name, tmp_path):
    (source, *_), (said, _) = shown(bundles / name)
    (tmp_path / "example.c").write_text(source + "\n")
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{bundles / name}"]
    files = ["example.c", bundles / name / f"{name}.c"]
    subprocess.run([*c_compiler(), *flags, *files, "-o", "example"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "example", text=True) == f"{said}\n"


@needs_icarus
@pytest.mark.parametrize("name", ["pump", "circuit"])
def test_the_verilog_compiles_and_prints_what_the_page_says(bundles, name, tmp_path):
    (_, plain, stream), (_, said) = shown(bundles / name)
    (tmp_path / "example.v").write_text(f"`default_nettype none\n{plain}\nmodule top;\n{stream}\nendmodule\n")
    files = ["example.v", *(bundles / name / f"{name}{form}.v" for form in ("", "_stream"))]
    warnings = subprocess.check_output(["iverilog", "-Wall", *files], cwd=tmp_path, stderr=subprocess.STDOUT)
    assert warnings == b""
    assert subprocess.check_output(["vvp", "a.out"], cwd=tmp_path, text=True) == f"{said}\n"


def test_the_page_is_hashed_and_follows_from_the_report(folder):
    report, page = bundle.read_report(folder), (folder / "report.html").read_bytes()
    assert report["files"].pop("report.html") == hashlib.sha256(page).hexdigest()
    assert page_for(report) == page


def test_measuring_writes_the_page_again_and_nothing_else(folder):
    before = contents(folder)
    measure.measure(folder, "avr")
    after = contents(folder)
    assert {name for name in after if after[name] != before.get(name)} == {"report.html", "report.json"}
    assert bundle.untouched_files(folder) == after.keys()
    assert "1,234 bytes of flash" in cases.text_of(after["report.html"])


def test_devices_measured_side_by_side_are_all_kept(folder):
    devices = ["avr", "rv32", "cortex-m0", "cortex-m4"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda device: measure.measure(folder, device), devices))
    assert bundle.read_report(folder)["devices"].keys() == set(devices)
    assert bundle.untouched_files(folder) == contents(folder).keys()


@pytest.mark.parametrize("moves", [0, 1])
def test_a_rewrite_that_is_cut_short_is_finished_by_the_next_command(folder, moves, monkeypatch):
    replace, left = Path.replace, iter(range(moves))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Path, "replace", lambda *paths: (next(left), replace(*paths)))
        measure.measure(folder, "avr")
    bundle.open_bundle(folder)
    assert "avr" in bundle.read_report(folder)["devices"]
    assert bundle.untouched_files(folder) == contents(folder).keys()


def test_an_edited_page_is_kept_and_a_deleted_one_comes_back(folder, monkeypatch):
    (folder / "report.html").write_text("mine")
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"report\.html"):
        patch.setattr(measure, "measure_c", lambda *_: pytest.fail("the refusal should come first"))
        measure.measure(folder, "avr")
    with pytest.raises(InputError, match=r"report\.html"):
        bundle.check_writable(folder, [])
    assert (folder / "report.html").read_text() == "mine"
    (folder / "report.html").unlink()
    measure.measure(folder, "avr")
    assert "report.html" in bundle.untouched_files(folder)


def test_a_bundle_from_before_pages_is_verified_and_measured(folder):
    report = bundle.read_report(folder)
    del report["page"], report["files"]["report.html"], report["checksum"]
    report["checksum"] = hashlib.sha256(json.dumps(report).encode()).hexdigest()
    (folder / "report.json").write_text(json.dumps(report))
    (folder / "report.html").write_text("mine")
    measure.measure(folder, "avr")
    assert bundle.read_report(folder)["devices"]["avr"]["flash"] == 1234
    assert (folder / "report.html").read_text() == "mine"
    assert verify_bundle(folder)[1]
