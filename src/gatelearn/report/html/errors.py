"""Render the test scores of a regressor and of alarms: their cards, the regression plot and the ROC curve."""

import math

from gatelearn.report.html.chart import Chart, ChartAxis, density_dots, legend, linear
from gatelearn.report.html.markup import (
    Html,
    card,
    counted,
    meter,
    note,
    number,
    percent,
    section,
    short,
    table,
    tag,
)
from gatelearn.report.text import Record, has_alarms, has_errors, row_noun

_MAX_LISTED = 12
_RATES = (0, 0.01, 0.05, 0.2, 0.5, 1)  # the ticks of false alarms


def share_bars(shares: dict[str, tuple[str, float]]) -> Html:
    """Make a card's bars from each one's text and length. The first is the circuit's own."""
    bars = (
        tag("li.other" if at else "li", tag("span", name), tag("b", text), meter(length))
        for at, (name, (text, length)) in enumerate(shares.items())
    )
    return tag("ul.lines", bars)


def error_card(record: Record) -> Html | None:
    if not has_errors(record):
        return None
    errors = {"this circuit": record["rmse"], "always the mean": record["baseline_rmse"]}
    longest = max(errors.values()) or 1
    return card(
        "Error",
        number(record["rmse"], 3),
        "RMSE",
        note(f"95% interval {number(ends[0], 3)} to {number(ends[1], 3)}.")
        if (ends := record.get("rmse_interval"))
        else None,
        share_bars({name: (number(error, 3), error / longest) for name, error in errors.items()}),
        tag("p.alarm", "No better than always giving the mean.")
        if record["rmse"] >= record["baseline_rmse"]
        else None,
        note(f"On {counted(record['test_rows'], 'test ' + row_noun(record))}, in the target's unit."),
    )


def regression_section(record: Record) -> Html | None:
    """Plot the answers against the true values, beside the errors and those of the mean."""
    if not has_errors(record):
        return None
    names = {"rmse": "root mean square", "mae": "mean absolute", "worst_error": "worst"}
    rows = (
        tag(
            "tr",
            tag("td", name),
            (tag("td.number", number(record[own], 4)) for own in (key, f"baseline_{key}")),
        )
        for key, name in names.items()
    )
    side = "high" if record["bias"] > 0 else "low"
    listed = tag(
        "div",
        table(("error", "this circuit", "always the mean"), rows, (1, 2)),
        note(f"On average the answer is {number(abs(record['bias']), 3)} too {side}."),
    )
    figure = None
    if plot := record.get("regression_plot"):
        ends = plot["from"], plot["to"]
        chart = Chart(linear("true value", *ends), linear("answer", *ends))
        marks = chart.line("dashed", ends, ends), density_dots(plot["density"], "c0")
        key = [("dot.c0", f"test {row_noun(record)}s; a larger dot is more of them"), ("dash", "no error")]
        figure = tag(
            "figure", chart.render("Answers against true values", marks, selector="map"), legend(key)
        )
    return section("Errors", tag("div.pair", figure, listed))


def alarm_card(record: Record) -> Html | None:
    """Make the card on recall and false alarms. Without faults to test on, it has only the latter."""
    if not has_alarms(record):
        return None
    noun, faults = row_noun(record), record["fault_rows"]
    names = {"recall": "faults found", "false_alarms": "false alarms"}
    shown = {name: record[key] for key, name in names.items() if key in record}
    intervals = [
        f"{name} {' to '.join(map(percent, record[f'{key}_interval']))}"
        for key, name in names.items()
        if key in record
    ]
    first = next(iter(shown))
    return card(
        "Alarms",
        percent(shown[first]),
        first,
        share_bars({name: (percent(share), share) for name, share in shown.items()})
        if len(shown) > 1
        else None,
        None
        if faults
        else tag("p.alarm", f"No test {noun} is a fault, so nothing shows that faults are found."),
        note(
            f"On {counted(faults, 'fault')} and {counted(record['test_rows'] - faults, 'normal ' + noun)}; ",
            f"95% intervals: {', '.join(intervals)}.",
            f" AUC {record['auc']:.3f}." if "auc" in record else None,
            f" The cost is {number(record['cost'], 3)} a {noun}." if "cost" in record else None,
        ),
    )


def alarms_section(record: Record) -> Html | None:
    """Draw recall against false alarms, and list the features that raise the alarms and the faults found."""
    if not has_alarms(record):
        return None
    figure, lists = _roc_chart(record) if "roc" in record else None, []
    if causes := record.get("top_features"):
        meanings, total = record.get("signal", {}).get("features", {}), sum(causes.values())
        shares = [(meanings.get(name) or name, count / total) for name, count in causes.items()]
        lists.append(_shares(("feature that contributes most", f"of {counted(total, 'alarm')}"), shares))
    if found := record.get("recall_by_label"):
        lists.append(_shares(("fault", "found"), sorted(found.items(), key=lambda pair: pair[1])))
    if not (figure or lists):
        return None
    title = "Recall against false alarms" if figure else "Alarms"
    return section(title, tag("div.pair", figure, tag("div.stacked", lists) if lists else None))


def _roc_chart(record: Record) -> Html:
    # A square root spreads out the low rates, which are those that matter.
    rates = ChartAxis("false alarms", 0, 1, [(rate, f"{rate:.0%}") for rate in _RATES], math.sqrt)
    chart = Chart(rates, linear("faults found", 0, 100, "%"))
    at = record["false_alarms"], 100 * record["recall"]
    marks = (
        chart.curve("guess", (((step / 20) ** 2, 100 * (step / 20) ** 2) for step in range(21))),
        chart.curve("c0", ((rate, 100 * recall) for rate, recall in record["roc"])),
        chart.dot("c1", *at, f"{percent(record['recall'])} at {percent(record['false_alarms'])}", radius=5),
    )
    key = [("dot.c0", "as the threshold moves"), ("dot.c1", "as built"), ("dash", "guessing")]
    return tag("figure", chart.render("Recall against false alarms", marks), legend(key))


def _shares(headers: tuple[str, str], shares: list[tuple[str, float]]) -> Html:
    rows = (
        tag("tr", tag("td", short(name, 120)), tag("td.number", percent(share), meter(share)))
        for name, share in shares[:_MAX_LISTED]
    )
    return table(headers, rows, (1,))
