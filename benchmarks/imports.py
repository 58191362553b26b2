"""Whether imported machines predict just as the libraries that trained them.

python benchmarks/imports.py MNIST_NPZ pyTsetlinMachine=PYTHON tmu=PYTHON

Each PYTHON is that of an environment with the library in it. It exits with 1 if any prediction differs.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import gatelearn as gl


def main() -> None:
    mnist, *peers = sys.argv[1:]
    print("| library | machine | rows | distinct answers | answers that differ |\n|---|---|---|---|---|")
    faults = 0
    for library, python in (peer.split("=", 1) for peer in peers):
        with tempfile.TemporaryDirectory() as folder:
            worker = Path(__file__).with_name("imports_worker.py")
            subprocess.run([python, worker, library, mnist, folder], check=True)
            for path in sorted(Path(folder).glob("*.model.npz")):
                name = path.name.removesuffix(".model.npz")
                with np.load(path.with_name(f"{name}.rows.npz")) as rows:
                    X, answers = rows["X"], rows["answers"]
                differing = int((gl.import_machine(path).predict(X.reshape(len(X), -1)) != answers).sum())
                print(f"| {library} | {name} | {len(X):,} | {len(np.unique(answers))} | {differing} |")
                faults += differing
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
