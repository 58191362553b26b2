"""Figures belong to the files that were checked."""

import pytest

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.flow import measure


def export(folder, bound, **choices):
    return gl.export(gl.compile(lambda rows: rows[:, 0] > bound, gl.Box([(0, 9)])), folder, **choices)


def test_an_edited_bundle_is_not_measured(tmp_path):
    export(tmp_path, 4)
    (tmp_path / "model.v").write_text((tmp_path / "model.v").read_text().replace("code[0]", "1'b0"))
    with pytest.raises(InputError, match=r"model\.v is missing or was changed"):
        measure.measure(tmp_path, "cyclonev")


def test_figures_do_not_go_into_a_newer_bundles_report(tmp_path, monkeypatch):
    export(tmp_path, 4)
    monkeypatch.setattr(measure, "measure_host", lambda *_: export(tmp_path, 5))
    with pytest.raises(InputError, match="built again"):
        measure.measure(tmp_path, "host")


@pytest.mark.parametrize("name", ["features", "Float", "stdint"])
def test_a_name_may_not_hide_a_system_header(name, tmp_path):
    with pytest.raises(InputError, match="system header"):
        export(tmp_path, 4, name=name)
