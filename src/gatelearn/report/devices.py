"""Figures on devices, as lines for a terminal."""

from collections.abc import Iterator

from gatelearn.report.text import Record

Rows = Iterator[tuple[str, str]]


def describe_device(record: Record) -> str:
    rows = [("device", f"{record['device']}: {record['part']}"), *_logic(record), *_program(record)]
    rows += _excess(record)
    if stream := record.get("stream"):
        rows += [(f"stream {title}", text) for title, text in (*_logic(stream, True), *_excess(stream))]
    width = max(len(title) for title, _ in rows)
    return "\n".join(f"{title:{width}}  {text}" for title, text in rows)


def _excess(record: Record) -> Rows:
    for name, short in record.get("excess", {}).items():
        needs, has = short["needs"], short["has"]
        yield "does not fit", f"it needs {needs:,} {name}, {needs - has:,} more than the part's {has:,}"


def _logic(record: Record, clocked: bool = False) -> Rows:
    if "luts" not in record:
        return
    registers = f"{record['registers']:,} registers, with those round its ports"
    yield "size", f"{record['luts']:,} LUTs in {record['levels']} levels; {registers}"
    if not record["routed"]:
        yield "delay", "unknown: mapped only, not routed"
    elif clocked:
        yield "clock", f"{record['megahertz']} MHz, routed"
    else:
        yield "delay", f"{record['nanoseconds']:.2f} ns from input registers to output registers, routed"


def _program(record: Record) -> Rows:
    if "flash" in record:
        yield "flash", f"{record['flash']:,} bytes at {record['flags']}"
        yield "RAM", f"{record['stack']:,} bytes of stack at worst seen, {record['ram']:,} static"
    for unit in ("instructions", "cycles"):
        if counts := record.get(unit):
            yield unit, f"{counts['mean']:,} per prediction on average, {counts['worst']:,} at worst seen"
    if "bit_sliced" in record:
        times, how = record["nanoseconds"], "bit-sliced" if record["bit_sliced"] else "in a plain loop"
        yield "single", f"{times['single']:,} ns per prediction at {record['flags']}"
        yield "batch", f"{times['batch']:,} ns per prediction, {how}"
    if "rows_checked" in record:
        yield "answers", f"the circuit's, on all {record['rows_checked']:,} rows tried"
