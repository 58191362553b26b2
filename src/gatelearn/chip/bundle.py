"""Export a Tsetlin machine as a chip's bundle, and read what a chip has learned back into a machine.

The bundle is kept only if its Verilog and its C, as written, reproduce the estimator's answers and states on
a random test script. For raw inputs it also holds `encoder`'s files and `sensor`'s glue, and the whole is
simulated too.
"""

import copy
import json
import zlib
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from gatelearn.chip import encoder as encoder_files
from gatelearn.chip import image, sensor
from gatelearn.chip.codegen import render, write_c, write_datasheet, write_verilog
from gatelearn.chip.encoder import ChipEncoder
from gatelearn.chip.imported import with_automata
from gatelearn.chip.plan import ChipPlan
from gatelearn.chip.simulation import c_runner, find_simulator, random_script, verilog_runner
from gatelearn.errors import InputError
from gatelearn.frontends.window_features import split_pipeline
from gatelearn.io import bundle, glz
from gatelearn.ir.circuit import Circuit
from gatelearn.rng import Source, from_dict, parse
from gatelearn.runtime.progress import ProgressCallback, no_progress
from gatelearn.tables.layout import Layout
from gatelearn.tsetlin.conditions import LiteralDecoder
from gatelearn.tsetlin.design import check_settings
from gatelearn.tsetlin.machine import TsetlinMachine
from gatelearn.version import __version__

MODEL = "chip.glz"
SIZED_MODEL = "machine.glz"  # the machine that a sizing study trains with its recommended source
_FILES = (MODEL, "chip.v", "chip_tb.v", "script.txt", "image.hex", "chip.c", "chip.h", "chip.md")
_TEST_EXAMPLES = 32


class _Opened(NamedTuple):
    """A machine, with the inputs that came with it."""

    machine: Any
    layout: Layout | None = None
    inputs: Any = None  # the folder of its circuit, or the `WindowFeatures` of its pipeline
    is_raw: bool = False  # whether a chip takes those unless it is told otherwise


def export_chip(
    model: Any,
    folder: str | PathLike[str],
    *,
    lanes: int | str = 1,
    rng: Source | str | None = None,
    raw: Any = None,
    T: int | None = None,
    s: float | None = None,
    layout: Layout | None = None,
    announce: ProgressCallback = no_progress,
) -> dict[str, Any]:
    """Write a Tsetlin machine as Verilog and C that go on learning, and test both against the estimator.

    Returns the bundle's report. If a check fails, the folder is left as it was.

    Parameters
    ----------
    model : a fitted classic, weighted or coalesced Tsetlin classifier, alone or after `WindowFeatures` in a
        pipeline; or the path of a .glz file, a study, a chip or a bundle that holds one.
    folder : where the bundle goes.
    lanes : the input bits of one clause that are updated per cycle, or "all" for every clause at once.
    rng : a random source to replace the model's own, its text, or the folder of a study.
    raw : also write `sensor_chip`, which takes raw inputs. True uses the model's own ports, and a `Box` gives
        others. `WindowFeatures`, or a signal's circuit or folder, gives the features that the machine
        learned from. By default it is True for a pipeline, a signal's bundle and a chip that has it.
    T, s : the settings with which the chip learns, to replace the model's own.
    layout : the columns of the model's table, to be saved with it.
    announce : is called with a line of text at each step.
    """
    bundle.check_writable(folder := Path(folder), _FILES)
    opened = _opened(model)
    model = _with_settings(_with_source(opened.machine, rng), T, s)
    plan, encoder = plan_for(model, lanes), _encoder_for(model, opened, raw)
    if encoder:
        bundle.check_writable(folder, [*_FILES, *encoder_files.FILES, *sensor.FILES])
    if bundle.listed_files(folder) and not is_chip(folder):
        raise InputError(f"{folder} holds another kind of bundle, which a chip would replace; choose another")
    simulator = find_simulator(plan)
    announce("writing")
    script = random_script(plan, _TEST_EXAMPLES)
    files = write_c(plan) | {
        MODEL: glz.encode(model, layout or opened.layout),
        "chip.v": write_verilog(plan),
        "chip_tb.v": render("chip_tb.v", plan),
        "script.txt": bytes(script),
        "image.hex": image.as_text(image.dump_of(plan, plan.automata)),
        "chip.md": write_datasheet(plan, _bit_meanings(model), model.classes_.tolist()),
    }
    if encoder:
        files |= sensor.write_sensor(plan, encoder, files["chip.md"])
    with bundle.drafted(folder, files) as draft:
        written = {name: (draft / name).read_bytes() for name in files}
        announce("checking the C")
        with c_runner(plan, written) as runner:
            runner.run(written["script.txt"])
        announce(f"checking the Verilog with {simulator}")
        with verilog_runner(plan, written, simulator) as runner:
            runner.run(written["script.txt"])
        checks = {
            "verdict": "tested",
            "c_verdict": "tested",
            "examples": script.examples,
            "simulator": simulator,
        }
        if encoder:
            checks["raw"] = sensor.check_sensor(plan, encoder, written, simulator, announce)
        return bundle.commit(draft, {"version": __version__, "chip": _description(plan), **checks})


def read_chip(model: Any, learned: str | PathLike[str], *, rng: Source | str | None = None) -> Any:
    """Return a copy of `model` with the state that its chip has learned.

    `learned` is a file with the Verilog's dump, or with the bytes of the C's `chip_save`. Give `rng` if it
    was given to `export_chip`. `model` is as there, and the chip's own folder needs nothing else.
    """
    model = _with_source(_opened(model).machine, rng)
    plan, content, sibling = plan_for(model), Path(learned).read_bytes(), Path(learned).with_name(MODEL)
    # A dump from 0.2.0 does not say which chip it came from, but the bundle that it lies in does.
    needs_bundle = sibling.is_file() and not image.has_chip_id(plan, content)
    if needs_bundle and plan_for(glz.load(sibling)).identity != plan.identity:
        raise InputError(
            f"{learned} lies beside a chip of another shape or source, or of other labels, inputs or "
            f"settings; give that chip's {sibling}"
        )
    model.automata_ = image.automata_from(plan, image.read_words(plan, content))
    return model


def plan_for(model: Any, lanes: int | str = 1) -> ChipPlan:
    """Make the plan of a fitted estimator, or raise `InputError` if a chip cannot train as it does."""
    if not hasattr(model, "automata_"):
        raise InputError("expected a machine with its automata, got one that is unfitted or has only clauses")
    if getattr(model, "class_weight", None) is not None or model.shuffle == "source":
        name = "shuffle='source'" if model.shuffle == "source" else "class_weight"
        raise InputError(
            f"expected a machine without {name}, as a chip learns from each example in the order given; "
            "train without it, and choose the examples yourself"
        )
    plan = ChipPlan.of(model.automata_, model.rng, lanes)
    upcoming = replace(model._design(plan.prng.clauses, plan.prng.features), drop_clause=model.drop_clause)
    for name in ("T", "s", "boost", "clamp", "max_literals", "drop_clause", "d"):
        if getattr(upcoming, name) != getattr(plan.design, name):
            raise InputError(
                f"{name} was changed since the machine last learned; call fit or partial_fit first"
            )
    return replace(plan, identity=_identity(model, plan))


def _identity(model: Any, plan: ChipPlan) -> int:
    """Return a CRC-32 of everything that training leaves unchanged, so that it holds for every dump."""
    encoder, design = model.encoder_, plan.design
    constants = [
        [array.tolist() for array in (encoder.columns_, encoder.thresholds_, encoder.equals_)],
        [list(map(str, texts)) for texts in (*encoder.categories_, model.classes_.tolist())],
        list(map(str, getattr(model, "feature_names_in_", encoder.box.names if encoder.box else ()))),
        [plan.kind, int(design.T), float(design.s), bool(design.boost), bool(design.clamp)],
        int(plan.automata.seed),
        *([repr(design.patch), int(design.max_literals or 0)] if design.patch or design.max_literals else []),
    ]
    return zlib.crc32(json.dumps(constants).encode(), image.fingerprint(plan))


def source_named(text: str) -> Source:
    """Parse a source such as `lfsr:16`, or read the one that the study in the folder `text` recommends."""
    if not (report := bundle.read_report(Path(text))):
        return parse(text)
    if not isinstance(report.get("source"), dict):
        raise InputError(
            f"expected {text} to hold a study that recommends a source; run `gatelearn size-rng`"
        )
    return from_dict(report["source"])


def machine_file(path: Path) -> Path:
    """Return `path` if it is a file, or else the machine in that study's, chip's or bundle's folder."""
    if not path.is_dir():
        return path
    if names := bundle.listed_files(path).keys() & {SIZED_MODEL, MODEL, "model.glz"}:
        return path / min(names)
    raise InputError(
        f"expected a Tsetlin machine in {path}, found none; make one with `gatelearn train`, "
        "`gatelearn build --model tsetlin`, or a `gatelearn size-rng` that recommends a source"
        + f"; for this signal, run `gatelearn train DATA --features {path}`"
        * ("channels" in bundle.read_report(path))
    )


def is_chip(folder: Path) -> bool:
    return "chip" in bundle.read_report(folder)


def takes_raw(model: Any, raw: Any) -> bool:
    """Tell whether `export_chip` with these arguments writes a chip that takes raw inputs."""
    return _takes_raw(_opened(model), raw)


def _takes_raw(opened: _Opened, raw: Any) -> bool:
    return opened.is_raw if raw is None else raw is not False


def saved_encoder(folder: Path) -> ChipEncoder | None:
    """Return the encoder of a chip's bundle, or None if it takes only bits."""
    return ChipEncoder(glz.load(folder / MODEL), _circuit_in(folder)) if _circuit_file(folder) else None


def _opened(model: Any) -> _Opened:
    if signal := split_pipeline(model):
        return _Opened(signal.model, None, signal.head, True)
    if not isinstance(model, str | PathLike):
        return _Opened(model)
    path = Path(model)
    machine, layout = glz.read(machine_file(path))
    is_raw = not bundle.read_report(path).keys().isdisjoint(["channels", "raw"])  # a signal's, or such a chip
    return _Opened(machine, layout, _circuit_file(path) and path, is_raw)


def _circuit_file(folder: Path) -> Path | None:
    """Return the file of the circuit that takes a bundle's or a chip's raw inputs, if there is one."""
    names = bundle.listed_files(folder).keys() & {bundle.CIRCUIT, encoder_files.SAVED}
    return folder / min(names) if names else None


def _circuit_in(folder: Path) -> Circuit:
    file = _circuit_file(folder)
    if not isinstance(circuit := file and glz.load(file), Circuit):
        raise InputError(
            f"expected {folder} to hold a bundle, or a chip that takes raw inputs, found neither"
        )
    return circuit


def _encoder_for(machine: Any, opened: _Opened, raw: Any) -> ChipEncoder | None:
    if not _takes_raw(opened, raw):
        return None
    if raw is None or raw is True:
        raw = opened.inputs or True
    return ChipEncoder.of(machine, _circuit_in(Path(raw)) if isinstance(raw, str | PathLike) else raw)


def _bit_meanings(model: Any) -> list[str]:
    """Describe the condition behind each input bit, in the units of the user's data."""
    decoder = LiteralDecoder(model, whole_rows=True)
    return [decoder.describe([2 * bit]) for bit in range(len(model.encoder_.columns_))]


def _with_source(model: Any, rng: Source | str | None) -> Any:
    if isinstance(model, Pipeline):
        raise InputError(
            "expected a Tsetlin machine, alone or after WindowFeatures, got a pipeline of other steps; "
            "fit the machine on the readings themselves, as its thresholds need no scaling"
        )
    if not isinstance(model, TsetlinMachine):
        raise InputError(
            f"expected a Tsetlin machine, got a {type(model).__name__}; make one with `gatelearn train`"
        )
    has_only_clauses = model.__sklearn_is_fitted__() and not hasattr(model, "automata_")
    model = with_automata(model) if has_only_clauses else copy.copy(model)
    return model if rng is None else model.set_params(rng=source_named(rng) if isinstance(rng, str) else rng)


def _with_settings(model: Any, T: int | None, s: float | None) -> Any:
    """Return the machine with the `T` and `s` that were given, as if it had last learned with them."""
    if (T, s) == (None, None) or not hasattr(model, "automata_"):
        return model
    design = model.automata_.design
    if design.clamp and T not in (None, design.T):
        raise InputError(f"this machine clamps its sums to T = {design.T}, so another T would change answers")
    check_settings({"T": T, "s": s, "rng": None, "shuffle": False})
    design = replace(design, T=int(T or design.T), s=float(s or design.s))
    model.T, model.s = model.T_, model.s_ = design.T, design.s
    model.automata_ = replace(model.automata_, design=design)
    return model


def _description(plan: ChipPlan) -> dict[str, Any]:
    prng = plan.prng
    return {
        "machine": plan.kind,
        "classes": plan.classes,
        "clauses": prng.banks * prng.clauses,
        "input_bits": plan.row_bits,
        "source": repr(prng.source),
        "lanes": plan.lanes,
    }
