-- What compiled code does inline with native data, until it meets what it cannot.

local ffi = require "ffi"
local ROUNDS = 400

ffi.cdef [[
  typedef struct { int n; int data[4]; } Small;
  typedef struct { double x; } Length;
  typedef struct { float x; int8_t y; unsigned z : 3; bool flag; const int fixed; } Mixed;
  struct Later;
]]

do -- a metatype's operators and numbered keys
  local Small = ffi.metatype("Small", {
    __index = function(small, i) return small.data[i] end,
    __newindex = function(small, i, value) small.data[i] = value end,
    __len = function(small) return small.n end,
  })
  local Length = ffi.metatype("Length", {
    __eq = function(a, b) return a.x == b.x end,
    __lt = function(a, b) return a.x < b.x end,
    __index = { [1] = "one" },
  })
  local small, lengths = Small(4), ffi.new("Length[2]", { { 0 / 0 }, { 1 } })
  for round = 1, ROUNDS do
    local at = round > 300 and round % 6 or round % 4
    local ok = pcall(function() small[at] = round return small[at] == round or error "lost" end)
    assert(ok == (at < 4) and #small == 4 and #ffi.cast("Small *", small) == 4)
    assert((Length(round % 2) == lengths[1]) == (round % 2 == 1) and (Length(round % 2) < lengths[1]) == (round % 2 == 0))
    assert(lengths[0] == lengths[0] and lengths[0] ~= Length(0 / 0))
    assert(pcall(function() return lengths[0][round > 300 and 2 or 1] end) == (round <= 300))
  end
end

do -- facts about types, one of which is completed late
  local mixed = ffi.new "Mixed"
  for round = 1, ROUNDS do
    if round == 300 then ffi.cdef "struct Later { double a, b; };" end
    assert(ffi.sizeof "struct Later" == (round >= 300 and 16 or nil))
    assert(ffi.offsetof("struct Later", "b") == (round >= 300 and 8 or nil))
    assert(ffi.sizeof(mixed) == 12 and ffi.alignof "Mixed" == 4 and ffi.typeof "Mixed" == ffi.typeof(mixed))
    assert(select("#", ffi.offsetof("Mixed", "z")) == 3 and ffi.sizeof("int[?]", round) == 4 * round)
    assert(ffi.sizeof(ffi.new("short[?]", round)) == 2 * round and #ffi.new "int[3]" == 3)
  end
end

do -- members by computed names
  local mixed, names = ffi.new "Mixed", { "x", "y", "z", "flag", "fixed", "absent" }
  local function set(name, value) mixed[name] = value return mixed[name] end
  local function set_x(value) return set("x", value) end
  for round = 1, ROUNDS do
    local name = names[round % (round > 250 and 6 or 3) + 1]
    local ok, value = pcall(set, name, round > 200 and round + 0.5 or round)
    local wanted = { x = round > 200 and round + 0.5 or round, y = (round + 128) % 256 - 128, z = round % 8, flag = true }
    assert(ok == (wanted[name] ~= nil) and (not ok or value == wanted[name]) and mixed.fixed == 0)
    assert(set_x(round) == round and pcall(set, "y", round > 350 and {} or 0) == (round <= 350))
  end
end

do -- bytes
  local from, to, frozen = ffi.new("uint8_t[16]"), ffi.new("uint8_t[16]"), ffi.new("const uint8_t[16]")
  local function fill(target, size, byte) ffi.fill(target, size, byte) return target[0] end
  local function copy(target, source, size) ffi.copy(target, source, size) return target[0] end
  local function text(source, size) return ffi.string(source, size) end
  for round = 1, ROUNDS do
    local size, byte = round > 200 and round % 20 - 1 or 16, round % 255 + 1
    local fits = size >= 0 and size <= 16
    from[0], to[0] = 0, 0
    assert(pcall(fill, from, size, byte + 256) == fits and pcall(copy, to, from, size) == fits)
    assert(to[0] == (fits and size > 0 and byte or 0))
    local ok, read = pcall(text, to, size)
    assert(ok == fits and (not ok or read == string.char(byte):rep(size)))
    assert(pcall(fill, round > 300 and frozen or to, 1, 1) == (round <= 300) and frozen[0] == 0)
    assert(pcall(copy, to, "abc", round > 300 and 5 or 4) == (round <= 300))
    ffi.fill(to, 16)
    ffi.copy(to, round > 350 and "" or "word")
    ffi.copy(to + 1, to, 4)
    assert(ffi.string(to) == (round > 350 and "" or "wword") and to[5] == 0)
  end
end

do -- the distance between pointers
  local ints = ffi.new "int[8]"
  local function distance(a, b) return a - b end
  for round = 1, ROUNDS do
    local odd = ffi.cast("int *", ffi.cast("char *", ints) + 4 * (round % 8) + (round > 300 and 2 or 0))
    assert(distance(odd, ints + 4) == round % 8 - 4 + (round > 300 and round % 8 < 4 and 1 or 0))
  end
end

ffi.cdef [[
  typedef struct { float x, y; } Pair;
  typedef struct { Pair from, to; short tags[2]; int id; } Segment;
  typedef struct { char c; double d; } Padded;
  typedef struct { struct { int a, b; }; int c; } Anonymous;
  typedef struct { double re, im; } Number;
]]

do -- nested structs and arrays that need not be allocated, until something needs their address
  local Pair, Segment, kept = ffi.typeof "Pair", ffi.typeof "Segment"
  ffi.metatype(Pair, { __eq = function() return false end })
  local stored = ffi.new "Segment[1]"
  for round = 1, ROUNDS do
    local s = Segment(Pair(round, 0.1), Pair(2))
    local to, tags = s.to, s.tags
    to.y, tags[1] = round > 200 and round % 3 == 0 and true or 1, 65536 + round
    assert(s.to.y == 1 and s.tags[1] == round and s.tags[0] == 0 and s.from.y == ffi.new("float", 0.1))
    if round > 300 and round % 2 == 0 then kept = to else kept = nil end
    s.to = s.from
    assert(to.x == round and (not kept or kept.x == round) and s.to == to and s.from ~= to)
    local copy = Segment(s)
    copy.id, copy.from.x = 7, -1
    assert(s.id == 0 and s.from.x == round and copy.to.x == round and copy.tags[1] == round)
    stored[0] = copy
    stored[0].to = copy.from
    assert(stored[0].id == 7 and Pair(stored[0].to).x == -1 and Segment(stored[0]).tags[1] == round)
    assert(pcall(function() return Segment().tags[round > 350 and 9 or 1] end) == (round <= 350))
    assert(Pair(round > 250 and { 3, 4 } or Pair(3, 4)).y == 4)
  end
end

do -- initializers that are not one for each scalar
  local padded = ffi.new "Padded"
  ffi.fill(padded, 16, 9)
  for round = 1, ROUNDS do
    local same, some, one = ffi.new("int[3]", round), ffi.new("int[3]", 1, round), ffi.new("int[1]", round)
    assert(same[2] == round and some[1] == round and some[2] == 0 and one[0] == round and #one == 1)
    assert(ffi.new("char[4]", round > 200 and "ab" or 98)[1] == 98 and ffi.new("Anonymous", 1, 2, round).c == round)
    assert(ffi.cast("char *", ffi.new("Padded", padded))[3] == 9 and not pcall(ffi.new, "int[1]", 1, 2))
  end
end

do -- __new and __call
  local methods = { __call = function(z, scale) return z.re * scale end }
  local Number = ffi.metatype("Number", methods)
  for round = 1, ROUNDS do
    if round == 150 then function methods.__new(self, re, ...) return ffi.new(self, re + 1, ...) end end
    local z = Number(round > 300 and tostring(round) or round, 2)
    assert(z(2) == 2 * (round < 150 and round or round + 1) and z.im == 2 and ffi.new(Number, 5).re == 5)
  end
end

do -- a pointer into a string keeps it alive, wherever the pointer is
  local strong, weak = {}, setmetatable({}, { __mode = "v" })
  for round = 1, 50 do
    strong[round] = ffi.cast("const char *", ("x"):rep(100) .. round) + 100
    weak[round] = strong[round] - 1
    collectgarbage(round % 2 == 0 and "step" or "collect")
    local _ = ("y"):rep(100) .. round
  end
  for round = 1, 50 do assert(ffi.string(strong[round]) == tostring(round) and ffi.string(weak[round]) == "x" .. round) end
  local before = collectgarbage "count"
  for _ = 1, 100 do ffi.cast("const char *", ("z"):rep(100000)) end
  collectgarbage()
  assert(collectgarbage "count" < before + 1000)
end

do -- a copy keeps the bits of a signalling NaN
  local Pair, from, to = ffi.typeof "Pair", ffi.new "Pair[1]", ffi.new "Pair[1]"
  for round = 1, ROUNDS do
    local bits = round > 300 and 0x7f800001 or round
    ffi.cast("int32_t *", from)[0] = bits
    to[0] = Pair(from[0])
    assert(ffi.cast("int32_t *", to)[0] == bits)
  end
end
