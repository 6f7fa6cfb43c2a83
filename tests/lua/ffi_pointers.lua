-- Pointers, casts, bytes and C functions, under native access.
local ffi = require "ffi"
local fails = dofile(arg[0]:match "^(.-)[^/]*$" .. "../support/fails.lua")

local numbers = ffi.new("int[4]", 10, 20, 30, 40)
local second = numbers + 1
assert(second[0] == 20 and (2 + second)[0] == 40 and (second - 1)[0] == 10 and second - numbers == 1)
assert(second == numbers + 1 and numbers < second and second <= second and second ~= nil)
assert(({ [second] = true })[numbers + 1] and ffi.cast("void *", second) == second)
assert(ffi.cast("intptr_t", second) - ffi.cast("intptr_t", numbers) == 4 and ffi.cast("int *", 0) == nil)
assert(ffi.cast("int *", ffi.cast("intptr_t", second))[1] == 30 and ffi.cast("int &", second) == 20)
fails("overflows its address", function() return numbers + math.maxinteger end)
fails("attempt to perform arithmetic", function() return ffi.cast("void *", numbers) + 1 end)
fails("attempt to perform arithmetic", function() return second - ffi.new "double[1]" end)
fails("cannot cast to 'int [2]'", ffi.cast, "int[2]", numbers)
fails("out of bounds", function() return ffi.cast("struct { int a[5]; } *", numbers).a end)

ffi.cdef "typedef struct link { struct link *next; const char *name; void *data; } link;"
local links = ffi.new "link[3]"
links[0].next, links[1].next = links[1], links + 2
links[2].name, links[2].data = "last", numbers
assert(ffi.string(links[0].next.next.name) == "last" and links[2].next == nil and links[2].data == numbers)
links[0].next = nil
assert(links[0].next == nil)
fails("cannot convert 'int [4]' to 'struct link *'", function() links[0].next = numbers end)
fails("cannot convert 'number' to 'void *'", function() links[0].data = 1 end)
fails("cannot convert 'string' to 'void *'", function() links[0].data = "text" end)
fails("cannot convert 'const int *' to 'int *'", ffi.new, "int *", ffi.cast("const int *", numbers))

local buffer = ffi.new "signed char[8]"
ffi.fill(buffer, 8, 120)
assert(ffi.string(buffer) == "xxxxxxxx")
ffi.copy(buffer, "abc")
assert(ffi.string(buffer) == "abc" and ffi.string(buffer, 5) == "abc\0x")
ffi.copy(buffer + 1, buffer, 3)
assert(ffi.string(buffer + 0, 4) == "aabc" and ffi.string(nil, 0) == "" and ffi.string("abc", 2) == "ab")
fails("9 bytes are out of bounds for 'char [8]' (8 available)", ffi.fill, buffer, 9)
fails("out of bounds", ffi.copy, buffer, "12345678")
fails("out of bounds for 'string'", ffi.copy, buffer, "ab", 4)
fails("out of bounds", ffi.string, buffer + 9)
fails("invalid size", ffi.string, buffer, -1)
fails("cdata expected, got nil", ffi.string, nil)

-- A pointer into a string keeps the string alive, and cannot change it.
local bytes = ffi.cast("uint8_t *", ("ab"):rep(100))
collectgarbage()
local filler = ("cd"):rep(100)
assert(bytes[199] == 98 and bytes[200] == 0 and #filler == 200)
fails("read-only", function() bytes[0] = 0 end)
fails("out of bounds", function() return bytes[201] end)

ffi.cdef [[
  size_t strlen(const char *);
  int snprintf(char *, size_t, const char *, ...);
  double ldexp(double, int);
  float fabsf(float);
  long strtol(const char *, char **, int);
  void *malloc(size_t);
  void free(void *);
  int posix_memalign(void **, size_t, size_t);
  typedef struct { long quot, rem; } ldiv_t;
  ldiv_t ldiv(long, long);
  void qsort(void *, size_t, size_t, int (*)(const int *, const int *));
  int magnitude(int) asm("abs");
  extern int opterr;
  void not_in_any_library(void);
]]
local C = ffi.C
assert(C.strlen "hello" == 5 and C.ldexp(3, 4) == 48 and C.fabsf(-1.5) == 1.5 and C.magnitude(-3) == 3)
assert(ffi.load("m").ldexp(1, 1) == 2 and C.ldiv(17, 5).rem == 2 and select("#", C.free(nil)) == 0)
local text = ffi.new "char[100]"
C.snprintf(text, 100, "%d %lld %.1f %s %d %d %d %c", 1, 1 << 40, 2.5, "four", 5, 6, true, 56)
assert(ffi.string(text) == "1 1099511627776 2.5 four 5 6 1 8")
local digits, rest = "99999999999999999999!", ffi.new "char *[1]"
ffi.errno(0)
assert(C.strtol(digits, rest, 10) == math.maxinteger and ffi.errno() == 34 and ffi.string(rest[0]) == "!")
C.opterr = 0
assert(C.opterr == 0)
fails("missing declaration for symbol 'strlne'", function() return C.strlne end)
fails("cannot resolve symbol 'not_in_any_library'", function() return C.not_in_any_library end)
fails("wrong number of arguments", C.strlen)
fails("cannot convert 'number' to 'const " .. (ffi.arch == "arm64" and "unsigned " or "") .. "char *'", C.strlen, 1)
fails("cannot load library 'no_such_library'", ffi.load, "no_such_library")

local calls = 0
C.qsort(numbers, 4, 4, function(a, b)
  calls = calls + 1
  collectgarbage()
  return b[0] - a[0]
end)
assert(numbers[0] == 40 and numbers[3] == 10 and calls >= 3)
calls = 0
fails("no order", C.qsort, numbers, 4, 4, function() calls = calls + 1; error "no order" end)
assert(calls == 1)
fails("attempt to yield", coroutine.wrap(function() C.qsort(numbers, 4, 4, function() coroutine.yield() end) end))

local callback = ffi.cast("double (*)(int8_t, float)", function(a, b) return a + b end)
assert(callback(-1, 0.5) == -0.5)
callback:set(function(n) return n > 0 and n + callback(n - 1, 0) or 0 end)
assert(callback(10, 0) == 55)
callback:set(function() return callback(0, 0) end)
fails("stack overflow", callback, 0, 0)
callback:free()
fails("freed", callback, 0, 0)
fails("not a callback", callback.free, callback)

-- A finalizer attaches in place, to a C result and to an address that was read from memory.
local freed = 0
local function release(pointer) freed = freed + 1; C.free(pointer) end
local function allocate()
  local out = ffi.new "void *[1]"
  assert(C.posix_memalign(out, 16, 16) == 0)
  local blocks = { C.malloc(16), out[0] }
  ffi.gc(blocks[1], release)
  ffi.gc(blocks[2], release)
  ffi.gc(C.malloc(16), C.free)
  return blocks
end
local blocks = allocate()
collectgarbage()
collectgarbage()
assert(freed == 0 and #blocks == 2)
blocks = nil
collectgarbage()
assert(freed == 2)

do -- long copies that overlap, each way
  local count = (2 << 20) // 8 + 5
  local words = ffi.new("int64_t[?]", count + 1)
  for _, at in ipairs { 0, count // 2 - 3, count // 2 - 2, count - 1 } do words[at] = at + 1 end
  ffi.copy(words + 1, words, count * 8)
  assert(words[1] == 1 and words[count // 2 - 2] == count // 2 - 2 and words[count] == count)
  ffi.copy(words, words + 1, count * 8)
  assert(words[1] == 0 and words[count // 2 - 3] == count // 2 - 2 and words[count - 1] == count)
end

-- An open file is its `FILE *`.
ffi.cdef "struct stream; int fputs(const char *, struct stream *); int fileno(void *);"
local file = io.tmpfile()
assert(ffi.C.fputs("from C", file) >= 0 and file:seek "set" and file:read "a" == "from C")
assert(ffi.C.fileno(io.stderr) == 2 and ffi.C.fileno(ffi.cast("char *", io.stdout)) == 1)
file:close()
fails("cannot convert 'FILE*' to 'void *'", ffi.C.fileno, file)

-- A vector is no pointer, so a function that has one can be declared but not called.
ffi.cdef [[
  typedef float four __attribute__((vector_size(16))), aligned_four[4] __attribute__((aligned(16)));
  int takes_vector(const four) asm("abs"); four gives_vector(int) asm("abs"); size_t takes_array(aligned_four) asm("strlen");
]]
fails("cannot be passed by value", ffi.C.takes_vector, ffi.new "four")
fails("cannot be passed by value", ffi.C.gives_vector, 1)
assert(ffi.C.takes_array(ffi.new "aligned_four") == 0)
do -- casts and type tests in a loop
  local Pair = ffi.typeof "struct { int16_t low, high; }"
  local bytes, PairPointer = ffi.new("uint8_t[8]", 1, 0, 2, 0, 3, 0, 4, 0), ffi.typeof("$ *", Pair)
  local function high(at) return ffi.cast(PairPointer, at).high end
  local function is_pair(value) return (ffi.istype(Pair, value)) end
  for round = 1, 60 do
    assert(high(bytes) == 2 and high(bytes + 4) == 4 and ffi.cast("uint16_t *", bytes)[2] == 3)
    assert(ffi.cast("uint8_t", 255 + round) == round - 1 and ffi.cast("int8_t", 200.7) == -56)
    assert(ffi.cast("uintptr_t", bytes + round % 8) - ffi.cast("uintptr_t", bytes) == round % 8)
    assert(ffi.cast("void *", round % 2 * 8) == nil == (round % 2 == 0) and is_pair(Pair()))
    if round > 40 then assert(not pcall(high, bytes + 5) and high "a\0b\0" == 98 and not is_pair(bytes) and not is_pair(1)) end
  end
end
