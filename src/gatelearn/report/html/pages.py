"""Assemble `report.html` for a bundle or a chip, and a circuit's display in a notebook.

`page_for` picks the page for any report. A page is a function of `report.json` alone. The sections on checks,
inputs, rules and usage are here; those on accuracy are in `accuracy`, and studies are in `sources`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from gatelearn.report.devices import device_rows, figure_rows, raw_input_rows
from gatelearn.report.html.accuracy import confusion, group_scores, headline, pareto_section
from gatelearn.report.html.chart import regions_section
from gatelearn.report.html.errors import alarms_section, regression_section
from gatelearn.report.html.markup import (
    Html,
    answer,
    card,
    counted,
    definitions,
    devices,
    fragment,
    meter,
    note,
    number,
    page,
    percent,
    sampled,
    section,
    sentence,
    short,
    table,
    tag,
)
from gatelearn.report.html.signals import timeline_section, window_features_section
from gatelearn.report.html.sources import reproduction_page, sizing_page
from gatelearn.report.text import Record, changes_summary, provenance_rows

_COMMENT = re.compile(r"(/\*.*\*/|//.*)")

_MAX_CATEGORIES = 12

_MAX_CONDITION_LENGTH = 200

_BADGES = {
    "equivalent": "good Exact",
    "bounded": "fair Exact to a margin",
    "tested": "fair Tested, not proved",
    "approximate": "fair Approximate",
    "unchecked": "plain Not checked",
}
# A bundle is kept only if each check ends in one of these.
_CLAIMS = {
    "equivalent": "{} on every input{}.",
    "bounded": "{} on every input{}, except where {}.",
    "tested": "{} on each input that was tried. Other inputs were not checked.",
}
_SUFFIXES = {
    "verilog": ".v",
    "stream": "_stream.v",
    "vhdl": ".vhd",
    "vhdl_stream": "_stream.vhd",
    "c": ".c",
    "aiger": ".aig",
}

_MAX_LABELS = 12
# A caller's own facts may use these names for something else. Those are left off the page.
_REQUIRED_KEYS = {
    "model": {"kind"},
    "columns": {"target", "features", "left_out"},
    "confusion": {"labels", "counts"},
    "search": {"front", "chosen"},
    "devices": set(),
    "signal": {"window", "hop", "features"},
    "windows": {"without_label"},
    "timeline": {"true", "given"},
}
_TYPES = dict.fromkeys(("notes", "untested", "never_answered", "test_groups"), list) | {
    "train_rows": int,
    "test_rows": int,
}


def bundle_page(report: Record) -> bytes:
    record = {name: fact for name, fact in report.items() if _has_expected_form(name, fact)}
    target = record.get("columns", {}).get("target")
    count = (
        counted(len(record["channels"]), "channel")
        if "signal" in record
        else counted(len(record["features"]), "feature")
    )
    title = f"Predicting {short(target)} from {count}" if target else f"A circuit on {count}"
    title = f"Finding anomalies in {count}" if record.get("task") == "anomaly" else title
    made = list(provenance_rows(record))
    return page(
        record,
        ("bundle ", tag("code", record["style"]["name"])),
        title,
        _output_summary(record),
        headline(record),
        verdicts_section(record),
        timeline_section(record),
        confusion(record),
        regression_section(record),
        alarms_section(record),
        group_scores(record),
        window_features_section(record),
        channels_section(record) if "signal" in record else inputs_section(record),
        regions_section(record),
        rules_section(record),
        pareto_section(record),
        devices(record, device_rows),
        usage_section(record),
        section("How it was made", definitions(made)) if made else None,
    )


def circuit_html(record: Record) -> str:
    """Render a circuit for a notebook. `record` has only a report's entries on the circuit itself."""
    title = tag("p", f"A circuit on {counted(len(record['features']), 'feature')}. ", _output_summary(record))
    return fragment(
        title, headline(record), inputs_section(record), regions_section(record), rules_section(record)
    )


def chip_page(record: Record) -> bytes:
    chip = record["chip"]
    shape = f"A {chip['machine']} machine on {counted(chip['input_bits'], 'input bit')}, "
    cards = [
        card("Machine", f"{chip['clauses']:,}", "clauses", note(shape, f"for {chip['classes']} classes."))
    ]
    for name, figures in record.get("devices", {}).items():
        speed = "It does not fit."
        if "luts" not in figures:
            if figures["fits"]:
                flash = note(f"{figures['flash']:,} bytes of flash.")
                cards.append(card(name, f"{figures['ram'] + figures['stack']:,}", "bytes of RAM", flash))
            continue
        if figures["fits"]:
            speed = f"{figures['examples_per_second']:,} examples a second, at {figures['megahertz']} MHz."
        cards.append(card(name, f"{figures['luts']:,}", "LUTs", note(speed)))
    if len(cards) == 1:
        advice = "For cells and cycles on an FPGA, run ", tag("code", "gatelearn measure"), "."
        cards.append(tag("div.card", tag("h2", "Size and speed"), note("Not measured yet. ", advice)))
    claim = f" learned just as the Python machine did from {counted(record['examples'], 'random example')}."
    checks = (
        verdict("tested", (tag("code", "chip.v"), claim), f"simulated with {record['simulator']}"),
        verdict("tested", (tag("code", "chip.c"), claim), "compiled, and run"),
    )
    manual = tag("code", "chip.md"), " gives the ports, the commands, the timing and the input bits."
    facts = [("random source", chip["source"]), ("lanes", str(chip["lanes"])), ("calling it", manual)]
    return page(
        record,
        "chip",
        "A Tsetlin machine that learns",
        "Verilog and C that predict, and go on learning from each example that they are given.",
        tag("div.cards", cards),
        section("Checks", tag("ul.verdicts", checks)),
        devices(record, figure_rows),
        section("Design", definitions([*facts, *raw_input_rows(record)])),
    )


# Each kind of report is recognised by a key that only it has.
_PAGES: dict[str, Callable[[Record], bytes]] = {
    "page": bundle_page,
    "chip": chip_page,
    "confirmations": sizing_page,
    "comparison": reproduction_page,
}


def page_for(report: Record) -> bytes | None:
    """Return the page for a report, or None if that kind of report has none."""
    return next((write(report) for entry, write in _PAGES.items() if entry in report), None)


def _has_expected_form(name: str, fact: Any) -> bool:
    if name in _REQUIRED_KEYS:
        return isinstance(fact, Mapping) and fact.keys() >= _REQUIRED_KEYS[name]
    return isinstance(fact, _TYPES.get(name, object))


def _output_summary(record: Record) -> Iterable[str | Html]:
    if "labels" not in record:
        scale = record["output"]
        low, high = (f"{scale[end] * scale['step']:.10g}" for end in ("low", "high"))
        numbers = counted(scale["size"], "number") if scale.get("size") else "a number"
        return f"It gives {numbers} from {low} to {high}, in steps of {scale['step']:.10g}."
    labels = record["labels"]
    named = [Html(tag("span.label", short(label, 30)) + " ") for label in labels[:_MAX_LABELS]]
    more = f"and {len(labels) - len(named):,} more" * (len(labels) > len(named))
    return [f"It gives one of {counted(len(labels), 'answer')}: ", *named, more]


def verdicts_section(record: Record) -> Html:
    """State each check's verdict in plain words. A test is never called a proof."""
    return section("Checks", tag("ul.verdicts", _model_verdict(record), _file_verdicts(record)))


def verdict(finding: str, claim: Any, method: str = "") -> Html:
    tone, badge = _BADGES[finding].split(" ", 1)
    how = note(sentence(method)) if method else None
    return tag("li", tag(f"span.badge.{tone}", badge), tag("div", tag("p", claim), how))


def _model_verdict(record: Record) -> Html:
    compiled = record["compiled"]
    if approximation := compiled.get("approximation"):
        claim = f"The circuit is not the original model. It {changes_summary(approximation)}."
        return verdict("approximate", claim, "the files are checked against the approximate model")
    ties = "the model's best scores almost tie"
    if "output" in record:
        ties = "the model's number lies almost midway between two steps"
    if not (check := record["links"].get("model")):
        caveat = f" It may differ from its model where {ties}." if compiled.get("margin") else ""
        return verdict("unchecked", f"The circuit was not compared with a model, as none was given.{caveat}")
    unsure = ", or says that it is unsure," if compiled.get("reject") else ""
    claim = _CLAIMS[check["finding"]].format(
        f"The circuit gives the model's answer{unsure}", " in range", ties
    )
    return verdict(check["finding"], claim, check["method"])


def _file_verdicts(record: Record) -> Iterator[Html]:
    checks, name = record["links"], record["style"]["name"]
    for kind, suffix in _SUFFIXES.items():
        if check := checks.get(kind):
            scope = " in range" if kind in ("c", "aiger") else ""
            claim = _CLAIMS[check["finding"]].format(" gives the circuit's answer", scope)
            yield verdict(check["finding"], (tag("code", name + suffix), claim), check["method"])
    if check := checks.get("bus"):
        yield verdict(
            check["finding"], "The bus wrapper takes the right step in every clock.", check["method"]
        )
    if record["style"].get("vhdl") and "vhdl" not in checks:
        advice = " is written from the same gates. To test it, run ", tag("code", f"{name}_tb.vhd"), "."
        yield verdict("unchecked", (tag("code", f"{name}.vhd"), advice))


def inputs_section(record: Record) -> Html:
    """Show how each feature's readings become the values on its port, and the feature's influence."""
    page, features = record["page"], record["features"]
    shown, pairs = page["inputs"], page["pairs"]
    rows = (_input_row(features[each["feature"]], each["tips"] / (pairs or 1)) for each in shown)
    which = (
        f"These are the {len(shown)} of {len(features):,} features with the most influence. "
        if len(shown) < len(features)
        else ""
    )
    influence = (
        f"Influence is how often a feature tipped the answer, in {counted(pairs, 'pair')} of {sampled(page)} "
        "with different answers."
        if pairs
        else f"No influence was found: the {sampled(page)} that were tried all got one answer."
    )
    halves = "" if all(feature["whole"] for feature in features) else " Halves round up."
    return section(
        "Inputs",
        note(which, "A value outside its range counts as the nearer end of the range.", halves),
        table(("feature", "readings", "value on the port", "influence"), rows, (3,)),
        note(influence),
    )


def channels_section(record: Record) -> Html:
    """Show how the readings of a signal's channels become the values of a sample."""
    rows = (_input_row(channel, None) for channel in record["channels"])
    summary = (
        "A sample has one value of each. A value outside its range counts as the nearer end of the range."
    )
    return section("Channels", note(summary), table(("channel", "readings", "value on the port"), rows))


def _input_row(feature: Record, share: float | None) -> Html:
    readings, value = _encoding(feature)
    port_type, is_float = str(feature["wire"]), str(feature["wire"]) == "float32"
    span = "" if is_float else f", {feature['low']} to {feature['high']}"
    return tag(
        "tr.stacks",
        tag("th", short(feature["name"]), tag("code.below", feature["port"]) if "port" in feature else None),
        tag("td", readings, data_name="readings"),
        tag(
            "td",
            value,
            tag(
                "span.below",
                port_type,
                span,
                f"; a missing value is {_missing_value(port_type)}" * feature["missing"],
            ),
            data_name="port",
        ),
        None if share is None else tag("td.number", f"{share:.0%}", meter(share), data_name="influence"),
    )


def _encoding(feature: Record) -> tuple[str, Any]:
    """Describe a feature's range of readings, and the formula that turns one into a port value."""
    if categories := feature["categories"]:
        named = [f"{at} = {short(name, 24)}" for at, name in enumerate(categories[:_MAX_CATEGORIES])]
        more = ", …" * (len(categories) > len(named))
        return counted(len(categories), "category", "categories"), ", ".join(named) + more
    if str(feature["wire"]) == "float32":
        return "any number", "the reading"
    origin, step = feature["origin"], feature["step"]
    span = " to ".join(number(origin + step * feature[end]) for end in ("low", "high"))
    if (origin, step) == (0, 1):
        return span, "the reading" if feature["whole"] else tag("code", "round(reading)")
    moved = f"(reading {'-' if origin > 0 else '+'} {abs(origin):.15g})" if origin else "reading"
    return span, tag("code", f"round({moved} / {step:.15g})")


def _missing_value(port_type: str) -> str:
    """Return the port value that stands for a missing value."""
    if port_type == "float32":
        return "NaN"
    bits = int(port_type.partition("int")[2])
    return str(2**bits - 1 if port_type.startswith("u") else -(2 ** (bits - 1)))


def rules_section(record: Record) -> Html | None:
    """Show the circuit as rules: a tree's leaves, a decision list, or a Tsetlin machine's best clauses."""
    page = record["page"]
    if not (found := page["rules"]):
        return None
    kind, shown = found["kind"], found["shown"]
    summary = {
        "tree": f"The whole circuit is {counted(len(shown), 'rule')}. Just one holds for any input.",
        "list": f"The whole circuit is {counted(len(shown), 'rule')}. The first that holds gives the answer.",
        "votes": f"The circuit adds up the votes of {counted(found['total'], 'different clause')}. "
        "Those below best pick out their class.",
    }[kind]
    shares = f"Covers is the share of {page['sampled']:,} {sampled(page)} "
    if kind == "votes":
        headers: tuple[str, ...] = "votes for", "when", "covers", "wins"
        shares += "on which the clause holds. Wins is the share of those on which its class is the answer."
    else:
        headers, shares = ("answer", "when", "covers"), f"{shares}that the rule answers."
    always = "otherwise" if len(shown) > 1 else "always"
    rows = (
        tag(
            "tr.stacks",
            tag("th.gives", answer(record, rule["gives"])),
            tag("td", _conditions(rule) or always),
            (
                tag("td.number", percent(rule[name]), meter(rule[name]), data_name=name)
                for name in headers[2:]
            ),
        )
        for rule in shown
    )
    return section("Rules", note(summary), table(headers, rows, (2, 3)), note(shares))


def _conditions(rule: Record) -> list[Any]:
    parts: list[str] = [
        tag("span.condition", _typeset(short(text, _MAX_CONDITION_LENGTH))) for text in rule["when"]
    ]
    parts += [f"{rule['more']:,} more"] if rule.get("more") else []
    return [(" ", tag("i", "and"), " ", part) if at else part for at, part in enumerate(parts)]


def _typeset(condition: str) -> str:
    return condition.replace(" <= ", " ≤ ").replace(" >= ", " ≥ ").replace(" == ", " = ")


def usage_section(record: Record) -> Html:
    """Show how to call the bundle's C and Verilog."""
    found, name = record["page"]["calls"], record["style"]["name"]
    prints_label = prints_number = None
    if (output := found["answer"]) is not None:
        label = answer(record, output)
        prints_label = " It prints ", tag("code", label), "."
        prints_number = " It prints ", tag("code", output), ", which stands for ", tag("code", label), "."
    setters = " A setter takes an integer in its field's unit, and saturates." * (
        "_set_in_" in (found["c"] or "")
    )
    state = "no global state" if "signal" in record else "no state"
    c = found["c"] and _code_block(
        "C",
        found["c"],
        prints_label and f"cc {name}_example.c {name}.c && ./a.out",
        (f"C99, with no heap and {state}.", prints_label, setters),
    )
    verilog = found["verilog"] and _code_block(
        "Verilog",
        found["verilog"],
        prints_number and f"iverilog {name}_example.v {name}.v && vvp a.out",
        ("Combinational, with no clock.", prints_number),
    )
    stream = found["stream"] and _code_block(
        "Verilog, as a stream",
        found["stream"],
        None,
        "A transfer happens at a rising edge of clk where valid and ready are both high. "
        "Hold rst high for one edge before use.",
    )
    return section("Calling it", tag("div.pair", c, verilog, stream))


def _code_block(title: str, code: str, command: str | None, remark: Any) -> Html:
    pieces = (tag("i", piece) if at % 2 else piece for at, piece in enumerate(_COMMENT.split(code)))
    run = command and tag("pre.command", command)
    return tag("figure", tag("h3", title), tag("pre.source", pieces), run, note(remark))
