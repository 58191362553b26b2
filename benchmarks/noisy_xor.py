"""Noisy XOR with the settings of Tunheim et al. (2022). Fails if the mean accuracy is under 99%."""

import argparse
import sys
from pathlib import Path

import numpy as np
from datasets import bit_table

from gatelearn import TsetlinClassifier

TARGET = 0.99
SETTINGS = {"n_clauses": 10, "T": 15, "s": 3.9, "n_states": 100, "boost": False, "n_epochs": 200}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NoisyXORTrainingData.txt and NoisyXORTestData.txt")
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()
    train, test = (bit_table(options.folder / f"NoisyXOR{part}Data.txt") for part in ("Training", "Test"))

    models = (TsetlinClassifier(random_state=seed).set_params(**SETTINGS) for seed in range(options.seeds))
    scores = np.array([model.fit(*train).score(*test) for model in models])
    print(
        f"{len(scores)} seeds: mean {scores.mean():.2%} (target {TARGET:.0%}), standard error "
        f"{scores.std() / np.sqrt(len(scores)):.2%}, median {np.median(scores):.2%}, least {scores.min():.2%}"
    )
    return bool(scores.mean() >= TARGET)


if __name__ == "__main__":
    sys.exit(not main())
