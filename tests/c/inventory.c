/* A library that scripts use through its debug info alone. */
#include <stdbool.h>
#include <stdint.h>

enum rarity { CURSED = -1, COMMON, RARE = 200 };
typedef struct { float x, y; } position;
struct item {
  const char *name;
  position at;
  enum rarity rarity;
  unsigned count : 5;
  int charge : 9;
  bool equipped : 1;
  union { int32_t damage; uint8_t colour[2][2]; };
  struct item *next;
  struct hidden *hidden;
};
struct __attribute__((packed)) record { uint8_t kind; uint32_t length; uint16_t tail[]; };

struct item items[2] = {
  { "sword", { 1, 2 }, RARE, 3, -200, true, { 12 }, &items[1], 0 },
  { "ring", { 3, 4 }, CURSED, 31, 255, false, { 0 }, 0, 0 },
};
int gold = 100;

int total_count(const struct item *item) { return item ? item->count + total_count(item->next) : 0; }
position moved(position from, float by) { return (position){ from.x + by, from.y + by }; }
uint32_t record_length(struct record *record) { return record->length; }

/* Only an attribute in the debug info tells a vector from an array. */
struct tint { float __attribute__((vector_size(16))) colour; } ambient;
