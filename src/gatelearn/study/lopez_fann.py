"""Networks in the FANN library, on five features of four bits: trained, listed and timed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.data.box import Box, Points
from gatelearn.devices.host import ONE_BY_ONE, time_job
from gatelearn.devices.tools import must_run
from gatelearn.devices.wires import as_structs
from gatelearn.errors import ToolError
from gatelearn.synthesis.tools import c_compiler, workspace

BOX = Box([(0, 15)] * 5)
_TRAINING_ROWS = 100
_LIBRARIES = ("-lfloatfann", "-lm")

_PREDICT = """#include <floatfann.h>
#include <stdint.h>
typedef struct { uint8_t features[5]; } row;
typedef uint8_t answer;
static struct fann *network;
static answer predict(const row *point) {
  fann_type inputs[5];
  for (int at = 0; at < 5; at++) inputs[at] = point->features[at] / 7.5f - 1;
  return *fann_run(network, inputs) > 0;
}
"""
_TRAIN_AND_LIST = """#include <stdlib.h>
int main(int argc, char **argv) {
  struct fann_train_data *data = fann_read_train_from_file("rows.txt");
  FILE *table = fopen("table.bin", "wb");
  if (argc != 2 || !data || !table) return 2;
  network = fann_create_standard(3, 5, atoi(argv[1]), 1);
  fann_set_activation_function_hidden(network, FANN_SIGMOID_SYMMETRIC);
  fann_set_activation_function_output(network, FANN_SIGMOID_SYMMETRIC);
  srand(1);
  fann_randomize_weights(network, -0.1f, 0.1f);
  fann_train_on_data(network, data, 500, 0, 0.001f);
  for (long at = 0; at < 1L << 20; at++)
    fputc(predict(&(row){{at >> 16, at >> 12 & 15, at >> 8 & 15, at >> 4 & 15, at & 15}}), table);
  return fann_save(network, "network.net") || fclose(table);
}
"""
_JOB = f"""static void prepare(void) {{ network = fann_create_from_file("network.net"); }}
static void answer_all(const row *rows, size_t count, answer *answers) {{
  {ONE_BY_ONE.format(predict="predict")}
}}
"""


class Network(NamedTuple):
    saved: bytes  # as FANN wrote it
    table: NDArray[np.uint8]  # its answer at every point

    def predict(self, X: Points) -> NDArray[np.uint8]:
        return self.table[tuple(np.asarray(X, np.int64).T)]

    def nanoseconds(self, points: Points) -> float:
        sources = {"gatelearn-job.h": (_PREDICT + _JOB).encode(), "network.net": self.saved}
        timing = time_job(sources, as_structs(BOX, points), "-O2", _LIBRARIES)
        if not np.array_equal(timing.answers, self.predict(points)):
            raise ToolError("FANN answers otherwise once its network is saved and loaded")
        return round(timing.nanoseconds, 2)


def trained(hidden: int) -> Network:
    """On random points with random labels, which make a far rougher function than real data does."""
    generator = np.random.default_rng(0)
    points = generator.integers(16, size=(_TRAINING_ROWS, len(BOX)))
    rows = np.column_stack([points / 7.5 - 1, generator.choice([-1, 1], _TRAINING_ROWS)])
    with workspace({"train.c": (_PREDICT + _TRAIN_AND_LIST).encode()}) as folder:
        np.savetxt(folder / "rows.txt", rows, "%.6f", header=f"{len(rows)} {len(BOX)} 1", comments="")
        build = [*c_compiler(), "-O2", "-o", "train.exe", "train.c", *_LIBRARIES]
        must_run(build, folder, "expected FANN; run `sudo apt install libfann-dev`. The compiler said")
        must_run([str(folder / "train.exe"), str(hidden)], folder, "FANN did not train")
        table = np.fromfile(folder / "table.bin", np.uint8).reshape(BOX.each("size"))
        return Network((folder / "network.net").read_bytes(), table)
