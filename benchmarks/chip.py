"""Chips that learn from scratch in Verilator, and their figures on FPGAs.

python benchmarks/chip.py learn xor|iris FOLDER [RUNS]    FOLDER holds Granmo's files
python benchmarks/chip.py learn mnist MNIST.npz [EPOCHS]
python benchmarks/chip.py convolve patches MNIST.npz [EPOCHS]    the twin's accuracy, and the Verilog's cycles
python benchmarks/chip.py sources mnist|patches MNIST.npz [EPOCHS]    the twin on banks and on ideal numbers
python benchmarks/chip.py fit xor|iris|mnist|patches DATA LANES DEVICE [SOURCE]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from datasets import pixels
from sklearn.model_selection import train_test_split

import gatelearn as gl
from gatelearn.chip.bundle import export_chip, plan_for
from gatelearn.chip.codegen import render, write_c, write_verilog
from gatelearn.chip.measure import measure_chip
from gatelearn.chip.simulation import SimulationScript, c_runner, verilog_runner
from gatelearn.papers.tunheim import binary_iris, noisy_xor
from gatelearn.report.devices import describe_chip
from gatelearn.tsetlin.automata import Automata

PAPER = {"n_states": 100, "random_start": True, "clamp": True}
MODELS = {
    "xor": gl.TsetlinClassifier(10, 15, 3.9, n_epochs=100, rng=gl.rng.LFSRBank(16, per="automaton"), **PAPER),
    "iris": gl.TsetlinClassifier(100, 10, 3.0, n_epochs=100, boost=True, rng=gl.rng.LFSRBank(16), **PAPER),
    "mnist": gl.CoalescedTsetlinClassifier(128, 200, 5.0, n_epochs=1, boost=True, rng=gl.rng.LFSRBank(16)),
    # T, s, the literal budget and 40 epochs were chosen on the last 10,000 training images.
    "patches": gl.CoalescedTsetlinClassifier(
        128,
        200,
        3.0,
        n_epochs=1,
        boost=True,
        patch=gl.Patch(10, 10, image=(28, 28)),
        max_literals=16,
        rng=gl.rng.LFSRBank(16),
    ),
}
LANES = {"xor": 12, "iris": 16, "mnist": 98, "patches": 38}


def data(name: str, path: Path, seed: int) -> list[np.ndarray]:
    """Training rows, test rows, and then the labels of each."""
    if name == "iris":
        return train_test_split(*binary_iris(path), test_size=0.2, random_state=seed)
    if name == "xor":
        train, test = noisy_xor(path)
    else:
        train, test = (
            (X.reshape(len(X), -1) > 75, y) for X, y in (pixels(path, p) for p in ("train", "test"))
        )
    return [train[0], test[0], train[1], test[1]]


def untrained(model: gl.TsetlinClassifier, seed: int) -> Automata:
    known = model.automata_
    _, clauses, _, bits = known.states.shape
    automata = Automata.untrained(known.design, len(known.weights), clauses, bits, known.n_states, seed)
    return automata.at_random_start() if model.random_start else automata


def learn(name: str, path: Path, count: int) -> None:
    """Every answer and the last states are checked, so the estimator's accuracy is the Verilog's."""
    X, X_test, y, y_test = data(name, path, 0)
    model = MODELS[name].set_params(random_state=0).partial_fit(X[:100], y[:100], np.unique(y))
    plan, scores = plan_for(model, LANES[name]), []
    files = {"chip.v": write_verilog(plan), "chip_tb.v": render("chip_tb.v", plan)}
    with verilog_runner(plan, files, "verilator") as runner:
        for seed in range(1 if name == "mnist" else count):
            X, X_test, y, y_test = data(name, path, seed)
            script, generator = SimulationScript(plan), np.random.default_rng(seed)
            script.load(untrained(model, seed))
            for _ in range(model.n_epochs):
                order = generator.permutation(len(X))[: 1000 if name == "mnist" else None]
                script.learn(X[order], y[order])
            script.dump()
            tested = slice(100 if name == "mnist" else None)
            scores.append(np.mean(script.predict(X_test[tested]) == y_test[tested]))
            counts = runner.run(bytes(script), "+steady")
            print(f"{scores[-1]:.2%}, the same as Python after {described(counts)}", flush=True)
    if name == "mnist":
        score = model.set_params(n_epochs=count).fit(X, y).score(X_test, y_test)
        print(f"the Python twin after {count} epochs: {score:.2%}")
    else:
        print(f"{np.mean(scores):.2%} over {count} runs, from {min(scores):.2%} to {max(scores):.2%}")


def convolve(name: str, path: Path, epochs: int) -> None:
    """Train the twin. Then the Verilog and the C learn 1,000 examples, from scratch and from its end."""
    X, X_test, y, y_test = data(name, path, 0)
    model = MODELS[name].set_params(random_state=0, n_epochs=epochs).fit(X, y)
    print(f"the Python twin after {epochs} epochs: {model.score(X_test, y_test):.2%}", flush=True)
    plan = plan_for(model, LANES[name])
    files = {"chip.v": write_verilog(plan), "chip_tb.v": render("chip_tb.v", plan)}
    with verilog_runner(plan, files, "verilator") as verilog, c_runner(plan, write_c(plan)) as c:
        for start, automata in ("untrained", untrained(model, 0)), ("trained", plan.automata):
            script = SimulationScript(plan)
            script.load(automata)
            script.learn(X[:1000], y[:1000])
            script.dump()
            script.predict(X_test[:100])
            c.run(bytes(script))
            counts = verilog.run(bytes(script), "+steady")
            print(f"{start}: the same as Python after {described(counts)}", flush=True)


def described(counts: dict[str, int]) -> str:
    mean = counts["cycles"] / counts["examples"]
    return f"{counts['examples']:,} examples, {mean:.1f} cycles each, {counts['worst']} at worst"


def compare_sources(name: str, path: Path, epochs: int) -> None:
    X, X_test, y, y_test = data(name, path, 0)
    for text in "ideal", "bank:16", "bank:16,selector=shared":
        scores = []
        for seed in range(5):
            rng = gl.rng.parse(text if text == "ideal" else f"{text},seed={1 + 9973 * seed}")
            model = MODELS[name].set_params(n_epochs=epochs, rng=rng, random_state=seed)
            scores.append(model.fit(X, y).score(X_test, y_test))
        print(f"{text}: {np.mean(scores):.2%}, from {min(scores):.2%} to {max(scores):.2%}", flush=True)


def fit(name: str, path: Path, lanes: str, device: str, source: str | None = None) -> None:
    X, _, y, _ = data(name, path, 0)
    model = MODELS[name].set_params(random_state=0, **({"rng": gl.rng.parse(source)} if source else {}))
    with tempfile.TemporaryDirectory() as folder:
        export_chip(model.fit(X[:5000], y[:5000]), folder, lanes=lanes if lanes == "all" else int(lanes))
        print(describe_chip(measure_chip(Path(folder), device, lambda step: print(step, file=sys.stderr))))


if __name__ == "__main__":
    job, name, path, *rest = sys.argv[1:]
    if job == "learn":
        learn(name, Path(path), int(rest[0]) if rest else 5)
    elif job == "convolve":
        convolve(name, Path(path), int(rest[0]) if rest else 40)
    elif job == "sources":
        compare_sources(name, Path(path), int(rest[0]) if rest else 3)
    else:
        fit(name, Path(path), *rest)
