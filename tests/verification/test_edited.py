"""`verify` names edited files and runs only C that it knows. An unwritable output stops a run early."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from typer.testing import CliRunner

import gatelearn as gl
from gatelearn.backends.text import render
from gatelearn.cli.main import app
from gatelearn.errors import InputError
from gatelearn.io import bundle
from gatelearn.verification.bundle import verify_bundle
from tests.samples import ROOT

SAVED = ROOT / "tests" / "fixtures" / "format1"
MARK = (
    "\n#include <stdio.h>\n"
    '__attribute__((constructor)) static void mark(void) {{ fclose(fopen("{}", "w")); }}\n'
)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    gl.export(gl.compile(lambda rows: rows[:, 0] > 4, gl.Box([(0, 9)])), folder, arduino=True)
    return folder


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "copy")


def append(path, text):
    path.write_text(path.read_text() + text)


def rehash(folder, **changes):
    report = bundle.read_report(folder) | changes
    report["files"] = {name: bundle._hash(folder / name) for name in report["files"]}
    (folder / bundle.REPORT).write_bytes(bundle._sealed(report))


def verify(*words):
    result = CliRunner().invoke(app, ["verify", *map(str, words)], catch_exceptions=False)
    return result.exit_code, result.stdout


def test_each_edited_file_is_named_and_harmless_edits_pass(folder):
    assert verify_bundle(folder)[0]["edited"] == []
    for name in ("model.v", "model_tb.v"):
        append(folder / name, "// a remark\n")
    (folder / "report.html").unlink()
    assert json.loads(verify(folder, "--json")[1])["edited"] == ["model.v", "model_tb.v", "report.html"]
    status, text = verify(folder)
    assert (status, "model.v, model_tb.v, report.html" in text) == (0, True)


def test_an_edited_report_is_named(folder):
    (folder / "report.json").write_text(json.dumps(bundle.read_report(folder) | {"gates": 0}))
    assert verify_bundle(folder)[0]["edited"] == ["report.json"]


@pytest.mark.parametrize("rehashed", [False, True])
@pytest.mark.parametrize("name", ["model.c", "model.h", "model_arduino.zip"])
def test_edited_c_runs_only_when_trusted(folder, tmp_path, name, rehashed):
    code = MARK.format(mark := tmp_path / "ran")
    if name.endswith(".zip"):
        with zipfile.ZipFile(folder / name) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
        with zipfile.ZipFile(folder / name, "w") as archive:
            for member, content in members.items():
                archive.writestr(member, content + code.encode() * member.endswith("src/model.c"))
    else:
        append(folder / name, f"#ifndef MARKED\n#define MARKED{code}#endif\n")
    if rehashed:
        rehash(folder)
    record, passed = verify_bundle(folder)
    assert (passed, record["edited"], record["c_verdict"]) == (False, [name], "undecided")
    assert "--trust-code" in record["links"]["c"]["method"]
    with pytest.raises(InputError, match="changed since its checks"):
        gl.measure(folder, "host")
    assert not mark.exists()
    if not rehashed:
        assert (verify(folder, "--trust-code")[0], mark.exists()) == (0, True)


def test_c_that_claims_another_version_is_not_run_either(folder, tmp_path):
    append(folder / "model.c", MARK.format(mark := tmp_path / "ran"))
    rehash(folder, version="0.1.0")
    record, _ = verify_bundle(folder)
    assert ("--trust-code" in record["not_repeated"]["c"], mark.exists()) == (True, False)


def test_an_older_bundle_passes_with_its_c_run_or_not_and_fails_once_edited(tmp_path):
    folder = shutil.copytree(SAVED / "bundle", tmp_path / "old")
    for trust_code in (False, True):
        record, passed = verify_bundle(folder, trust_code)
        assert (passed, record["edited"], "c" in record["not_repeated"]) == (True, [], not trust_code)
    append(folder / "model.c", "\n")
    assert not verify_bundle(folder)[1]


@pytest.mark.parametrize("name", ["model.c", "model.cmake", "report.json"])
def test_an_older_bundles_recorded_verdict_needs_all_of_its_c_untouched(tmp_path, name):
    folder = shutil.copytree(SAVED / "bundle", tmp_path / "old")
    if name == "report.json":
        (folder / name).write_text(json.dumps(bundle.read_report(folder) | {"gates": 0}))
    else:
        (folder / name).unlink()
    record, passed = verify_bundle(folder)
    assert (passed, record["edited"], record["c_verdict"]) == (False, [name], "undecided")
    assert record["links"]["c"]["method"].startswith(f"{name} changed")


def test_c_is_still_run_by_a_later_version_that_writes_the_same(folder, monkeypatch):
    for function in (render, verify_bundle):
        monkeypatch.setitem(function.__globals__, "__version__", "9.1.0rc1")
    record, passed = verify_bundle(folder)
    assert (passed, record["edited"], record["not_repeated"]) == (True, [], {})
    assert "compiled, and run" in record["links"]["c"]["method"]


def test_a_heading_hides_no_code(folder):
    source = (folder / "model.c").read_text()
    (folder / "model.c").write_text(source.replace(". */", "*/int/**/extra;/*. */", 1))
    assert verify_bundle(folder)[0]["c_verdict"] == "undecided"


def test_measure_compiles_no_other_file_that_the_report_lists(folder, tmp_path):
    (folder / "extra.c").write_text(MARK.format(mark := tmp_path / "ran"))
    rehash(folder, files=bundle.listed_files(folder) | {"extra.c": ""})
    assert (gl.measure(folder, "host")["fits"], mark.exists()) == (True, False)


def test_c_does_not_count_as_edited_for_a_type_that_saving_changes(tmp_path):
    gl.export(gl.compile(lambda rows: rows[:, 0] / 3, gl.Box([(0, 9)]), step=np.float32(0.1)), tmp_path)
    record, passed = verify_bundle(tmp_path)
    assert (passed, record["edited"]) == (True, [])


@pytest.mark.parametrize("place", ["file", "file/out", "dangling/out", "/proc/out/deeper"])
@pytest.mark.parametrize(
    "command",
    [
        "build mixed.csv",
        "compile circuit-table.glz",
        "size-rng mixed.csv",
        "chip lfsr.glz",
        "train mixed.csv",
    ],
)
def test_an_output_that_cannot_be_written_is_reported_before_any_work(command, place, tmp_path):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "dangling").symlink_to(tmp_path / "nowhere")
    verb, given = command.split()
    result = CliRunner().invoke(app, [verb, str(SAVED / given), "-o", str(tmp_path / place)])
    assert isinstance(result.exception, InputError)
    assert "choose another" in str(result.exception)
    assert "..." not in result.output  # no step was announced
