"""`build` and `train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gatelearn.cli import options
from gatelearn.cli.output import progress, show
from gatelearn.targets.style import Style

_KINDS = (
    "tsetlin, tree, forest, extra-trees, boosting, hist-boosting, xgboost, lightgbm, logistic, linear-svm, "
    "lda, bayes, centroid, mlp or svm"
)


def build(
    data: options.Data,
    output: options.Folder,
    target: options.Target = None,
    test: Annotated[Path | None, Option(metavar="DATA", help="Test on this, not on a fifth of DATA.")] = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    header: options.Header = None,
    inputs: options.Inputs = None,
    bits: options.Bits = None,
    model: Annotated[str, Option(metavar="KIND", help=f"What to learn: {_KINDS}.")] = "tsetlin",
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
    vhdl: options.Vhdl = False,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Learn from a table, and write checked Verilog and C."""
    with progress() as announce:
        from gatelearn.flow import build as flow
        from gatelearn.flow.examples import Source
        from gatelearn.flow.learners import MOST_BITS, learner

        source = Source(
            data,
            target,
            ignore or (),
            keep or (),
            header,
            options.parse_inputs(inputs),
            bits,
            MOST_BITS.get(model),
        )
        learn = learner(model, seed, n_clauses=clauses, T=T, s=s, n_epochs=epochs, n_thresholds=thresholds)
        style = Style(name, optimize, constant_time, batch, arduino, pipeline, beat_bits, vhdl)
        settings = {"tolerance": tolerance, "effort": effort, "scores": scores, "reject": reject}
        report = flow.build(
            source, output, learn, test=test, seed=seed, style=style, announce=announce, **settings
        )
    show(report, as_json)


def train(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The .glz file to write.")],
    target: options.Target = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    header: options.Header = None,
    inputs: options.Inputs = None,
    bits: options.Bits = None,
    clauses: options.Clauses = None,
    T: options.VoteTarget = None,
    s: options.Specificity = None,
    epochs: options.Epochs = None,
    thresholds: options.Thresholds = None,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Learn a Tsetlin machine from every row of a table, and save it."""
    with progress() as announce:
        from gatelearn.flow import build as flow
        from gatelearn.flow.examples import Source
        from gatelearn.flow.learners import learner

        source = Source(data, target, ignore or (), keep or (), header, options.parse_inputs(inputs), bits)
        learn = learner(
            "tsetlin", seed, n_clauses=clauses, T=T, s=s, n_epochs=epochs, n_thresholds=thresholds
        )
        report = flow.train(source, output, learn, announce)
    show(report, as_json)
