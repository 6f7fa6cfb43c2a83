-- Graphics: spheres tested against six planes, and the survivors packed into a list. No loop is independent.
local ffi = require "ffi"
local random = require "random"
ffi.cdef [[
typedef struct { float x, y, z, radius; int32_t mesh; } Sphere;
typedef struct { struct { float x, y, z, d; } planes[6]; } Frustum;
]]

local function is_visible(frustum, s)
  for k = 0, 5 do
    local p = frustum.planes[k]
    if p.x * s.x + p.y * s.y + p.z * s.z + p.d < -s.radius then return false end
  end
  return true
end

local function cull(frustum, spheres, count, visible)
  local i, kept = 0, 0
  while i < count do
    if is_visible(frustum, spheres[i]) then
      visible[kept] = spheres[i].mesh
      kept = kept + 1
    end
    i = i + 1
  end
  return kept
end

local count = 50000
local spheres, visible, frustum = ffi.new("Sphere[?]", count), ffi.new("int32_t[?]", count), ffi.new("Frustum")
for i = 0, count - 1 do
  local s = spheres[i]
  s.x, s.y, s.z, s.radius, s.mesh = random.float(-99, 99), random.float(-99, 99), random.float(-99, 99), random.float(1, 5), i
end
local total = 0
for _ = 1, 250 do
  for k = 0, 5 do
    local p = frustum.planes[k]
    p.x, p.y, p.z, p.d = random.float(-1, 1), random.float(-1, 1), random.float(-1, 1), 60
  end
  local kept = cull(frustum, spheres, count, visible)
  total = total + kept + visible[kept - 1]
end
print(total)
