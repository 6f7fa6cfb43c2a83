-- Structs by value, to C and to callbacks. The arguments are passing.c's library and its preprocessed text.
local ffi = require "ffi"
local fails = dofile(arg[0]:match "^(.-)[^/]*$" .. "../support/fails.lua")

local path, header = ...
local file <close> = assert(io.open(header))
ffi.cdef(file:read "a")
local library = ffi.load(path)

local samples = {
  Floats = { 1.5, -2 }, Mixed = { 0.25, -3 }, Tiny = { { 1, 2, 3 } }, Split = { { 1, 2, 3 }, 4 }, Longs = { -1, 1 << 40 },
  Large = { { 1, 2, 3, 4, 5 } }, Packed = { 1, -2 }, Aligned = { 1, 2, 3 }, Bits = { 1.5, 17 }, Either = { 2.5 },
  Complex = { 1, -1 }, Triple = { 1, { 2, 3 } }, Quad = { { 1, 2, 3, 4 } }, Five = { { 1, 2, 3, 4, 5 } }, Unlike = { 1, 2 },
  Overlaid = { two = { 1, 2 } }, AlignedMember = { 1, 2 }, AlignedWhole = { 1, 2 }, AlignedFloats = { 1, 2 },
  Odd = { "sixteen letters." },
}
-- Padding may differ, so only this many bytes are compared.
local significant = { Mixed = 12, Aligned = 24, Bits = 4 }

for name, sample in pairs(samples) do
  local value, size = ffi.new(name, sample), significant[name] or ffi.sizeof(name)
  local function same(other)
    if name == "Unlike" then return other.f == 1 and other.d == 2 end
    return ffi.string(other, size) == ffi.string(value, size) and (name ~= "Bits" or other.bits == 17)
  end
  assert(same(library["echo_" .. name](-1, value, 0.5)) and same(library["echo_" .. name](-1, sample, 0.5)), name)
  assert(same(library["crowded_" .. name](1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, value, 13, 14, {}, 15)), name)
  assert(same(library["crowded_" .. name](0, 3, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, {}, 13, 14, value, 15)), name)
  local spilled, quad, triple = library["spilled_" .. name], { { 0, 0, 0, 8 } }, { 0, { 0, 9 } }
  assert(same(spilled(1, 2, 3, 4, 5, 6, 7, quad, triple, {}, 10, value, 11)), name)
  assert(same(spilled(0, 3, 3, 4, 5, 6, 7, quad, triple, value, 10, {}, 11)), name)
  assert(same(library["relay_far_" .. name](function(_, _, _, _, _, _, g, h, i, first, j, second, k)
    assert(g == 7 and h.v[3] == 8 and i.rest.y == 9 and j == 10 and k == 11 and same(first), name)
    return second
  end, value)), name)
  assert(same(library["relay_" .. name](function(a, _, _, _, e, first, half, second, last)
    assert(a == 1 and e == 5 and half == 0.5 and last == -7 and same(first), name)
    return second
  end, value)), name)
end

ffi.cdef "long double wide(long double) asm(\"echo_Mixed\");"
fails("'long double' cannot be passed by value", library.wide, 1)
