"""Define the `build` command."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from gatelearn.api.model_kinds import KINDS, MAX_BITS
from gatelearn.backends import Style
from gatelearn.cli import options
from gatelearn.cli.output import show_bundle, show_progress

_MODEL = f"Train one model at its defaults, with no search: {', '.join(KINDS)}."
_FAMILY = "Search only this family of models, such as tree, boosting, linear or luts. May be repeated."


def build(
    data: options.Tables,
    output: options.Folder,
    target: options.Target = None,
    test: Annotated[
        list[Path] | None,
        Option(metavar="DATA", help="Test on this, not on a fifth of DATA. May be repeated."),
    ] = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    label_from: options.LabelFrom = None,
    inputs: options.Inputs = None,
    bits: options.Bits = None,
    like: options.Like = None,
    new_interface: options.NewInterface = False,
    group: options.Group = None,
    order: options.Order = None,
    task: options.Task = None,
    normal: options.Normal = None,
    no_target: options.NoTarget = False,
    window: options.Window = None,
    hop: options.Hop = None,
    recording: options.Recording = None,
    smooth: options.Smooth = None,
    max_gates: options.MaxGates = None,
    max_luts: options.MaxLuts = None,
    max_flash: options.MaxFlash = None,
    max_ram: options.MaxRam = None,
    max_instructions: options.MaxInstructions = None,
    on: options.BudgetDevice = None,
    time: options.Time = None,
    cluster: options.Cluster = None,
    balanced: options.Balanced = False,
    costs: options.Costs = None,
    false_alarms: options.FalseAlarms = None,
    step: options.Step = None,
    repeat: options.Repeat = None,
    families: Annotated[list[str] | None, Option("--family", metavar="NAME", help=_FAMILY)] = None,
    model: Annotated[str | None, Option(metavar="KIND", help=_MODEL)] = None,
    kind: Annotated[
        Literal["classic", "weighted", "coalesced"] | None,
        Option("--machine", help="The kind of Tsetlin machine. Default: classic."),
    ] = None,
    clauses: options.Clauses = None,
    T: options.VoteTarget = None,
    s: options.Specificity = None,
    epochs: options.Epochs = None,
    thresholds: options.Thresholds = None,
    tolerance: options.Tolerance = None,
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
    cc: options.Compiler = None,
    keep_model: options.KeepModel = False,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Learn from a table or from recordings, and write checked Verilog and C."""
    with show_progress() as progress:
        from gatelearn.api import build as api
        from gatelearn.api.interface import FirmwareInterface
        from gatelearn.api.signals import Windowing
        from gatelearn.model_search.budget import Budget
        from gatelearn.model_search.config import SearchConfig
        from gatelearn.model_search.warm_up import compiling_in_background
        from gatelearn.runtime.cluster import on_cluster
        from gatelearn.tables.examples import TableSource
        from gatelearn.tables.labels import TargetOptions
        from gatelearn.tables.layout import ReadOptions

        wires, max_bits = options.parse_inputs(inputs), MAX_BITS.get(str(model))
        reading = ReadOptions(header, decimal, missing or (), label_from)
        goal = TargetOptions(task, normal, no_target)
        source = TableSource(
            data,
            target,
            ignore or (),
            keep or (),
            reading,
            wires,
            bits,
            max_bits,
            group,
            order,
            goal,
            recording,
        )
        style = Style(name, optimize, constant_time, batch, arduino, pipeline, beat_bits, vhdl, only, cc=cc)
        style = replace(style, clock=clock, bus=bus, fold=fold, rtl=rtl).on(on)
        on = options.budget_devices(style, max_luts, max_flash, max_ram, max_instructions)
        budget = Budget.of(max_gates, max_luts, max_flash, on, ram=max_ram, instructions=max_instructions)
        recorded = api.recorded_search(repeat) if repeat else None
        objective = options.given(costs=options.parse_costs(costs), false_alarms=false_alarms, step=step)
        config = SearchConfig(budget, time, balanced, families or None, recorded, seed, style, **objective)
        machine = options.given(n_clauses=clauses, T=T, s=s, n_epochs=epochs, n_thresholds=thresholds)
        machine |= options.given(kind=kind)
        method = api.choose_method(api.SingleModel(model, machine, tolerance, scores, reject), config)
        interface = FirmwareInterface.find(like, new_interface, output, repeat)
        searches = isinstance(method, SearchConfig) and not (families or repeat)
        with on_cluster(cluster), compiling_in_background() if searches else nullcontext():
            report = api.build(
                source,
                output,
                method,
                windowing=Windowing(options.parse_window(window), hop, smooth),
                test=test or (),
                interface=interface,
                effort=effort,
                keep_model=keep_model,
                seed=seed,
                style=style,
                progress=progress,
            )
    show_bundle(report, as_json, output)
