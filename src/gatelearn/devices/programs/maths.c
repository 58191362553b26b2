/* What models call and Zig's bare-metal runtime lacks. These are shorter than a C library's. */
#include <math.h>

__attribute__((weak)) float tanhf(float x) { return 1 - 2 / (expf(2 * x) + 1); }

__attribute__((weak)) double tanh(double x) { return 1 - 2 / (exp(2 * x) + 1); }

__attribute__((weak)) double pow(double x, double y) {
  double product = 1;
  if (y < 0 || y > 64 || y != (int)y) return exp(y * log(x));
  for (int count = (int)y; count; count--) product *= x;
  return product;
}
