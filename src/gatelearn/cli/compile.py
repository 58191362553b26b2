"""Define the `compile` command, and parse its `--box`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from gatelearn.backends import Style
from gatelearn.cli import options
from gatelearn.cli.output import show_bundle, show_progress
from gatelearn.errors import InputError

if TYPE_CHECKING:
    from gatelearn.ir.box import Box

_RANGE = re.compile(r"(?:(.+)=\s*)?(?:(-?\d{1,20})(?::|\.\.)(-?\d{1,20})|float32)(?:\s*x\s*(\d{1,9}))?")


def compile(
    model: Annotated[
        Path,
        Argument(
            metavar="MODEL",
            help="A .glz, skops, joblib, ONNX, TFLite, XGBoost, LightGBM, CatBoost, AIGER, BLIF or PLA file.",
        ),
    ],
    output: options.Folder,
    data: Annotated[Path | None, Option("--data", metavar="DATA", help="A table to fit the box to.")] = None,
    box: Annotated[
        str | None, Option("--box", metavar="BOX", help="Ranges, such as temp=-40:125,rpm=0:900 or 0:16x64.")
    ] = None,
    target: options.Target = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    missing: Annotated[
        list[str] | None,
        Option(
            metavar="VALUE",
            help="A mark for a missing value, such as -999. It restates XGBoost's own. May be repeated.",
        ),
    ] = None,
    inputs: options.Inputs = None,
    bits: options.Bits = None,
    like: options.Like = None,
    new_interface: options.NewInterface = False,
    step: options.Step = None,
    onnx_output: Annotated[
        Literal["scores", "logit", "labels", "number", "numbers"] | None,
        Option(help="What an ONNX or TFLite model's output means, where the file does not say."),
    ] = None,
    clamp: Annotated[
        bool, Option("--clamp", help="Clamp readings to the range of --data, for a smaller circuit.")
    ] = False,
    tolerance: options.Tolerance = None,
    approximate: Annotated[
        float | None,
        Option(metavar="SHARE", help="Let at most this share of rows like --data change their answer."),
    ] = None,
    max_gates: Annotated[int | None, Option(min=0, metavar="N", help="Refuse more than N AND gates.")] = None,
    max_luts: Annotated[int | None, Option(min=0, metavar="N", help="Refuse more than N LUTs.")] = None,
    max_flash: Annotated[
        int | None,
        Option(parser=options.parse_bytes, metavar="BYTES", help="Refuse C of more flash; 2k is 2048."),
    ] = None,
    effort: options.Effort = 0,
    scores: options.Scores = False,
    reject: options.Reject = None,
    name: options.Name = "model",
    optimize: options.Optimize = "size",
    constant_time: options.ConstantTime = False,
    batch: options.Batch = False,
    arduino: options.Arduino = False,
    pipeline: options.Pipeline = None,
    beat_bits: options.BeatBits = None,
    clock: options.Clock = None,
    bus: options.Bus = None,
    fold: options.Fold = False,
    rtl: options.Rtl = None,
    vhdl: options.Vhdl = False,
    only: options.Only = None,
    on: options.BudgetDevice = None,
    cc: options.Compiler = None,
    trust_pickle: Annotated[
        bool, Option("--trust-pickle", help="Open a joblib or pickle file, which can run code.")
    ] = False,
    keep_model: options.KeepModel = False,
    cluster: options.Cluster = None,
    as_json: options.AsJson = False,
) -> None:
    """Turn a trained model into checked Verilog and C."""
    if (inputs or bits) and (box or not data):
        raise InputError(
            "--input and --bits shape the box that is fitted to --data; give --data and no --box"
        )
    with show_progress() as progress:
        from gatelearn.api.convert import convert
        from gatelearn.api.interface import FirmwareInterface
        from gatelearn.runtime.cluster import on_cluster
        from gatelearn.tables.examples import TableSource
        from gatelearn.tables.layout import ReadOptions

        wires = options.parse_inputs(inputs)
        columns = target, ignore or (), keep or ()
        source = TableSource([data], *columns, ReadOptions(header, decimal), wires, bits) if data else None
        style = Style(name, optimize, constant_time, batch, arduino, pipeline, beat_bits, vhdl, only, cc=cc)
        style = replace(style, clock=clock, bus=bus, fold=fold, rtl=rtl).on(on)
        settings = {
            "approximate": approximate,
            "max_gates": max_gates,
            "max_luts": max_luts,
            "max_flash": max_flash,
            "on": options.budget_devices(style, max_luts, max_flash),
            "cc": None if max_flash is None else cc,
            "step": step,
            "tolerance": tolerance,
            "effort": effort,
            "scores": scores,
            "reject": reject,
            "clamp": clamp or None,
            "onnx_output": onnx_output,
        }
        ranges = None if box is None else parse_box(box)
        with on_cluster(cluster):
            report = convert(
                model,
                output,
                source,
                ranges,
                style=style,
                trust_pickle=trust_pickle,
                progress=progress,
                missing=missing or (),
                keep_model=keep_model,
                interface=FirmwareInterface.find(like, new_interface, output),
                **settings,
            )
    show_bundle(report, as_json, output)


def parse_box(text: str) -> "Box":
    from gatelearn.ir.box import Box
    from gatelearn.ir.feature import Feature
    from gatelearn.limits import check_features

    ranges: list[tuple[int, int] | Feature] = []
    names: list[str] = []
    for part in text.split(","):
        if not (found := _RANGE.fullmatch(part.strip())):
            raise InputError(
                f"expected --box to list [NAME=]LOW:HIGH[xCOUNT] or float32[xCOUNT], got {part!r}"
            )
        name, low, high, count = found.groups()
        name = name and name.rstrip()
        check_features(len(names) + int(count or 1))
        for copy in range(int(count or 1)):
            names.append(f"{name}{copy if count else ''}" if name else f"x{len(names)}")
            ranges.append((int(low), int(high)) if low else Feature.float32(names[-1]))
    return Box(ranges, names)
