-- Uses inventory.c through its debug info. The arguments are its library and any separate debug file.
local ffi = require "ffi"
local fails = dofile(arg[0]:match "^(.-)[^/]*$" .. "../support/fails.lua")

ffi.cdef "struct item; typedef struct { float x, y; } position;"
local library = ffi.import(...)

local sword = library.items[0]
assert(ffi.string(sword.name) == "sword" and sword.at.y == 2 and sword.rarity == library.RARE and library.RARE == 200)
assert(sword.count == 3 and sword.charge == -200 and sword.equipped and sword.damage == 12 and sword.colour[0][0] == 12)
assert(sword.next.rarity == -1 and library.CURSED == -1 and sword.next.next == nil and sword.hidden == nil)
assert(#library.items == 2 and library.total_count(sword) == 34)
assert(library.total_count(ffi.new("struct item", { count = 9, rarity = "RARE", next = sword })) == 43)
assert(library.moved(ffi.new("position", 1, 2), 0.5).y == 2.5 and ffi.istype("position", sword.at))
library.gold = library.gold + 1
assert(library.gold == 101)
assert(library.record_length(ffi.new("struct record", 1, 77)) == 77 and ffi.alignof "struct record" == 1)
fails("missing declaration for symbol 'silver'", function() return library.silver end)

ffi.cdef "struct __attribute__((packed)) record { uint8_t kind; uint32_t length; uint16_t tail[]; }; extern int gold;"
fails([[
'struct record' disagrees with the debug info
declared as struct record: size 8, alignment 4
  offset    size
       0       1  unsigned char kind
       1       3  (padding)
       4       4  unsigned int length
but compiled as struct record: size 5, alignment 1
  offset    size
       0       1  unsigned char kind
       1       4  unsigned int length
       5       0  unsigned short tail[]
]], ffi.cdef, "struct record { uint8_t kind; uint32_t length; };")
fails("but compiled as int total_count(const struct item *)", ffi.cdef, "int total_count(void);")
fails("declared as 1\nbut compiled as 0", ffi.cdef, "enum { COMMON = 1 };")
assert(ffi.alignof "struct tint" == 16)

-- Many lookups move the names from a list to a table.
for number = 1, 200 do assert(not pcall(ffi.typeof, "missing" .. number)) end
assert(ffi.sizeof "struct tint" == 16 and not pcall(ffi.cdef, "int ambient;"))
