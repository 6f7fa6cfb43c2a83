-- Members and elements: conversions, views, bit-fields, bounds and errors.
local ffi = require "ffi"
local fails = dofile(arg[0]:match "^(.-)[^/]*$" .. "../support/fails.lua")

ffi.cdef [[
  typedef struct { double x, y; } Point;
  typedef enum { RED, GREEN = 5, BLUE } Colour;
  typedef struct Shape {
    Point corner[2];
    union { uint32_t rgba; struct { uint8_t r, g, b, a; }; };
    Colour colour;
    bool filled;
    const int id;
    static const int SIDES = 4;
  } Shape;
]]

-- Each loop runs often enough for its sites to be cached, so the quick and the complete paths must agree.
for _, case in ipairs {
  { "uint8_t", 300, 44 }, { "int8_t", 200, -56 }, { "uint16_t", -1, 65535 }, { "int16_t", -2.9, -2 },
  { "int32_t", 1 << 31, -(1 << 31) }, { "uint32_t", -1, 0xffffffff }, { "uint32_t", 4e9, 4000000000 },
  { "int64_t", math.mininteger, math.mininteger }, { "uint64_t", -1, -1 }, { "uint64_t", 2.0 ^ 63, math.mininteger },
  { "int", 0 / 0, 0 }, { "int", true, 1 }, { "float", 0.1, 0.10000000149011612 }, { "double", 3, 3.0 },
  { "bool", 2, true }, { "bool", 0.0, false }, { "bool", true, true },
} do
  local kind, stored, expected = table.unpack(case)
  local record, array = ffi.new("struct { char before; " .. kind .. " v; }"), ffi.new(kind .. "[2]")
  local round_trip = load "local r, a, v = ...; r.v, a[1] = v, v; return r.v, a[1]"
  for _ = 1, 300 do
    local member, element = round_trip(record, array, stored)
    assert(member == expected and element == expected and math.type(member) == math.type(expected), kind)
  end
  assert(ffi.new(kind, stored) == expected and ffi.cast(kind, stored) == expected and record.before == 0)
end

local shape = ffi.new("Shape", { id = 7 })
local corner = shape.corner[1]
corner.y = 2.5
shape.rgba = 0x04030201
assert(shape.corner[1].y == 2.5 and shape.g == 2 and shape.a == 4 and shape.id == 7 and type(corner) == "cdata")
shape.colour = "BLUE"
assert(shape.colour == 6 and ffi.C.GREEN == 5 and shape.SIDES == 4 and ffi.typeof("Shape").SIDES == 4)
shape.corner[0] = shape.corner[1]
shape.corner[1] = { y = 9 }
assert(shape.corner[0].y == 2.5 and shape.corner[1].y == 9)
shape.corner = { shape.corner[1], shape.corner[0] }
assert(shape.corner[0].y == 9 and shape.corner[1].y == 2.5)
fails("cannot convert 'string' to 'double'", function() shape.corner[0] = { 1, "two" } end)
assert(shape.corner[0].x == 0)
for step = 1, 300 do
  local box = ffi.new("struct { Point from, to; }", { { step } })
  box.to, shape.corner[0] = box.from, box.from
  box.from.x = 0
  assert(box.to.x == step and shape.corner[0].x == step)
end
local points = ffi.new "struct { Point p; }[2]"
for step = 1, 300 do points[0] = points[1]; points[1].p = ffi.new("Point", step) end
assert(points[1].p.x == 300 and points[0].p.x == 299)
fails("cannot convert 'struct Shape' to 'struct Point'", function() points[0].p = shape end)

fails("struct Shape has no member 'color' (nearest: 'colour')", function() return shape.color end)
fails("struct Point has no member 'z'", function() corner.z = 1 end)
fails("read-only member 'id' of struct Shape", function() shape.id = 1 end)
fails("cannot be assigned whole", function() ffi.new("Shape[1]")[0] = shape end)
fails("attempt to write to a constant", function() shape.SIDES = 3 end)
fails("has no constant 'PINK'", function() shape.colour = "PINK" end)
fails("cannot convert 'nil' to 'double'", function() corner.x = nil end)
fails("'struct Point' cannot be indexed with 0", function() return corner[0] end)
fails("'int [2]' has no members", function() return ffi.new("int[2]").x end)
fails("read-only", function() ffi.cast("const Shape *", shape).corner[0].x = 1 end)

local cells = ffi.new("int[?]", 3)
fails("index 3 is out of bounds for 'int [?]' (length 3, indices 0 to 2)", function() return cells[3] end)
fails("index -2 is out of bounds for 'int *' (indices -1 to 1)", function() (cells + 1)[-2] = 0 end)
fails("out of bounds", function() return (cells + 0)[1 << 62] end)
fails("no elements", function() return ffi.new("int[?]", 0)[0] end)
fails("cannot be indexed", function() return cells[0 / 0] end)
cells[4 / 2] = 8
assert(cells[2] == 8 and #cells == 3 and #shape.corner == 2)

local seen = {}
for index, value in ipairs(cells) do seen[#seen + 1] = index .. "=" .. value end
for index, value in pairs(cells) do seen[#seen + 1] = index .. "=" .. value end
assert(table.concat(seen, " ") == "0=0 1=0 2=8 0=0 1=0 2=8")

-- In plain data the allocation is the bound, so a trailing array reaches the end of its buffer.
local message = ffi.cast("struct { int length; char text[2]; } *", ffi.new("char[12]"))
message.text[7] = 1
fails("index 8 is out of bounds", function() message.text[8] = 1 end)
local variable = ffi.new("struct { int length; short items[?]; }", 5)
assert(#variable.items == 5 and ffi.sizeof(variable) == 14)
fails("index 5 is out of bounds", function() return variable.items[5] end)

-- Bit-fields of every width and position, including those that span nine bytes or have no container in the record.
for _, target in ipairs { ffi, ffi.target "ppc" } do
  local fill = load "local s, v = ...; s.lo, s.hi, s.v = -1, -1, v; return s.v, s.lo, s.hi"
  for before = 1, 8 do
    for width = 1, 64 do
      local text = "struct __attribute__((packed)) { int lo : %d; %s v : %d; int hi : 1; }"
      local signed, unsigned = target.new(text:format(before, "int64_t", width)), target.new(text:format(before, "uint64_t", width))
      for _, pattern in ipairs { 0, -1, 0x5a5a5a5a5a5a5a5a } do
        local low = pattern << (64 - width) >> (64 - width)
        local sign = 1 << (width - 1)
        local value, lo, hi = fill(unsigned, pattern)
        assert(value == low and lo == -1 and hi == -1 and fill(signed, pattern) == (low ~ sign) - sign)
      end
    end
  end
end
local flags = ffi.new("struct { bool on : 1; Colour colour : 3; }", true, "GREEN")
assert(flags.on == true and flags.colour == 5 and select("#", ffi.offsetof(flags, "colour")) == 3)
