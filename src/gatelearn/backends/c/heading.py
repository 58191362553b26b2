"""Write the comment at the top of the C: what the model is, what it was built from, and how good it is.

`verify` writes the C again from the saved circuit, so `with_heading` stores in the circuit what only the
report knows. No row and no path goes into it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from textwrap import wrap
from typing import Any

from gatelearn.backends import Style
from gatelearn.backends.c.macros import TENSOR, is_tensor, model_id
from gatelearn.backends.text import c_type, describe, in_comment, port_names
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.outputs import Scale
from gatelearn.report.text import changes_summary, window_summary

_MAX_LISTED = 24  # fields or classes
_SHARES = {"accuracy": "right", "recall": "of anomalies found", "false_alarms": "false alarms"}


def with_heading(circuit: Circuit, model: Any, facts: Mapping[str, Any]) -> Circuit:
    """Record what the report's `facts` say of the model. What they do not say stays as it was."""
    about, provenance = dict(circuit.provenance.about or {}), circuit.provenance

    def entry(key: str, part: str) -> Any:
        return facts[key].get(part) if isinstance(facts.get(key), Mapping) else None

    if kind := entry("model", "kind") or (model is not None and _kind_of(model)):
        about["Model"] = "a Tsetlin machine" if kind == "tsetlin" else str(kind)
    if approximation := circuit.facts.get("approximation"):
        about["Changes"] = (
            f"it is approximate: {approximation.get('model', 'it')} {changes_summary(approximation)}"
        )
    examples = "rows" if not circuit.stream else "clips" if circuit.stream.is_clip else "windows"
    if isinstance(count := facts.get("train_rows"), int):
        target = entry("columns", "target")
        about["Built from"] = f"{count:,} {examples}" + f', to predict "{target}"' * bool(target)
    elif provenance.rows and "Built from" not in about:
        differing = provenance.rows_disagreeing or 0
        about["Built from"] = (
            f"the trained model, whose answer it gives on {provenance.rows - differing:,} "
            f"of {provenance.rows:,} rows"
        )
    figures = [
        f"{facts[key]:.1%} {word}" for key, word in _SHARES.items() if isinstance(facts.get(key), float)
    ]
    figures += [
        f"{key.upper()} {facts[key]:.4g}" for key in ("auc", "rmse") if isinstance(facts.get(key), float)
    ]
    if figures and isinstance(count := facts.get("test_rows"), int):
        which = "that it did not learn from" if "train_rows" in facts else "that were given"
        about["Accuracy"] = f"{', '.join(figures)}, on {count:,} {examples} {which}"
    return replace(circuit, provenance=replace(provenance, about=about or None))


def _kind_of(model: Any) -> str:
    steps = [step for _, step in model.steps] if isinstance(getattr(model, "steps", None), list) else [model]
    return " > ".join(getattr(step, "__name__", type(step).__name__) for step in steps)


def heading_lines(circuit: Circuit, style: Style) -> Iterator[str]:
    """Say what the file computes, from what, and how well. Every text of the user's is escaped."""
    labels, name, about = circuit.labels, style.name, circuit.provenance.about or {}
    if isinstance(labels, Scale):
        count = f"{labels.size:,} numbers" if labels.size else "a number"
        gives = f"{count} from {labels.low} to {labels.high}" + f", in units of {labels.step!r}" * (
            labels.step != 1
        )
    else:
        classes = [f"{at} for {in_comment(label)}" for at, label in enumerate(labels[:_MAX_LISTED])]
        gives = f"a class: {', '.join(classes)}" + f", and {len(labels) - len(classes):,} more" * (
            len(labels) > _MAX_LISTED
        )
    rows = {_unquoted(title): _unquoted(text) for title, text in about.items()}
    rows.setdefault("Accuracy", "not measured, as no labelled rows were given")
    if stream := circuit.stream:
        timing = {key: getattr(stream, key) for key in ("window", "hop", "rate", "smoothing")}
        rows["Signal"] = window_summary(timing)
    if circuit.margin:
        rows["Margin"] = (
            f"it may differ from the trained model only within {circuit.margin:.2g} of a decision"
        )
    rows |= {"Answer": f"{name}_predict gives {gives}.", "Model ID": f"{model_id(circuit)}"}
    for title, text in rows.items():
        yield from wrap(
            text,
            100,
            initial_indent=f"{title}:".ljust(12),
            subsequent_indent=" " * 12,
            break_long_words=False,
        )
    fields = described_fields(circuit)
    source = (
        f"which {name}_push works out from the samples"
        if circuit.stream
        else "which are clamped to these ranges"
    )
    yield from ("", f"Inputs, {source}:")
    width = max(len(field) for field, *_ in fields[:_MAX_LISTED])
    yield from (f"  {field.ljust(width)}  {meaning}" for field, _, meaning in fields[:_MAX_LISTED])
    if len(fields) > _MAX_LISTED:
        yield f"  and {len(fields) - _MAX_LISTED:,} more: see {name}.h"


def _unquoted(text: str) -> str:
    """Escape text for a comment, but for its quotation marks."""
    return '"'.join(in_comment(part)[1:-1] for part in str(text).split('"'))


def described_fields(circuit: Circuit) -> list[tuple[str, str, str]]:
    """List the declarator, the type and the meaning of each member of the input struct."""
    box = circuit.box
    if is_tensor(circuit):
        return [
            (
                f"{TENSOR}[{len(box)}]",
                c_type(box.features[0].wire),
                describe(replace(box.features[0], name="each")),
            )
        ]
    meanings = list(map(describe, box))
    if circuit.stream:
        outputs = zip(circuit.stream.outputs, box, strict=True)
        meanings = [f"{_unquoted(output.meaning)}: {each.low}..{each.high}" for output, each in outputs]
    return list(zip(port_names(box), (c_type(feature.wire) for feature in box), meanings, strict=True))
