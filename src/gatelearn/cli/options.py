"""Declare the options that several commands share, and parse those that need it."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from gatelearn.backends import Style
from gatelearn.errors import InputError

if TYPE_CHECKING:
    from gatelearn.ir.box import Ports


def parse_bytes(text: str) -> int:
    """Parse a size such as 2k. A kilobyte is 1,024 bytes, as in a data sheet."""
    if not (found := re.fullmatch(r"(\d{1,12})\s*b?|(\d{1,9}(?:\.\d+)?)\s*ki?b?", text, re.IGNORECASE)):
        raise BadParameter(f"expected bytes such as 2048 or 2k, got {text!r}")
    return int(found[1] or 1024 * float(found[2]))


def parse_rate(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise BadParameter(f"expected a share such as 0.01 or 1%, got {text!r}") from None


Tables = Annotated[
    list[Path],
    Argument(
        metavar="DATA...", help="Files, or folders of them: CSV or the like, .xlsx, ARFF, Parquet, .npz, WAV."
    ),
]
Target = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The label column, by name or number from 1. Default: the last."),
]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave a column out. May be repeated.")]
Keep = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Use a column that looks like row numbers or times.")
]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether the first row names the columns. Default: found."),
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    Option(help="The decimal mark; other marks then group thousands. Default: found."),
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="VALUE", help="A mark for a missing value, such as -999. May be repeated."),
]
LabelFrom = Annotated[
    Literal["folder", "file"] | None,
    Option(help="Label each file's rows with its folder's name, or its own."),
]
Like = Annotated[
    Path | None,
    Option(metavar="DIR", help="Keep this bundle's interface. Default: that of the output folder."),
]
NewInterface = Annotated[
    bool, Option("--new-interface", help="Choose fields, units and class numbers afresh.")
]
KeepModel = Annotated[
    bool, Option("--keep-model", help="Store the model in the bundle even if it holds training rows.")
]
Inputs = Annotated[
    list[str] | None,
    Option(
        "--input",
        metavar="NAME:TYPE[:SCALE[:OFFSET]]",
        help="A feature's port, such as temp:int16:0.01; the name * means all.",
    ),
]
Bits = Annotated[
    int | None, Option(help="At most this many bits for each feature. Default: what the data needs.")
]
Group = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Keep rows that share this, such as a machine, on one side of a split."),
]
Order = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Test on the rows that come last by this. Default: any timestamps."),
]
Recording = Annotated[
    str | None, Option(metavar="COLUMN", help="This column names the recordings, and no window spans two.")
]
Window = Annotated[
    str | None, Option(metavar="N|auto", help="Rows are samples of a signal: answer for windows of N.")
]
Hop = Annotated[int | None, Option(min=1, metavar="N", help="Samples between answers. Default: the window.")]
Smooth = Annotated[
    int | None, Option(min=1, metavar="N", help="Answer with the commonest or median of the last N answers.")
]
Task = Annotated[
    Literal["classify", "regress", "anomaly"] | None,
    Option(help="What to learn. Default: regress for a continuous target, else classify."),
]
Normal = Annotated[str | None, Option(metavar="LABEL", help="Learn anomalies from this label's rows alone.")]
NoTarget = Annotated[
    bool, Option("--no-target", help="Learn anomalies from healthy rows that have no label.")
]
MaxGates = Annotated[
    int | None, Option(min=0, metavar="N", help="The most accurate circuit within N AND gates.")
]
MaxLuts = Annotated[int | None, Option(min=0, metavar="N", help="The most accurate circuit within N LUTs.")]
MaxFlash = Annotated[
    int | None,
    Option(parser=parse_bytes, metavar="BYTES", help="The most accurate C within this flash; 2k is 2048."),
]
MaxRam = Annotated[
    int | None, Option(parser=parse_bytes, metavar="BYTES", help="Keep the C's state and stack within this.")
]
MaxInstructions = Annotated[
    int | None, Option(min=0, metavar="N", help="At most N for any row, or on average for a signal's sample.")
]
BudgetDevice = Annotated[
    list[str] | None,
    Option(
        metavar="DEVICE",
        help="The FPGA or microcontroller, or each, that budgets count for, and the code is fitted to. "
        "Default: xilinx7, cortex-m0.",
    ),
]
Compiler = Annotated[
    str | None,
    Option(metavar="COMMAND", help="Count flash with this cross compiler, such as arm-none-eabi-gcc."),
]
Costs = Annotated[
    list[str] | None,
    Option("--cost", metavar="LABEL=N", help="Missing this label costs N, and others 1. May be repeated."),
]
FalseAlarms = Annotated[
    float | None,
    Option(parser=parse_rate, metavar="RATE", help="The share of normal rows that may alarm: 0.01 or 1%."),
]
Step = Annotated[float | None, Option(help="What a regressor's answers are rounded to.")]
Time = Annotated[
    float | None, Option(metavar="SECONDS", help="Search this long. Default: a few seconds' work.")
]
Balanced = Annotated[bool, Option("--balanced", help="Search for balanced accuracy, so rare classes count.")]
Repeat = Annotated[
    Path | None, Option(metavar="DIR", help="Build this bundle's choice again, with no search.")
]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the bundle.")]
Tolerance = Annotated[
    float | None, Option(min=0, help="How near a tie a floating-point model's circuit may answer otherwise.")
]
Clauses = Annotated[int | None, Option(help="Clauses per class. Fewer give a smaller circuit.")]
VoteTarget = Annotated[int | None, Option("-T", help="The vote sum at which a class stops learning.")]
Specificity = Annotated[float | None, Option("-s", help="Higher gives longer clauses.")]
Epochs = Annotated[int | None, Option(help="Passes over the training rows.")]
Thresholds = Annotated[int | None, Option(help="At most this many thresholds for each feature.")]
States = Annotated[int | None, Option(help="States per action of each automaton.")]
Boost = Annotated[bool, Option("--boost", help="Always reward a true literal.")]
RandomStart = Annotated[bool, Option("--random-start", help="Start automata on either side.")]
Clamp = Annotated[bool, Option("--clamp", help="Hold vote sums within T in prediction too.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same table and seed give the same files.")]
Effort = Annotated[float, Option(min=0, metavar="SECONDS", help="Search this long for fewer gates.")]
Scores = Annotated[bool, Option("--scores", help="Give the class scores too.")]
Reject = Annotated[
    float | None, Option(metavar="LEAD", help='Answer "unsure" where the best score leads by less.')
]
Name = Annotated[str, Option(help="What files, functions and modules are called.")]
Optimize = Annotated[
    Literal["size", "speed"], Option(help="Small C and few gates, or quick C and few levels.")
]
ConstantTime = Annotated[bool, Option("--constant-time", help="C that takes the same steps on every input.")]
Batch = Annotated[bool, Option("--batch", help="Add a bit-sliced C function for many rows.")]
Arduino = Annotated[bool, Option("--arduino", help="Add an Arduino library.")]
Pipeline = Annotated[int | None, Option(metavar="N", help="Add a valid/ready stream with N register stages.")]
BeatBits = Annotated[
    int | None, Option(metavar="BITS", help="The stream takes its input in beats this wide.")
]
Clock = Annotated[
    float | None,
    Option(metavar="MHZ", help="Pipeline the stream until it meets this clock on the --on FPGA."),
]
Bus = Annotated[
    Literal["axis", "axi-lite"] | None, Option(help="Wrap the stream for AXI4-Stream or AXI4-Lite.")
]
Fold = Annotated[
    bool, Option("--fold", help="Keep the model in block RAM, and take several cycles for an answer.")
]
Rtl = Annotated[
    Literal["words", "mixed", "gates"] | None,
    Option(help="The RTL's form. Default: the fewest LUTs on the --on FPGA, or else the fewest gates."),
]
Vhdl = Annotated[bool, Option("--vhdl", help="Add VHDL.")]
Only = Annotated[
    Literal["c", "hdl"] | None, Option(help="Write and check one side. C alone needs no Yosys or ABC.")
]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Worker processes. Default: one for each core.")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Dask scheduler, such as tcp://HOST:8786.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def parse_window(text: str | None) -> int | Literal["auto"] | None:
    if text is None or re.fullmatch(r"[0-9]{1,12}", text):
        return None if text is None else int(text)
    if text != "auto":
        raise InputError(f"expected --window as a number of samples, such as 128, or auto; got {text!r}")
    return "auto"


def parse_costs(texts: list[str] | None) -> dict[str, float] | None:
    """Parse each --cost. A label may hold equals signs too."""
    costs = {}
    for text in texts or ():
        try:
            label, cost = text.rsplit("=", 1)
            costs[label] = float(cost)
        except ValueError:
            raise InputError(f"expected --cost LABEL=N, such as fault=20, got {text!r}") from None
    return costs or None


def budget_devices(style: Style, max_luts: int | None, *c_limits: int | None) -> list[str]:
    """List the devices of `--on` for which a limit is given. Any other only shapes the code."""
    counted = (style.fpga, max_luts is not None), (style.device, any(limit is not None for limit in c_limits))
    return [device for device, has_limit in counted if device and has_limit]


def given(**settings: Any) -> dict[str, Any]:
    """Drop the options that were left at None, so that the defaults of what takes them apply."""
    return {name: value for name, value in settings.items() if value is not None}


def parse_inputs(texts: list[str] | None) -> "Ports":
    """Parse each --input. The type is the last part that looks like one, since a name may hold colons."""
    from gatelearn.ir.feature import PortType

    ports = {}
    for text in texts or ():
        found = re.fullmatch(r"(.+):((?:u?int|float)[^:]*)(?::([^:]+))?(?::([^:]+))?", text, re.IGNORECASE)
        try:
            name, kind, *numbers = found.groups() if found else ()
            scale, offset = (None if number is None else float(number) for number in numbers)
            if not (scale is None or 0 < scale < math.inf) or not math.isfinite(offset or 0):
                raise ValueError
        except ValueError:
            raise InputError(
                "expected --input NAME:TYPE[:SCALE[:OFFSET]], such as temp:int16:0.01 or "
                f"volts:uint12:0.001:2048, got {text!r}"
            ) from None
        ports[name] = PortType.parse(kind), scale, offset
    return ports
