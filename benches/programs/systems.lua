-- Games: an entity system. Each component has its own array, and a system is a callback for the entities of a mask.
local ffi = require "ffi"
local bit = require "bit"
local random = require "random"
ffi.cdef [[
typedef struct { float x, y; } Vector;
typedef struct { int16_t points, most; uint8_t poison; } Health;
]]
local MOVES, FALLS, LIVES = 1, 2, 4

local count = 30000
local world = {
  count = count, mask = ffi.new("uint8_t[?]", count), health = ffi.new("Health[?]", count),
  position = ffi.new("Vector[?]", count), velocity = ffi.new("Vector[?]", count),
}

function world:with(components, system)
  for id = 0, self.count - 1 do
    if bit.band(self.mask[id], components) == components then system(id) end
  end
end

local function update(dt)
  local position, velocity, health = world.position, world.velocity, world.health
  world:with(MOVES + FALLS, function(id) velocity[id].y = math.max(velocity[id].y - 9.8 * dt, -50) end)
  world:with(MOVES, function(id)
    position[id].x, position[id].y = position[id].x + velocity[id].x * dt, position[id].y + velocity[id].y * dt
    if position[id].y < 0 then position[id].y, velocity[id].y = 0, -velocity[id].y end
  end)
  world:with(LIVES, function(id)
    local h = health[id]
    h.points = h.points <= 0 and h.most or math.min(h.most, h.points + 1 - h.poison)
  end)
end

for id = 0, count - 1 do
  world.mask[id], world.position[id].y, world.velocity[id].x = random.int(0, 7), random.float(0, 50), random.float(-3, 3)
  world.health[id].most, world.health[id].poison = random.int(50, 200), random.int(0, 3)
end
for _ = 1, 400 do update(1 / 60) end
local sum = 0
for id = 0, count - 1 do sum = sum + world.position[id].x + world.position[id].y + world.health[id].points end
print(string.format("%.17g", sum))
