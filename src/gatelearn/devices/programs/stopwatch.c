/* Times `answer_all` on the rows of rows.bin. Prints the nanoseconds for each row, and writes the answers to
   answers.bin. gatelearn-job.h defines the types `row` and `answer`, `prepare` and `answer_all`. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "gatelearn-job.h"

enum { ROUNDS = 9, ROUND_NANOSECONDS = 10000000 };

/* The processor's time, so that other programs on the machine do not count. */
static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  const size_t count = (size_t)atol(argv[1]);
  row *rows = calloc(count, sizeof *rows);
  answer *answers = calloc(count, sizeof *answers);
  FILE *in = fopen("rows.bin", "rb"), *out = fopen("answers.bin", "wb");
  if (!rows || !answers || !in || !out || fread(rows, sizeof *rows, count, in) != count) return 2;
  prepare();

  for (int round = 0; round < ROUNDS; round++) {
    const double start = now();
    double taken, passes = 0;
    do answer_all(rows, count, answers), passes++;
    while ((taken = now() - start) < ROUND_NANOSECONDS);
    printf("%f\n", taken / passes / (double)count);
  }
  for (size_t at = 0; at < count; at++) fwrite(&(int64_t){answers[at]}, sizeof(int64_t), 1, out);
  return fclose(out) != 0;
}
