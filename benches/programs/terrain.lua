-- Games: water flowing over a height map that is held in rows of plain Lua numbers.
local random = require "random"

local SIZE = 200
local function grid(make)
  local rows = {}
  for y = 1, SIZE do
    rows[y] = {}
    for x = 1, SIZE do rows[y][x] = make() end
  end
  return rows
end
local land = { height = grid(function() return random.float(0, 4) end) }
land.water, land.next = grid(function() return 1.5 end), grid(function() return 1.5 end)

function land:flow()
  local height, water, next = self.height, self.water, self.next
  for y = 2, SIZE - 1 do
    for x = 2, SIZE - 1 do
      local around = height[y][x - 1] + water[y][x - 1] + height[y][x + 1] + water[y][x + 1]
        + height[y - 1][x] + water[y - 1][x] + height[y + 1][x] + water[y + 1][x]
      local depth = water[y][x] + 0.1 * (around - 4 * (height[y][x] + water[y][x]))
      next[y][x] = depth > 0.001 and depth or 0.001
    end
  end
  self.water, self.next = next, water
end

for _ = 1, 1000 do land:flow() end
print(string.format("%.17g", land.water[100][100] + land.water[7][150]))
