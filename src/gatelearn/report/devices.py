"""Format measurements on devices for a terminal: a bundle's, a chip's, and those of López et al. (2018)."""

from collections.abc import Iterator, Sequence

from gatelearn.report.text import Record, printable

Rows = Iterator[tuple[str, str]]


def describe_device(record: Record) -> str:
    rows = device_rows(record)
    width = max(len(title) for title, _ in rows)
    return "\n".join(f"{title:{width}}  {text}" for title, text in rows)


def device_rows(record: Record) -> list[tuple[str, str]]:
    """Return (title, text) rows for a bundle's figures on one device, starting with the device."""
    rows = [
        ("device", f"{record['device']}: {printable(record['part'])}"),
        *_fpga_figures(record, record.get("clocked", False)),
        *_cell_figures(record),
        *_program_figures(record),
    ]
    rows += _excess_rows(record)
    if stream := record.get("stream"):
        rows += [
            (f"stream {title}", text)
            for title, text in (*_fpga_figures(stream, True), *_cell_figures(stream), *_excess_rows(stream))
        ]
    return rows


def _excess_rows(record: Record) -> Rows:
    for name, shortfall in record.get("excess", {}).items():
        needs, has = shortfall["needs"], shortfall["has"]
        yield "does not fit", f"it needs {needs:,} {name}, {needs - has:,} more than the part's {has:,}"


def _fpga_figures(record: Record, clocked: bool = False) -> Rows:
    if "luts" not in record:
        return
    registers = f"{record['registers']:,} registers, with those round its ports"
    yield "size", f"{record['luts']:,} LUTs in {record['levels']} levels; {registers}"
    if "cycles_per_row" in record:
        yield "blocks", f"{record['ram_blocks']:,} for RAM, {record['multipliers']:,} for multiplying"
        time = record.get("nanoseconds", 0) * record["cycles_per_row"] / 1000
        yield (
            "cycles",
            f"at most {record['cycles_per_row']:,} for each row" + f", or {time:,.1f} µs" * bool(time),
        )
    if "alms" in record:
        yield "ALMs", f"at least {record['alms']:,}: one for each six-input LUT, or for two smaller ones"
    if not record["routed"]:
        yield "delay", "unknown: mapped only, not routed"
    elif clocked:
        yield "clock", f"{record['megahertz']} MHz, routed"
    else:
        yield "delay", f"{record['nanoseconds']:.2f} ns from input registers to output registers, routed"


def _cell_figures(record: Record) -> Rows:
    if "area" not in record:
        return
    cells = f"{record['cells']:,} cells" + f", {record['registers']:,} of them flip-flops" * record["clocked"]
    yield "area", f"{record['area']:,.1f} in the library's unit: {cells}"
    if "memory_bits" in record:
        yield "memories", f"{record['memory_bits']:,} bits, whose area and delay are not counted"
    between = "between registers, without their own delays" if record["clocked"] else "from inputs to outputs"
    yield "delay", f"{record['nanoseconds']:.3f} ns {between}; no wires"


def _program_figures(record: Record) -> Rows:
    each = "sample" if "samples_checked" in record else "prediction"
    if "flash" in record:
        compiler = f" with {printable(record['compiler'])}" if "compiler" in record else ""
        yield "flash", f"{record['flash']:,} bytes at {record['flags']}{compiler}"
        held = "of state" if each == "sample" else "static"
        yield "RAM", f"{record['stack']:,} bytes of stack at worst seen, {record['ram']:,} {held}"
    for unit in ("instructions", "cycles"):
        if counts := record.get(unit):
            yield unit, f"{counts['mean']:,} per {each} on average, {counts['worst']:,} at worst seen"
    if "bit_sliced" in record:
        times, how = record["nanoseconds"], "bit-sliced" if record["bit_sliced"] else "in a plain loop"
        yield "single", f"{times['single']:,} ns per prediction at {record['flags']}"
        yield "batch", f"{times['batch']:,} ns per prediction, {how}"
    if "nanoseconds_per_sample" in record:
        yield "time", f"{record['nanoseconds_per_sample']:,} ns per sample at {record['flags']}"
    if "samples_checked" in record:
        yield "answers", f"the circuit's, on all {record['samples_checked']:,} samples tried"
    if "rows_checked" in record:
        yield "answers", f"the circuit's, on all {record['rows_checked']:,} rows tried"


def describe_chip(record: Record) -> str:
    """Describe a chip's bundle, and its figures on an FPGA if the record has them."""
    rows = [*_chip_bundle_rows(record), *figure_rows(record)]
    width = max(len(title) for title, _ in rows)
    return "\n".join(f"{title:{width}}  {printable(text)}" for title, text in rows)


def _chip_bundle_rows(record: Record) -> Rows:
    if "saved" in record:
        yield "saved", record["saved"]
    if chip := record.get("chip"):
        sizes = f"{chip['clauses']:,} clauses on {chip['input_bits']:,} bits, {chip['classes']} classes"
        yield "machine", f"{chip['machine']}, {sizes}"
        yield "source", chip["source"]
        yield "lanes", str(chip["lanes"])
        yield "verdict", f"Verilog and C tested against the estimator on {record['examples']} examples"
        yield from raw_input_rows(record)
        yield "files", ", ".join(record["files"])


def raw_input_rows(record: Record) -> Rows:
    """Yield (title, text) rows on the encoder of a chip that takes raw inputs."""
    if not (raw := record.get("raw")):
        return
    kind = "readings" if raw["takes"] == "readings" else "samples"
    cut = f", in windows of {raw['window']:,} at a hop of {raw['hop']:,}" if "window" in raw else ""
    ports = ", ".join(raw["ports"][:8]) + ", ..." * (len(raw["ports"]) > 8)
    yield "sensor_chip", f"takes raw {kind} on {ports}{cut}{', in clips' * (raw['takes'] == 'clips')}"
    for title, name in (("bits", "model"), ("Verilog", "stream"), ("C", "c")):
        yield f"encoder's {title}", f"{raw['links'][name]['finding']}: {raw['links'][name]['method']}"
    tested = f"{raw['inputs']:,} {'rows' if kind == 'readings' else kind}, with {raw['examples']:,} labels"
    yield "the whole", f"Verilog and C tested against the estimator on {tested}"


def _chip_firmware_rows(record: Record) -> Rows:
    yield from _excess_rows(record)
    if record["fits"]:
        yield "flash", f"{record['flash']:,} bytes at {record['flags']}"
        yield "RAM", f"{record['stack']:,} bytes of stack at worst seen, {record['ram']:,} of state"
        for each, counts in record["instructions_per"].items():
            yield (
                "instructions",
                f"{counts['mean']:,} per {each} on average, {counts['worst']:,} at worst seen",
            )


def figure_rows(record: Record) -> Rows:
    """Yield (title, text) rows for a chip's figures on one FPGA, starting with the device."""
    if "device" not in record:
        return
    yield "device", f"{record['device']}: {record['part']}"
    if "luts" not in record:
        yield from _chip_firmware_rows(record)
        return
    source, cycles, toggles = record["source"], record["cycles"], record["toggles"]["learning"]
    yield "size", f"{_cells(record)}, with the registers round its ports"
    for name, shortfall in record.get("excess", {}).items():
        yield "does not fit", f"it needs {shortfall['needs']:,} {name}, and the part has {shortfall['has']:,}"
    if record["fits"]:
        yield (
            "clock",
            f"{record['megahertz']} MHz, routed: {record['examples_per_second']:,} examples a second",
        )
    yield "cycles", f"{cycles['mean']:,} per example on average, {cycles['worst']:,} at worst seen"
    yield "source's area", f"{source['area_share']:.1%}: {_cells(source)}"
    idle = record["toggles"]["predicting"]["source"]
    share = f"{toggles['source'] / toggles['chip']:.1%} of {toggles['chip']:,.0f} per example"
    yield "source's toggles", f"{share}, and {idle:g} per prediction"


def describe_lopez(record: Record) -> str:
    """Tabulate the figures of López et al. (2018) beside ours."""
    sections = (
        ("svm", "6.1 An SVM library against the circuit's C, per prediction", _svm_rows),
        ("fann", "6.2 FANN against the circuit's C, per prediction, on 5 features of 4 bits", _fann_rows),
        (
            "fpga",
            "6.3 Routed delay; the paper's is on a Cyclone V, for a circuit that it does not name",
            _fpga_rows,
        ),
    )
    return "\n\n".join(
        f"{title}\n"
        + (_table(rows(record[name])) if name in record else f"not run: {record['not_run'][name]}")
        for name, title, rows in sections
    )


def _svm_rows(svm: Record) -> list[list[str]]:
    cases = (
        ("the paper: LIBSVM in Octave", svm["paper"]["library_ns"], svm["paper"], "speed_up"),
        ("LIBSVM in scikit-learn, a row a call", svm["library_ns"], svm, "speed_up"),
        ("the same, all rows in one call", svm["library_batch_ns"], svm, "batch_speed_up"),
    )
    return [["", "library ns", "circuit ns", "speed-up"]] + [
        [title, f"{library:,.0f}", f"{figures['circuit_ns']:,.1f}", f"{figures[ratio]:,.0f}x"]
        for title, library, figures, ratio in cases
    ]


def _fann_rows(networks: Sequence[Record]) -> list[list[str]]:
    head = [
        "hidden nodes",
        "FANN ns",
        "circuit ns",
        "speed-up",
        "the paper's",
        "circuit bytes",
        "table bytes",
    ]
    return [head] + [
        [
            str(row["hidden"]),
            f"{row['fann_ns']:,.1f}",
            f"{row['circuit_ns']:,.1f}",
            f"{row['speed_up']:.1f}x",
            f"{row['paper_speed_up']}x" if row["paper_speed_up"] else "",
            f"{row['circuit_bytes']:,}",
            f"{row['table_bytes']:,}",
        ]
        for row in networks
    ]


def _fpga_rows(designs: Sequence[Record]) -> list[list[str]]:
    return [["", "part", "LUTs", "levels", "ns", "the paper's"]] + [
        [
            row["design"],
            row["part"],
            f"{row['luts']:,}",
            str(row["levels"]),
            f"{row['nanoseconds']:.2f}" if row["routed"] else "does not fit",
            f"{row['paper_ns']:.2f}",
        ]
        for row in designs
    ]


def _table(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([title.ljust(first), *map(str.rjust, cells, widths)]) for title, *cells in rows
    )


def _cells(record: Record) -> str:
    return f"{record['luts']:,} LUTs, {record['registers']:,} registers, {record['ram_blocks']} RAM blocks"
