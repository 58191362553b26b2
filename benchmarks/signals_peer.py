"""emlearn's random forest on the usual window statistics, as a careful engineer would write it in C.

`signals.py` runs this file in emlearn's own environment. It reads windows from an .npz file, takes the
smallest forest within a point of the best on folds of the training subjects, and writes it in each of
emlearn's two integer forms.

python benchmarks/signals_peer.py FOLDER
"""

import sys
from itertools import product
from pathlib import Path

import emlearn
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, cross_val_score

# A ring buffer, and for each channel: mean, standard deviation, minimum, maximum, mean absolute
# difference, and crossings of the mean. All are integers, as floats would cost several times as much.
SOURCE = """#include <stdint.h>
{forest}
enum {{ WINDOW = {window}, HOP = {hop}, CHANNELS = {channels}, EACH = 6 }};
static int16_t ring[CHANNELS][WINDOW];
static uint16_t at, due = WINDOW;

static int32_t root(uint32_t square) {{
  uint32_t found = 0;
  for (uint32_t bit = 1u << 15; bit; bit >>= 1)
    if ((found | bit) * (found | bit) <= square) found |= bit;
  return found;
}}

int32_t entry(const void *row) {{
  for (int channel = 0; channel < CHANNELS; channel++) ring[channel][at] = ((const int16_t *)row)[channel];
  at = (at + 1u) % WINDOW;
  if (--due) return -1;
  due = HOP;
  int16_t features[CHANNELS * EACH], *out = features;
  for (int channel = 0; channel < CHANNELS; channel++) {{
    const int16_t *x = ring[channel];
    int32_t sum = 0, low = x[0], high = x[0], steps = 0, crossings = 0, before = x[at];
    for (int n = 0; n < WINDOW; n++) {{
      sum += x[n];
      if (x[n] < low) low = x[n];
      if (x[n] > high) high = x[n];
    }}
    const int32_t mean = sum / WINDOW;
    uint64_t squares = 0;
    for (unsigned n = 0; n < WINDOW; n++) {{
      const int32_t value = x[(at + n) % WINDOW], off = value - mean;
      squares += (uint32_t)off * (uint32_t)off;
      steps += value < before ? before - value : value - before;
      crossings += (uint32_t)(off ^ (before - mean)) >> 31;
      before = value;
    }}
    *out++ = mean, *out++ = root(squares / WINDOW), *out++ = low, *out++ = high;
    *out++ = steps / (2 * WINDOW), *out++ = crossings;
  }}
  return peer_predict(features, CHANNELS * EACH);
}}
"""


def statistics(windows: np.ndarray) -> np.ndarray:
    """The features of SOURCE, for windows of shape (windows, time, channels)."""
    x, length = windows.astype(np.int64), windows.shape[1]
    mean = np.trunc(x.mean(axis=1)).astype(np.int64)
    off = x - mean[:, None]
    deviation = np.sqrt((off**2).sum(axis=1) // length).astype(np.int64)
    steps = np.abs(np.diff(x, axis=1)).sum(axis=1) // (2 * length)
    crossings = np.diff(off < 0, axis=1).sum(axis=1)
    return np.stack([mean, deviation, x.min(axis=1), x.max(axis=1), steps, crossings], 2).reshape(len(x), -1)


def main(folder: Path) -> None:
    data = np.load(folder / "windows.npz")
    X, y, groups = statistics(data["windows"]), data["classes"], data["groups"]
    tried = []
    for trees, leaf in product((5, 10, 20), (10, 30, 100)):
        forest = RandomForestClassifier(trees, min_samples_leaf=leaf, random_state=0)
        score = cross_val_score(forest, X, y, groups=groups, cv=GroupKFold(5)).mean()
        tried.append((sum(tree.tree_.node_count for tree in forest.fit(X, y)), score, forest))
    best = max(score for _, score, _ in tried)
    _, _, forest = min((each for each in tried if each[1] >= best - 0.01), key=lambda each: each[0])
    print(f"{forest.n_estimators} trees with leaves of {forest.min_samples_leaf} windows or more")

    shape = {"window": data["windows"].shape[1], "hop": data["hop"], "channels": data["windows"].shape[2]}
    for method in ("inline", "loadable"):
        text = emlearn.convert(forest, method=method, dtype="int16_t").save(name="peer")
        (folder / f"{method}.c").write_text(SOURCE.format(forest=text, **shape))
    for header in Path(emlearn.includedir).glob("*.h"):
        (folder / header.name).write_bytes(header.read_bytes())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
