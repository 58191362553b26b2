"""What `verify` makes of seeded one-token changes to a bundle's Verilog or C.

    python benchmarks/mutations.py BUNDLE model.v|model.c [COUNT]

A change that no longer compiles fails `verify` too, but no input can show it, so another is drawn.
Edited C is compiled and run, as with `verify --trust-code`.
"""

import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gatelearn.verification.bundle import BundleFiles, bundle_checks, open_circuit
from gatelearn.verification.test_vectors import generate_test_vectors

TOKEN = re.compile(
    r"//.*|/\*[\s\S]*?\*/|#.*|\d+'s?[db]|[A-Za-z_]\w*|\d+\.\d+|\d+|->|<<|>>|\+\+|[-+<>=!]=|&&|[-+*&~<>]"
)
ALIKE = [
    ("&", "|", "^"),
    ("&&", "||"),
    ("<", "<=", ">", ">=", "==", "!="),
    ("+=", "-="),
    ("+", "-", "*"),
    ("<<", ">>"),
    ("int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t"),
    ("~", ""),
    ("wire", "reg"),
    ("input", "output", "inout"),
    ("signed", ""),
    ("int", "char", "unsigned"),
]
NUMBERED = re.compile(r"(g|in_|sum|clause|(?:layer|tree)\d+_[a-z]+|test_|output_).*")


def mutants(text: str, generator: random.Random) -> Iterator[tuple[str, str]]:
    """An operator becomes a like one, a number its neighbour, and a name another of its kind."""
    tokens = list(TOKEN.finditer(text))
    names = sorted({token[0] for token in tokens if NUMBERED.fullmatch(token[0])})
    while True:
        token = generator.choice(tokens)
        choices = [other for group in ALIKE if token[0] in group for other in group]
        if token[0].isdigit():
            choices = [str(int(token[0]) + 1), str(abs(int(token[0]) - 1))]
        elif kind := NUMBERED.fullmatch(token[0]):
            choices = [name for name in names if name.startswith(kind[1])]
        if choices := [choice for choice in choices if choice != token[0]]:
            new, line = generator.choice(choices), text.count("\n", 0, token.start()) + 1
            yield f"line {line}: {token[0]!r} to {new!r}", text[: token.start()] + new + text[token.end() :]


def main(folder: Path, name: str, count: int = 100) -> None:
    circuit, style = open_circuit(folder)
    points, files = generate_test_vectors(circuit), BundleFiles(folder)
    findings: Counter[str] = Counter()
    invalid = 0
    for change, text in mutants((folder / name).read_text(), random.Random(0)):
        files[name] = text.encode()
        verdict = bundle_checks(files, circuit, None, style, points)[
            "verilog" if name == "model.v" else "c"
        ]()
        if "cannot read" in verdict.method or "does not compile" in verdict.method:
            invalid += 1
            continue
        print(f"{change}: {verdict.finding} ({verdict.method})", file=sys.stderr)
        findings[verdict.finding.value] += 1
        if findings.total() == count:
            break
    print(f"{name}: {dict(findings)}; {invalid} more were refused as invalid")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
