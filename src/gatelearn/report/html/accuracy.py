"""Render a report's results: the headline cards, the confusion matrix, test groups and the Pareto front."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from gatelearn.report.html.chart import Chart, accuracy_axis, legend, logarithmic, raster
from gatelearn.report.html.errors import alarm_card, error_card, share_bars
from gatelearn.report.html.markup import (
    Html,
    card,
    counted,
    fragment,
    meter,
    note,
    number,
    percent,
    section,
    sentence,
    short,
    table,
    tag,
)
from gatelearn.report.text import (
    METRICS,
    Record,
    class_warnings,
    group_figures,
    group_title,
    interval_basis,
    row_noun,
    size_unit,
    tested_classes,
    uncounted_gates,
)

_MAX_IN_TABLE, _MAX_IN_PICTURE, _MAX_MISTAKES = 12, 128, 10
_MAX_GROUPS = 30
_MAX_HEADER_LETTERS = 22  # in all column headers together; beyond that they are rotated
_SHADES = {"4": 0.5, "3": 0.2, "2": 0.05, "1": 0}  # each shade's lowest share of a true class

Lines = list[tuple[str, str]]  # of a card: a name and a figure
Counts = Sequence[Sequence[int]]  # [true class][predicted class]

_MAX_LISTED = 12
_TEST_SCORES = {"accuracy": "accuracy", "balanced": "balanced_accuracy", "recall": "recall"}  # by metric


def headline(record: Record) -> Html:
    """Make the cards for accuracy, size and speed that open a page."""
    devices, is_bundle = record.get("devices", {}), "links" in record
    sizes = [line for name, figures in devices.items() for line in _sizes(name, figures)]
    speeds = [line for name, figures in devices.items() for line in _speeds(name, figures)]
    advice = " For times on a device, run ", tag("code", "gatelearn measure"), "."
    if "gates" in record:
        cards = _gate_cards(record, sizes, speeds, advice if is_bundle else None)
    else:
        cards = _code_cards(record, sizes, speeds)
    scores = score_cards(record)
    if is_bundle and not scores:
        why = "No test rows were given. The checks below say how closely the circuit follows its model."
        scores = [card("Accuracy", None, "not measured", note(why))]
    return tag("div.cards", scores, cards)


def _gate_cards(record: Record, sizes: Lines, speeds: Lines, advice: Any) -> list[Html]:
    clamps = uncounted_gates(record)
    size = card(
        "Size",
        f"{record['gates']:,}",
        "gate" if record["gates"] == 1 else "gates",
        _lines(sizes or _searched_sizes(record)),
        note(
            "Two-input ANDs" + " from the ports to the outputs" * ("core_gates" in record),
            ", with the features."
            if "signal" in record
            else f", on {counted(record['input_bits'], 'input bit')}.",
            f" Another {clamps:,} clamp the inputs to their ranges." if clamps else None,
        ),
    )
    speed = card(
        "Speed",
        f"{record['depth']:,}",
        "gate deep" if record["depth"] == 1 else "gates deep",
        _lines(speeds),
        note(
            "Depth is the longest path from an input to the answer.",
            " A device's figure is for an average prediction." if speeds else advice,
        ),
    )
    return [size, speed]


def _code_cards(record: Record, sizes: Lines, speeds: Lines) -> list[Html]:
    """Make the cards of a circuit without gates, which has only the figures that were measured of its C."""
    advice = note("Run ", tag("code", "gatelearn measure"), " for the figures on a device.")
    search, lines = record.get("search") or {}, sizes or _searched_sizes(record)
    if record.get("style", {}).get("fold"):
        folded = record["folded"]
        return [
            card("Size", f"{folded['rom_bits']:,}", "bits of ROM", _lines(lines) or advice),
            card("Speed", f"{folded['cycles']:,}", "cycles at most", _lines(speeds) or advice),
        ]
    if not sizes and search.get("unit") == "flash":
        others = [line for line in lines if line[0] != size_unit({"unit": "flash"})]
        flash = f"{search['front'][search['chosen']]['size']:,}"
        where = note(f"On {search['device']}.") if search["limits"] else [note("An estimate."), advice]
        size = card("Size", flash, "bytes of flash", _lines(others), where)
    else:
        size = card("Size", None, "as C" if lines else "not measured", _lines(lines) or advice)
    return [size, card("Speed", None, "as C" if speeds else "not measured", _lines(speeds) or advice)]


def _searched_sizes(record: Record) -> Lines:
    """Return what the search measured for its budgets, besides gates."""
    sizes = (record.get("search") or {}).get("sizes", {})
    return [(size_unit({"unit": unit}), f"{size:,}") for unit, size in sizes.items() if unit != "gates"]


def score_cards(record: Record) -> list[Html]:
    return [own for own in (accuracy_card(record), error_card(record), alarm_card(record)) if own]


def accuracy_card(record: Record) -> Html | None:
    if not record.keys() >= {"accuracy", "interval", "baseline", "test_rows"}:
        return None
    low, high = map(percent, record["interval"])
    shares = {"this circuit": record["accuracy"], "commonest class": record["baseline"]}
    balanced = record.get("balanced_accuracy")
    return card(
        "Accuracy",
        percent(record["accuracy"]),
        "",
        share_bars({name: (percent(share), share) for name, share in shares.items()}),
        tag("p.alarm", "No better than always giving the commonest class.")
        if record["accuracy"] <= record["baseline"]
        else None,
        (tag("p.alarm", sentence(text)) for _, text in class_warnings(record)),
        note(
            f"On {counted(record['test_rows'], 'test ' + row_noun(record))}; 95% interval {low} to {high}.",
            f" It {basis}." if (basis := interval_basis(record)) else None,
            None if balanced is None else f" Mean over {tested_classes(record)}: {percent(balanced)}.",
        ),
    )


def _time(nanoseconds: float) -> str:
    return f"{nanoseconds:.3g} ns" if nanoseconds < 999 else f"{nanoseconds / 1000:,.1f} µs"


def _lines(lines: Lines) -> Html | None:
    items = [tag("li", tag("span", name), tag("b", text)) for name, text in lines]
    return tag("ul.lines", items) if items else None


def _sizes(name: str, figures: Record) -> Iterator[tuple[str, str]]:
    if not figures["fits"]:
        yield name, "does not fit"
    elif "luts" in figures:
        yield name, counted(figures["luts"], "LUT")
    elif "area" in figures:
        yield name, f"an area of {figures['area']:,.0f}"
    elif "flash" in figures:
        yield name, f"{figures['flash']:,} bytes of flash"
    if "stream" in figures:
        yield from _sizes(f"{name}, stream", figures["stream"])


def _speeds(name: str, figures: Record) -> Iterator[tuple[str, str]]:
    if figures.get("routed") and "cycles_per_row" in figures:
        yield f"{name}, at most", _time(figures["nanoseconds"] * figures["cycles_per_row"])
    elif figures.get("routed") or ("area" in figures and not figures["clocked"]):
        yield name, _time(figures["nanoseconds"])
    elif "bit_sliced" in figures:
        yield name, _time(figures["nanoseconds"]["single"])
    elif unit := next((unit for unit in ("cycles", "instructions") if unit in figures), None):
        yield name, f"{figures[unit]['mean']:,.0f} {unit}"
    if figures.get("stream", {}).get("routed"):
        yield f"{name}, stream", f"{number(figures['stream']['megahertz'])} MHz"


def confusion(record: Record) -> Html | None:
    """Show the confusion matrix as a table, or for many classes as a heat map and the commonest mistakes."""
    if not (matrix := record.get("confusion")):
        return None
    labels, counts = matrix["labels"], matrix["counts"]
    total, right = sum(map(sum, counts)), sum(row[at] for at, row in enumerate(counts))
    summary = f"{right:,} of {counted(total, 'test ' + row_noun(record))} got the right answer."
    if len(labels) <= _MAX_IN_TABLE:
        return section("Confusion matrix", note(summary), _matrix(labels, counts))
    picture = _heat_map(counts) if len(labels) <= _MAX_IN_PICTURE else None
    whole = " The whole matrix is in ", tag("code", "report.json"), "."
    mistakes = _mistakes(labels, counts) if right < total else None
    return section("Confusion matrix", note(summary, whole), tag("div.pair", picture, mistakes))


def group_scores(record: Record) -> Html | None:
    if not (groups := record.get("test_groups")):
        return None
    groups = groups[:_MAX_GROUPS]
    figures = list(map(group_figures, groups))
    titles = sorted({title for own in figures for title in own}, reverse=True)
    rows = (
        tag(
            "tr",
            tag("td", short(group_title(group))),
            tag("td.number", f"{group['test_rows']:,}"),
            (
                tag("td.number", percent(group["accuracy"]), meter(group["accuracy"]))
                if title == "right"
                else tag("td.number", own.get(title, "·"))
                for title in titles
            ),
        )
        for group, own in zip(groups, figures, strict=True)
    )
    summary = "The worst come first. Names are left out, as they may be people's."
    headers = "group", f"test {row_noun(record)}s", *titles
    return section("Test groups", note(summary), table(headers, rows, range(1, len(headers))))


def _matrix(labels: Sequence[Any], counts: Counts) -> Html:
    names = [short(label, 32) for label in labels]
    is_crowded = sum(max(map(len, name.split() or [""])) for name in names) > _MAX_HEADER_LETTERS
    headers = (tag("th.given", tag("span", name), scope="col") for name in names)
    rows = (
        tag(
            "tr",
            tag("th", tag("span", name), scope="row", title=short(labels[true], 200)),
            (_cell(count, sum(row), predicted == true) for predicted, count in enumerate(row)),
            tag("td.number", percent(row[true] / sum(row))),
        )
        for true, (name, row) in enumerate(zip(names, counts, strict=True))
        if any(row)
    )
    head = (
        tag("tr", tag("td"), tag("th.over", "answer given", colspan=len(names)), tag("td")),
        tag("tr", tag("th", "true class"), headers, tag("th.number", "right")),
    )
    selector = "table.matrix" + ".crowded" * is_crowded + ".many" * (len(names) > 6)
    return tag("div.wide", tag(selector, tag("thead", head), tag("tbody", rows)))


def _cell(count: int, row_total: int, is_right: bool) -> Html:
    if not count:
        return tag("td.empty", "·")
    return tag(
        "td.right" if is_right else "td.wrong",
        f"{count:,}",
        style=f"--share:{0.1 + 0.45 * count / row_total:.0%}",
    )


def _heat_map(counts: Counts) -> Html:
    def letter(share: float, is_right: bool) -> str:
        shade = next(shade for shade, lower_bound in _SHADES.items() if share >= lower_bound)
        return "abcd"[int(shade) - 1] if is_right else shade

    rows = [
        "".join(
            letter(count / row_total, predicted == true) if count else "."
            for predicted, count in enumerate(row)
        )
        for true, (row, row_total) in enumerate(zip(counts, map(sum, counts), strict=True))
    ]
    selectors = {shade: f"wrong.shade{shade}" for shade in _SHADES}
    selectors |= {own: f"right.shade{at}" for at, own in enumerate("abcd", 1)}
    picture = tag("svg", raster(rows, selectors), role="img", aria_label="The confusion matrix")
    caption = note("True classes run down, and answers across. A stronger colour is more of the class.")
    key = legend([("swatch.right", "right"), ("swatch.wrong", "wrong")])
    return tag("figure", tag("div.heat", picture), key, caption)


def _mistakes(labels: Sequence[Any], counts: Counts) -> Html:
    cells = [
        (-count, true, predicted)
        for true, row in enumerate(counts)
        for predicted, count in enumerate(row)
        if count and predicted != true
    ]
    rows = (
        tag(
            "tr",
            tag("td", short(labels[true])),
            tag("td", short(labels[predicted])),
            tag("td.number", f"{-count:,}"),
            tag("td.number", percent(share := -count / sum(counts[true])), meter(share)),
        )
        for count, true, predicted in sorted(cells)[:_MAX_MISTAKES]
    )
    return table(("true class", "taken for", "rows", "of the class"), rows, (2, 3))


def search_html(search: Record, scores: Record | None = None) -> str:
    """Render a search for a notebook. `scores` are the chosen circuit's test scores, keyed as in a report."""
    record, chosen = {**(scores or {}), "search": search}, search["front"][search["chosen"]]
    cards = (
        card("Chosen", f"{chosen['size']:,}", size_unit(search), note(sentence(chosen["model"]))),
        card(
            "Validation",
            percent(chosen["validation"]),
            "",
            note(sentence(f"{METRICS[search['metric']]}, by {search['validation']}")),
        ),
        score_cards(record),
    )
    return fragment(tag("div.cards", cards), map(note, record.get("notes", ())), pareto_section(record))


def pareto_section(record: Record) -> Html | None:
    """Show the search's Pareto front, the best accuracy found at each size, as a chart and a table."""
    if not (search := record.get("search")):
        return None
    unit, metric, budget = size_unit(search), METRICS[search["metric"]], search["budget"]
    summary = (
        f"The most accurate for their size, of {counted(search['tried'], 'model')} tried"
        + (f" for a budget of {budget:,} {unit}" if budget is not None else "")
        + f". The choice was made on {metric} by {search['validation']}, which flatters the winner a little. "
        + "The search was ended by its time limit, so another run may differ." * search["ended_by_clock"]
    )
    listed = table(("model", unit, "validation"), _pareto_rows(search), (1, 2))
    return section("Accuracy against size", note(summary), tag("div.pair", _pareto_chart(record), listed))


def _pareto_chart(record: Record) -> Html:
    search = record["search"]
    points, unit, budget = search["front"], size_unit(search), search["budget"]
    chosen = points[search["chosen"]]
    tested = record.get(_TEST_SCORES.get(search["metric"], ""))
    interval = record.get("interval", ()) if search["metric"] == "accuracy" else ()
    shares = [*(point["validation"] for point in points), *interval, *([] if tested is None else [tested])]
    sizes = [*(point["size"] for point in points), *[budget] * (budget is not None)]
    chart = Chart(logarithmic(unit, sizes), accuracy_axis(METRICS[search["metric"]], shares))
    positions = [(point["size"], 100 * point["validation"]) for point in points]
    steps = [corner for (x, y), (on, _) in pairwise(positions) for corner in ((x, y), (on, y))]
    marks, key = [chart.curve("c0", [*steps, positions[-1]])], [("dot.c0", "validation"), ("ring", "chosen")]
    if budget is not None:
        marks.append(chart.vertical("dashed", budget))
        key.append(("dash", "budget"))
    if interval:
        marks.append(chart.line("c1", [chosen["size"]] * 2, [100 * end for end in interval]))
    for point, position in zip(points, positions, strict=True):
        title = f"{point['model']}: {point['size']:,} {unit}, {percent(point['validation'])}"
        marks.append(chart.dot("c0", *position, title))
    if tested is not None:
        marks.append(chart.dot("hollow.c1", chosen["size"], 100 * tested, f"test rows: {percent(tested)}"))
        key.append(("dot.hollow.c1", "test rows" + ", with 95% interval" * bool(interval)))
    marks.append(chart.dot("ring", chosen["size"], 100 * chosen["validation"], chosen["model"], radius=8))
    return tag("figure", chart.render("Accuracy against size", marks), legend(key))


def _pareto_rows(search: Record) -> Iterator[Html]:
    """Yield table rows for evenly spaced points of the front, the last one and the chosen one."""
    points, chosen = search["front"], search["chosen"]
    for at in sorted({*range(0, len(points), math.ceil(len(points) / _MAX_LISTED)), len(points) - 1, chosen}):
        point = points[at]
        yield tag(
            "tr.chosen" if at == chosen else "tr",
            tag("td", point["model"], " (chosen)" * (at == chosen)),
            tag("td.number", f"{point['size']:,}"),
            tag("td.number", percent(point["validation"])),
        )
