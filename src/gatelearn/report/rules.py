"""Rules as a table of text."""

from collections.abc import Sequence

from gatelearn.report.text import Record

_FORMATS = {"label": "{}", "weight": "{:+.6g}", "coverage": "{:.1%}", "precision": "{:.1%}", "mean": "{:.6g}"}


def rule_table(rules: Sequence[Record]) -> str:
    """Only the columns that say something, and the words last, since they may be long."""
    if not rules:
        return "no rules"
    columns = []
    for name, form in _FORMATS.items():
        values = [rule[name] for rule in rules]
        if any(value is not None for value in values):
            cells = [
                name,
                *("-" if value is None or value != value else form.format(value) for value in values),
            ]
            width = max(map(len, cells))
            columns.append([cell.ljust(width) if name == "label" else cell.rjust(width) for cell in cells])
    return "\n".join(map("  ".join, zip(*columns, ["rule", *(rule["rule"] for rule in rules)], strict=True)))
