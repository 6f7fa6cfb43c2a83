-- C calls from loops that are compiled under `--stress compile`, first without a callback in the context and then with.
local ffi = require "ffi"
ffi.cdef [[
  int abs(int); long labs(long); int toupper(int); uint16_t htons(uint16_t); uint32_t htonl(uint32_t);
  double ldexp(double, int); float fabsf(float); float nextafterf(float, float); double fma(double, double, double);
  size_t strlen(const char *); char *strchr(const char *, int); long strtol(const char *, char **, int);
  void *memset(void *, int, size_t); void *malloc(size_t); void free(void *);
  int close(int); int snprintf(char *, size_t, const char *, ...);
  typedef struct { int quot, rem; } div_t; div_t div(int, int);
  void qsort(void *, size_t, size_t, int (*)(const int *, const int *));
]]
local C = ffi.C

local function exercise()
  local bytes, record = ffi.new("char[8]"), ffi.new("struct { int a, b; }")
  local subjects = { "four", bytes, ffi.cast("const char *", "sixsix") }
  for i = 1, 60 do
    assert(C.abs(-i) == i and C.labs(-i << 40) == i << 40 and C.abs(i + (1 << 32)) == i and C.abs(-i - 0.9) == i)
    assert(C.toupper(97) == 65 and C.htons(0x12ff) == 0xff12 and C.htonl(0xff) == 0xff000000)
    assert(C.ldexp(i, 2) == 4.0 * i and C.fma(i, 0.5, 1) == i / 2 + 1)
    assert(C.fabsf(-0.1) == 0.10000000149011612 and C.fabsf(-1e300) == math.huge and C.nextafterf(0, 1) == 2.0 ^ -149)
    assert(C.fabsf(0 / 0) ~= C.fabsf(0 / 0) and 1 / C.nextafterf(0, -0.0) < 0)

    C.memset(bytes, 65, i % 8)
    bytes[i % 8] = 0
    assert(C.strlen(subjects[i % 3 + 1]) == ({ 4, i % 8, 6 })[i % 3 + 1])
    record.a = i
    C.memset(record, 1, 8)
    assert(record.a == 0x01010101)
    assert(C.strchr("abc", 120) == nil and ffi.string(C.strchr("abc", 98)) == "bc")
    C.free(nil)
    assert(ffi.gc(C.malloc(8), C.free))

    ffi.errno(0)
    assert(C.strtol("12", nil, 10) == 12 and ffi.errno() == 0)
    assert(C.close(-1) == -1 and C.abs(i) == i and ffi.errno() == 9)
    assert(C.div(i, 7).rem == i % 7 and C.snprintf(bytes, 8, "%d", i) == #tostring(i))
  end
  local function length(text) return (C.strlen(text)) end
  for _ = 1, 60 do length "a" end
  assert(select(2, pcall(length, {})):find "cannot convert")
end

exercise()
coroutine.wrap(exercise)()

local numbers, failing = ffi.new("int[3]"), false
local order = ffi.cast("int (*)(const int *, const int *)", function(a, b)
  collectgarbage "step"
  assert(not failing, "in the callback")
  return a[0] - b[0]
end)
local function sort(round)
  local kept = { round }
  numbers[0], numbers[1], numbers[2] = 3, round + 4, 1
  C.qsort(numbers, 3, 4, order)
  assert(numbers[0] == 1 and numbers[2] == round + 4 and kept[1] == round)
end
for round = 1, 60 do sort(round) end
failing = true
assert(select(2, pcall(sort, 1)):find "in the callback")
exercise()
coroutine.wrap(exercise)()
