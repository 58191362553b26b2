"""The verdict of the proof of the C and its time, for bundles, and for the models of the C benchmark.

python benchmarks/c_proof.py bundles BUNDLE...
python benchmarks/c_proof.py models TABLES        the files that c_peers_cases.py names
python benchmarks/c_proof.py export TABLES OUT    a bundle of each kind of model, for `mutations.py`
"""

import sys
import time
from itertools import product
from pathlib import Path

from c_peers_cases import MODELS, TABLES, make_case

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.c.source import write_header, write_source
from gatelearn.ir.circuit import Circuit
from gatelearn.verification.bundle import open_circuit
from gatelearn.verification.c_proof.proof import prove_c

MUTATED = {"tree": "wine", "forest": "cancer", "boosted": "occupancy", "linear": "wine", "network": "wine"}


def compiled(tables: Path, table: str, kind: str) -> Circuit:
    case = make_case(tables, table, kind)
    return gl.compile(case.model, case.box, data=case.learnt, only="c", n_jobs=1)


def report(title: str, circuit: Circuit, style: Style) -> None:
    source, header = (write(circuit, style).encode() for write in (write_source, write_header))
    start = time.process_time()
    verdict = prove_c(circuit, source, header, style)
    why = "" if verdict else f": {verdict.method}"
    print(
        f"{title}, {len(source):,} bytes, {time.process_time() - start:.1f} s: {verdict.finding}{why}",
        flush=True,
    )


if __name__ == "__main__":
    job, *paths = sys.argv[1:]
    if job == "bundles":
        for path in paths:
            report(Path(path).name, *open_circuit(Path(path)))
    for kind, table in MUTATED.items() if job == "export" else ():
        gl.export(compiled(Path(paths[0]), table, kind), Path(paths[1]) / f"{kind}_{table}")
    for table, kind in product(TABLES, MODELS) if job == "models" else ():
        if kind != "svc":
            circuit = compiled(Path(paths[0]), table, kind)
            for optimize in "size", "speed":
                report(f"{kind} on {table}, for {optimize}", circuit, Style(optimize=optimize, only="c"))
