-- Games: a cellular automaton on a two-dimensional array inside a struct, counted by a small inner loop nest.
local ffi = require "ffi"
local random = require "random"
ffi.cdef "typedef struct { uint8_t wall, age; } Tile; typedef struct { int32_t width, height; Tile tiles[256][256]; } Map;"

local function neighbours(map, x, y)
  local walls = 0
  for dy = -1, 1 do
    for dx = -1, 1 do walls = walls + map.tiles[y + dy][x + dx].wall end
  end
  return walls - map.tiles[y][x].wall
end

local function step(from, to)
  for y = 1, from.height - 2 do
    for x = 1, from.width - 2 do
      local walls, old, new = neighbours(from, x, y), from.tiles[y][x], to.tiles[y][x]
      if walls == 3 or (walls == 2 and old.wall == 1) then
        new.wall, new.age = 1, math.min(old.age + 1, 200)
      else
        new.wall, new.age = 0, 0
      end
    end
  end
end

local a, b = ffi.new("Map", 256, 256), ffi.new("Map", 256, 256)
for y = 1, 254 do
  for x = 1, 254 do a.tiles[y][x].wall = random.int(0, 1) end
end
for _ = 1, 75 do
  step(a, b)
  step(b, a)
end
local sum = 0
for y = 0, 255 do
  for x = 0, 255 do sum = sum + a.tiles[y][x].age end
end
print(sum)
