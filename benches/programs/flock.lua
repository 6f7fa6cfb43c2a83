-- Games: boids as plain Lua objects, with vectors that overload operators.
local random = require "random"

local Vector = {}
Vector.__index = Vector
local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector.__sub(a, b) return vector(a.x - b.x, a.y - b.y) end
function Vector.__mul(a, k) return vector(a.x * k, a.y * k) end
function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y) end

local Boid = {}
Boid.__index = Boid

function Boid:steer(flock)
  local centre, heading, away, near = vector(0, 0), vector(0, 0), vector(0, 0), 0
  for _, other in ipairs(flock) do
    local gap = other.position - self.position
    local distance = gap:length()
    if other ~= self and distance < 40 then
      centre, heading, near = centre + gap, heading + other.velocity, near + 1
      if distance < 8 then away = away - gap end
    end
  end
  if near > 0 then self.velocity = self.velocity + (centre * 0.01 + heading * 0.1) * (1 / near) + away * 0.05 end
  self.velocity = self.velocity - self.position * 0.001
  self.velocity = self.velocity * (2 / self.velocity:length())
end

local flock = {}
for i = 1, 300 do
  local position = vector(random.float(-200, 200), random.float(-200, 200))
  flock[i] = setmetatable({ position = position, velocity = vector(random.float(-2, 2), random.float(-2, 2)) }, Boid)
end
for _ = 1, 60 do
  for _, boid in ipairs(flock) do boid:steer(flock) end
  for _, boid in ipairs(flock) do boid.position = boid.position + boid.velocity end
end
print(string.format("%.17g", flock[1].position:length() + flock[200].velocity.x))
