-- Graphics: a 3 by 3 blur of a two-dimensional array of RGB pixels.
local ffi = require "ffi"
local bit = require "bit"
local random = require "random"
ffi.cdef "typedef struct { uint8_t r, g, b; } Rgb;"

local WIDTH, HEIGHT = 640, 360
local front, back = ffi.new("Rgb[360][640]"), ffi.new("Rgb[360][640]")

local function blur(from, to)
  for y = 1, HEIGHT - 2 do
    local above, row, below = from[y - 1], from[y], from[y + 1]
    for x = 1, WIDTH - 2 do
      local out = to[y][x]
      out.r = bit.rshift(4 * row[x].r + row[x - 1].r + row[x + 1].r + above[x].r + below[x].r + 4, 3)
      out.g = bit.rshift(4 * row[x].g + row[x - 1].g + row[x + 1].g + above[x].g + below[x].g + 4, 3)
      out.b = bit.rshift(4 * row[x].b + row[x - 1].b + row[x + 1].b + above[x].b + below[x].b + 4, 3)
    end
  end
end

for y = 0, HEIGHT - 1 do
  for x = 0, WIDTH - 1 do
    local p = front[y][x]
    p.r, p.g, p.b = random.int(0, 255), x % 256, y % 256
  end
end
for _ = 1, 150 do
  blur(front, back)
  front, back = back, front
end
local sum = 0
for y = 0, HEIGHT - 1 do
  for x = 0, WIDTH - 1 do sum = sum + front[y][x].r + 2 * front[y][x].g + 3 * front[y][x].b end
end
print(sum)
