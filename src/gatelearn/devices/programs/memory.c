/* A compiler may call these for a loop, and the user's is linked without a C library, which it may lack. */
#include <stddef.h>

__attribute__((weak)) void *memset(void *to, int value, size_t count) {
  while (count--) ((volatile unsigned char *)to)[count] = (unsigned char)value;
  return to;
}

__attribute__((weak)) void *memcpy(void *to, const void *from, size_t count) {
  while (count--) ((volatile unsigned char *)to)[count] = ((const unsigned char *)from)[count];
  return to;
}
