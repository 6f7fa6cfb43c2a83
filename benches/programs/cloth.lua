-- Games: Verlet cloth. The links name their knots by index, and are relaxed in order.
local ffi = require "ffi"
ffi.cdef [[
typedef struct { double x, y, z; } Place;
typedef struct { Place now, before; double give; } Knot;
typedef struct { uint16_t a, b; float length; } Link;
]]

local SIDE = 64
local cloth = { knots = ffi.new("Knot[?]", SIDE * SIDE), links = ffi.new("Link[?]", 2 * SIDE * SIDE), link_count = 0 }

function cloth:link(a, b)
  local link = self.links[self.link_count]
  link.a, link.b, link.length, self.link_count = a, b, 1, self.link_count + 1
end

function cloth:step(wind)
  for i = SIDE * SIDE - 1, 0, -1 do
    local knot = self.knots[i]
    local x, y, z = knot.now.x, knot.now.y, knot.now.z
    knot.now.x = x + (x - knot.before.x) * 0.99 * knot.give
    knot.now.y = y + ((y - knot.before.y) * 0.99 - 0.002) * knot.give
    knot.now.z = z + ((z - knot.before.z) * 0.99 + wind) * knot.give
    knot.before.x, knot.before.y, knot.before.z = x, y, z
  end
  for _ = 1, 3 do
    for i = 0, self.link_count - 1 do
      local link = self.links[i]
      local a, b = self.knots[link.a], self.knots[link.b]
      local dx, dy, dz = b.now.x - a.now.x, b.now.y - a.now.y, b.now.z - a.now.z
      local pull = 0.5 - 0.5 * link.length / math.sqrt(dx * dx + dy * dy + dz * dz)
      local on_a, on_b = pull * a.give, pull * b.give
      a.now.x, a.now.y, a.now.z = a.now.x + dx * on_a, a.now.y + dy * on_a, a.now.z + dz * on_a
      b.now.x, b.now.y, b.now.z = b.now.x - dx * on_b, b.now.y - dy * on_b, b.now.z - dz * on_b
    end
  end
end

for i = 0, SIDE * SIDE - 1 do
  local knot, column = cloth.knots[i], i % SIDE
  knot.now.x, knot.now.y, knot.give = column, -(i - column) / SIDE, i < SIDE and 0 or 1
  knot.before = knot.now
  if column > 0 then cloth:link(i - 1, i) end
  if i >= SIDE then cloth:link(i - SIDE, i) end
end
for frame = 1, 700 do cloth:step(frame % 100 * 1e-5) end
print(string.format("%.17g", cloth.knots[SIDE * SIDE - 1].now.z))
