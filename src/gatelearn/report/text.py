"""Format the record of a build, a search or a verification as lines for a terminal.

Each `_..._rows` function yields (title, text) pairs for one subject, and nothing if the record lacks it. The
HTML pages reuse some of the wording.
"""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Record = Mapping[str, Any]

_UNITS = {
    "gates": "gates",
    "luts": "LUTs",
    "flash": "bytes of flash",
    "ram": "bytes of RAM",
    "instructions": "instructions",
}
METRICS = {
    "accuracy": "accuracy",
    "balanced": "balanced accuracy",
    "cost": "accuracy weighted by cost",
    "recall": "recall at the false alarms asked for",
    "r2": "R squared",
    "separation": "separation from made-up outliers",
}

_CONTROL_CHARACTERS = ("Cc", "Zl", "Zp")  # controls, and line and paragraph separators
_MAX_NAMES = 24
_MAX_GROUPS = 12
_MAX_POINTS = 6  # shown of a Pareto front
_WEAK_CLASS_DROP = 0.2  # a class is named if its recall is this far below the overall accuracy
_CHECKS = {
    "model": "model > gates",
    "verilog": "gates > Verilog",
    "c": "circuit > C",
    "stream": "gates > stream",
    "vhdl": "gates > VHDL",
    "vhdl_stream": "gates > VHDL stream",
    "bus": "stream > bus",
    "project": "project files",
    "aiger": "gates > AIGER",
}


def describe(record: Record) -> str:
    """Describe whichever of data, search, accuracy, size and verdicts the record holds."""
    scores = _accuracy_rows, _error_rows, _alarm_rows, _group_rows, _unfamiliar_rows
    parts = _data_rows, _search_rows, *scores, _size_rows, _clock_rows, _compile_rows, _verdict_rows
    rows = [row for part in parts for row in part(record)]
    width = max(len(title) for title, _ in rows)
    return "\n".join(f"{title:{width}}  {printable(text)}" for title, text in rows)


def provenance_rows(record: Record) -> Iterator[tuple[str, str]]:
    """Yield the rows that say how a circuit was made: its data, its model and its route."""
    yield from _data_rows(record)
    if record.keys() >= {"accuracy", "interval", "baseline"}:
        yield from (("accuracy", text) for text in _subset_accuracies(record))
    yield from _compile_rows(record)
    yield from _clock_rows(record)


def row_noun(record: Record) -> str:
    """Return what one example is called."""
    if "windows" not in record:
        return "row"
    return "clip" if "signal" in record and record["signal"]["window"] is None else "window"


def window_summary(signal: Record) -> str:
    """Say how a signal is cut into examples."""
    rate = f" at {signal['rate']:,.5g} Hz" if signal["rate"] else ""
    if signal["window"] is None:
        return f"one answer for each clip{rate}"
    smoothing = f", smoothed over the last {signal['smoothing']}" * (signal["smoothing"] > 1)
    return f"windows of {signal['window']:,} samples{rate}, with an answer every {signal['hop']:,}{smoothing}"


def changes_summary(approximation: Record) -> str:
    """Say how an approximate circuit differs from its original, as the rest of a sentence about it."""
    if not approximation.keys() >= {"changed", "rows", "share"}:
        return "has approximate stages, whose changes were not measured together"
    changed, rows = approximation["changed"], approximation["rows"]
    return (
        f"changed the original's answer on {changed:,} of {rows:,} rows that took no part in tuning "
        f"({changed / max(1, rows):.2%}): at most {100 * approximation['share']:g}%, with 95% confidence"
    )


def has_errors(record: Record) -> bool:
    """Whether the record has a regressor's scores, and not just a caller's own fact of one of those names."""
    return record.keys() >= {"rmse", "baseline_rmse", "baseline_worst_error"}


def has_alarms(record: Record) -> bool:
    return record.keys() >= {"normal", "fault_rows", "test_rows"}


def group_figures(group: Record) -> dict[str, str]:
    """Return a test group's scores by their titles."""
    if "rmse" in group:
        return {"RMSE": f"{group['rmse']:.4g}"}
    shares = {"right": "accuracy", "found": "recall", "false alarms": "false_alarms"}
    return {title: f"{group[key]:.1%}" for title, key in shares.items() if key in group}


def size_unit(search: Record) -> str:
    return _UNITS[search["unit"]] + (f" on {search['device']}" if search.get("device") else "")


def uncounted_gates(record: Record) -> int:
    """Return the clamps' gates where `gates` leaves them out, as it does in a report of 0.2.0."""
    return 0 if "core_gates" in record else record.get("wrapper_gates", 0)


def interval_basis(record: Record) -> str | None:
    """Say what the interval was worked out from, unless that is the rows."""
    basis = record.get("interval_from")
    if not isinstance(basis, Mapping) or basis["unit"] == "rows":
        return None
    units = basis["unit"] if basis["count"] > 1 else basis["unit"].removesuffix("s")
    return (
        f"comes from {basis['count']:,} {units}, as {row_noun(record)}s that belong together count for less"
    )


def tested_classes(record: Record) -> str:
    counts = (record.get("confusion") or {}).get("counts", ())
    if not record.get("untested"):
        return "the classes"
    tested = sum(map(any, counts))
    return f"only {tested:,} of the {tested + len(record['untested']):,} classes"


def class_warnings(record: Record) -> Iterator[tuple[str, str]]:
    """Name the classes that the test rows lack, and those that the circuit never predicts."""
    if labels := record.get("untested"):
        yield (
            "untested",
            f"the test {row_noun(record)}s have no {_quoted_labels(labels)}, so no accuracy here covers that",
        )
    if labels := record.get("never_answered"):
        advice = "; --balanced makes rare classes count" * _is_plain_search(record)
        yield (
            "given up",
            f"the circuit never answers {_quoted_labels(labels)}, on any training or test "
            f"{row_noun(record)}{advice}",
        )


def group_title(group: Record) -> str:
    """Name a test group. A bundle knows a group only by its first row, as its name may be a person's."""
    # Its number is not shown, since it would be taken for a machine's own.
    return f'"{group["name"]}"' if "name" in group else f"the group from row {group['first_row']:,}"


def printable(text: str) -> str:
    """Escape control characters, so that users' text can neither break a line nor control the terminal."""
    return "".join(
        repr(character)[1:-1] if unicodedata.category(character) in _CONTROL_CHARACTERS else character
        for character in text
    )


def _data_rows(record: Record) -> Iterator[tuple[str, str]]:
    if columns := record.get("columns"):
        names = columns["features"]
        more = f", and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
        yield "target" if "rmse" in record else "label", columns["target"] or "none"
        yield "channels" if "signal" in record else "features", ", ".join(names[:_MAX_NAMES]) + more
        yield from (("left out", f"{name} ({reason})") for name, reason in columns["left_out"].items())
    yield from (("note", note) for note in record.get("notes", ()))
    if signal := record.get("signal"):
        yield "signal", window_summary(signal)
    uses = [f"{record['train_rows']:,} to train"] if "train_rows" in record else []
    uses += (
        [f"{record['test_rows']:,} to test: {record['split']}"] if {"test_rows", "split"} <= {*record} else []
    )
    if uses:
        yield f"{row_noun(record)}s", ", ".join(uses)
    if others := record.get("windows", {}).get("without_label"):
        yield "", f"{others:,} more are unlabelled or span two labels, and were left out"
    if short := record.get("windows", {}).get("short_recordings"):
        yield (
            "",
            f"recordings that are shorter than a window, and gave none: {short:,}",
        )
    if model := dict(record.get("model", ())):
        kind = model.pop("kind")
        yield "model", ", ".join([kind, *(f"{name} {_brief(value)}" for name, value in model.items())])


def _search_rows(record: Record) -> Iterator[tuple[str, str]]:
    if not (search := record.get("search")):
        return
    pareto_front, chosen, unit = search["front"], search["chosen"], size_unit(search)
    # A report of 0.2.0 has one budget.
    limits = search.get("limits") or ({} if search["budget"] is None else {search["unit"]: search["budget"]})
    budget = f" for at most {_sizes(limits, search)}" if limits else ""
    clock = "; ended by the time limit" if search["ended_by_clock"] else ""
    by = f"{METRICS[search['metric']]} by {search['validation']}"
    yield "search", f"{search['tried']:,} models tried{budget}; {by}{clock}"
    spread = (round(index * (len(pareto_front) - 1) / (_MAX_POINTS - 1)) for index in range(_MAX_POINTS))
    width = len(f"{pareto_front[-1]['size']:,}")
    for index in sorted({*spread, chosen}):
        units = "gate " if (pareto_front[index]["size"], unit) == (1, "gates") else unit
        point = pareto_front[index]
        figures = f"{point['size']:{width},} {units}  {point['validation']:6.1%}"
        error = f" (RMSE {point['rmse']:.3g})" if "rmse" in point else ""
        yield "chosen" if index == chosen else "", f"{figures}  {point['model']}{error}"
    if len(sizes := search.get("sizes", {})) > 1:
        yield "size", _sizes(sizes, search)
    yield from (("note", note) for note in search.get("notes", ()))


def _sizes(sizes: Mapping[str, int], search: Record) -> str:
    """List sizes with their units. The one that the front is drawn in comes last, with its device."""
    others = (f"{size:,} {_UNITS[unit]}" for unit, size in sizes.items() if unit != search["unit"])
    own = [f"{sizes[search['unit']]:,} {size_unit(search)}"] if search["unit"] in sizes else []
    return ", ".join([*others, *own])


def _accuracy_rows(record: Record) -> Iterator[tuple[str, str]]:
    if "accuracy" not in record:
        return
    yield (
        "accuracy",
        f"{_accuracy_with_interval(record)}; always the commonest class: {record['baseline']:.1%}",
    )
    if basis := interval_basis(record):
        yield "", f"the interval {basis}"
    if (balanced := record.get("balanced_accuracy")) is not None:
        yield "", f"{balanced:.2%} balanced, as the mean over {tested_classes(record)}"
    yield from class_warnings(record)
    yield from (("", text) for text in _weakest_class(record))
    yield from (("", text) for text in _subset_accuracies(record))


def _error_rows(record: Record) -> Iterator[tuple[str, str]]:
    if not has_errors(record):
        return
    for title, key in (("RMSE", "rmse"), ("MAE", "mae"), ("worst error", "worst_error")):
        ends = record.get(f"{key}_interval")
        interval = f" (95% interval {ends[0]:.4g} to {ends[1]:.4g})" if ends else ""
        yield title, f"{record[key]:.4g}{interval}; always the mean: {record[f'baseline_{key}']:.4g}"


def _alarm_rows(record: Record) -> Iterator[tuple[str, str]]:
    noun = row_noun(record)
    if "total_cost" in record:
        yield "cost", f"{record['cost']:.4g} a {noun}, and {record['total_cost']:,.6g} in all"
    if not has_alarms(record):
        return
    faults, normal = record["fault_rows"], _quoted_labels([record["normal"]])
    for title, key, count, which in (
        ("recall", "recall", faults, f"that are not {normal}"),
        ("false alarms", "false_alarms", record["test_rows"] - faults, f"that are {normal}"),
    ):
        if key in record:
            yield (
                title,
                f"{_with_interval(record[key], record[f'{key}_interval'])} of {count:,} {noun}s {which}",
            )
        else:
            yield title, f"not measured: there are no test {noun}s {which}"
    if "accuracy" not in record and (basis := interval_basis(record)):
        yield "", f"each interval {basis}"
    if "auc" in record:
        yield "AUC", f"{record['auc']:.3f}"
    if found := record.get("recall_by_label"):
        worst = sorted(found, key=found.get)[:_MAX_GROUPS]
        yield "found", ", ".join(f'{found[label]:.0%} of "{label}"' for label in worst)
    if causes := record.get("top_features"):
        name, count = next(iter(causes.items()))
        meaning = record.get("signal", {}).get("features", {}).get(name) or name
        yield "top feature", f"{meaning} contributes most to {count:,} of the {sum(causes.values()):,} alarms"


def _unfamiliar_rows(record: Record) -> Iterator[tuple[str, str]]:
    """Name what the test data have and training had not: labels, and readings beyond a range."""
    if unknown := record.get("unknown_labels"):
        count = f"{sum(unknown.values()):,} of the {row_noun(record)}s"
        yield "unknown", f"{count} have a label that is never the answer: {_quoted_labels(list(unknown))}"
    if outside := record.get("out_of_range"):
        counts = [f"{count:,} of {name}" for name, count in list(outside.items())[:_MAX_NAMES]]
        more = f", and more of {len(outside) - _MAX_NAMES:,} others" * (len(outside) > _MAX_NAMES)
        yield "out of range", f"readings beyond the circuit's range: {', '.join(counts)}{more}"


def _weakest_class(record: Record) -> Iterator[str]:
    """Name the class with the lowest recall, since a good accuracy can hide one that is mostly missed."""
    if not (confusion := record.get("confusion")):
        return
    counts = confusion["counts"]
    share, index = min((row[index] / sum(row), index) for index, row in enumerate(counts) if sum(row))
    rows, label = sum(counts[index]), confusion["labels"][index]
    if share < record["accuracy"] - _WEAK_CLASS_DROP and label not in record.get("never_answered", ()):
        is_rare = 2 * rows * len(counts) < record["test_rows"]
        advice = "; --balanced makes rare classes count" * (is_rare and _is_plain_search(record))
        right = f"right on {counts[index][index]:,} of its {rows:,} test {row_noun(record)}s"
        yield f'weakest class: "{label}", {right}{advice}'


def _is_plain_search(record: Record) -> bool:
    return bool((record.get("search") or {}).get("metric") == "accuracy")


def _quoted_labels(labels: Sequence[Any]) -> str:
    more = f", or {len(labels) - _MAX_NAMES:,} more" * (len(labels) > _MAX_NAMES)
    return " or ".join(f'"{label}"' for label in labels[:_MAX_NAMES]) + more


def _group_rows(record: Record) -> Iterator[tuple[str, str]]:
    groups = record.get("test_groups", ())
    for index, group in enumerate(groups[:_MAX_GROUPS]):
        count = group["test_rows"]
        scores = (f"{text:>6} {title}".removesuffix(" right") for title, text in group_figures(group).items())
        figures = f"{', '.join(scores)} of {count:,} {row_noun(record)}{'s' * (count > 1)}"
        yield "" if index else "test groups", f"{figures}: {group_title(group)}"
    if len(groups) > _MAX_GROUPS:
        yield (
            "",
            f"and {record.get('test_group_count', len(groups)) - _MAX_GROUPS:,} more, none of them worse",
        )


def _subset_accuracies(record: Record) -> Iterator[str]:
    """Yield the accuracies on the rows that are not rejected, and on those not seen in training."""
    if sure := record.get("when_sure"):
        tested = f"{sure['test_rows']:,} test {row_noun(record)}s"
        yield f"{_accuracy_with_interval(sure)} on the {tested} where it is not unsure"
    if "without_duplicates" not in record:
        return
    if not (new := record["without_duplicates"]):
        yield "every test row has a duplicate in training"
    elif new["test_rows"] == record.get("test_rows"):
        yield "the test rows have no duplicate in training"
    else:
        unseen = f"the {new['test_rows']:,} test rows with no duplicate in training"
        yield f"{_accuracy_with_interval(new)} on {unseen}"


def _size_rows(record: Record) -> Iterator[tuple[str, str]]:
    if "gates" in record:
        size = f"{record['gates']:,} gates, depth {record['depth']}, "
        size += "with the features" if "signal" in record else f"on {record['input_bits']:,} input bits"
        uncounted = uncounted_gates(record)
        yield "circuit", size + f"; {uncounted:,} more gates clamp the ports" * bool(uncounted)
    if signal := record.get("signal") if "links" in record else None:
        meanings = [meaning or name for name, meaning in signal["features"].items()]
        yield from (("" if at else "features", text) for at, text in enumerate(meanings[:_MAX_GROUPS]))
        if len(meanings) > _MAX_GROUPS:
            yield "", f"and {len(meanings) - _MAX_GROUPS:,} more"
    elif folded := record.get("folded") if record.get("style", {}).get("fold") else None:
        memory = f"{folded['rom_bits']:,} bits of ROM and {folded['ram_bits']:,} of RAM"
        yield "folded", f"at most {folded['cycles']:,} cycles for each row, from {memory}"
    elif "stream" in record.get("links", {}) and "style" in record:
        stages = record["style"].get("stages")  # they lie between registered ports
        clocks = stages + 2 if stages else record["style"]["pipeline"] or 1
        unit = "beat" if record["style"]["beat_bits"] else "row"
        yield (
            "stream",
            f"takes a {unit} on every clock, and answers {clocks} clock{'s' * (clocks > 1)} after a row",
        )


def _clock_rows(record: Record) -> Iterator[tuple[str, str]]:
    if not (isinstance(clock := record.get("clock"), Mapping) and "not_routed" in clock):
        return
    stages = clock["stages"]  # a folded module has none
    reached = f"{clock['megahertz']:g} MHz" + f" in {stages} stage{'s' * (stages > 1)}" * bool(stages)
    wanted = f"{clock['target']:g} MHz on {clock['device']}"
    if clock["not_routed"]:
        outcome = "NOT CONFIRMED" if clock["met"] else "NOT MET"
        yield "clock", f"{wanted} is {outcome}: an estimate gives {reached}; {clock['not_routed']}"
    else:
        outcome = "is met:" if clock["met"] else "is NOT MET: the best is"
        yield "clock", f"{wanted} {outcome} {reached}, routed in {clock['luts']:,} LUTs"
    if len(clock["tried"]) > 1:
        yield "", "MHz by stages: " + ", ".join(f"{own:g} in {n}" for n, own in clock["tried"].items())


def _compile_rows(record: Record) -> Iterator[tuple[str, str]]:
    facts = record.get("compiled", {})
    if route := facts.get("route"):
        others = [
            f"{name} gave {gates:,} gates" for name, gates in facts.get("routes", {}).items() if name != route
        ]
        yield "route", "; ".join([route, *others])
    if approximation := facts.get("approximation"):
        yield "changes", f"{approximation.get('model', 'it')} {changes_summary(approximation)}"
    if advice := facts.get("advice"):
        yield "note", advice
    if changed := facts.get("rows_changed_by_grid"):
        yield "grid", f"rounding changes the model's answer on {changed:,} of {facts['rows']:,} rows"
    if facts.get("margin") and "sampled" in facts:
        counts = (
            f"{facts['sampled_inside_margin']:,} are inside it and {facts['sampled_disagreeing']:,} differ"
        )
        rows = f"; {facts['rows_disagreeing']:,} of {facts['rows']:,} rows differ" if "rows" in facts else ""
        yield "margin", f"{facts['margin']:.2g}; of {facts['sampled']:,} random points, {counts}{rows}"


def _verdict_rows(record: Record) -> Iterator[tuple[str, str]]:
    if edited := record.get("edited"):
        yield "edited", f"{', '.join(edited)}, since the bundle was written"
    skipped, titles = record.get("not_repeated", {}), dict(_CHECKS)
    if "gates" not in record and record.get("links", {}).keys() | skipped.keys() <= {"model", "c"}:
        titles["model"] = "model > circuit"
    if record.get("links", {}).keys() & {"stream", "verilog"} == {"stream"}:  # folded, and so without gates
        titles |= {"model": "model > circuit", "stream": "circuit > stream"}
    if "links" in record and "model" not in record["links"].keys() | skipped.keys():
        yield titles["model"], "not checked: the bundle holds no model"
    for name, why in skipped.items():
        yield titles.get(name, name), f"not repeated: {why}"
    for name, check in record.get("links", {}).items():
        yield titles.get(name, name), f"{check['finding']}: {check['method']}"
        if check["counterexample"]:
            yield "", "at " + ", ".join(f"{name}={value}" for name, value in check["counterexample"].items())


def _accuracy_with_interval(record: Record) -> str:
    return _with_interval(record["accuracy"], record["interval"])


def _with_interval(share: float, interval: Sequence[float]) -> str:
    return f"{share:.2%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
