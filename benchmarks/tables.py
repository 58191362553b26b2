"""Default `gatelearn build` against a default random forest, on the same rows.

python benchmarks/tables.py TRAIN[:TEST] ...
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sklearn.ensemble import RandomForestClassifier

from gatelearn.flow.examples import Source, read_examples, read_test_part, set_aside


def forest_accuracy(train: Path, test: Path | None) -> float:
    examples = read_examples(Source(train))
    parts = set_aside(examples, seed=0) if test is None else read_test_part(examples, test, None)
    return RandomForestClassifier(random_state=0, n_jobs=-1).fit(*parts.train).score(*parts.test)


def main() -> None:
    print("| table | rows | circuit | forest | gates | seconds |\n|---|---|---|---|---|---|")
    gaps = []
    for argument in sys.argv[1:]:
        train, *test = map(Path, argument.split(":"))
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "gatelearn", "build", train, "-o", folder, "--json"]
            start = time.perf_counter()
            printed = subprocess.run(command + ["--test", *test] * len(test), capture_output=True, check=True)
            seconds = time.perf_counter() - start
        report, forest = json.loads(printed.stdout), forest_accuracy(train, test[0] if test else None)
        gaps.append(100 * (report["accuracy"] - forest))
        print(
            f"| {train.name} | {report['train_rows'] + report['test_rows']:,} | {report['accuracy']:.1%} | "
            f"{forest:.1%} | {report['gates']:,} | {seconds:.1f} |"
        )
    print(f"\ncircuit minus forest, on average: {sum(gaps) / len(gaps):+.2f} points")


if __name__ == "__main__":
    main()
