/* What debug info must say about byte order, prototypes, qualifiers and unnamed bit-fields. */
#include <stdint.h>

#pragma scalar_storage_order big-endian
struct header {
  uint32_t length;
  short ports[2];
  double ratio;
  unsigned char version : 3, words : 5;
  unsigned offset : 13;
} header = { 0x01020304, { 80, -2 }, 1.5, 4, 17, 5000 };
struct tagged { int length; enum { FIRST = 1 } kind; } tagged;
#pragma scalar_storage_order default

int get_length_plus_offset(void) { return header.length + header.offset; }

float add_unprototyped(x, n, y) float x; char n; float y; { return x + n + y; }
float add_prototyped(float x, float y) { return x + y; }

struct counters { volatile int ticks; _Atomic struct pair { int a, b; } pair; } counters;

struct gap { float x; int : 32; float y; };
float get_y(struct gap gap) { return gap.y; }
