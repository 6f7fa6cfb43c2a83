-- Graphics: each vertex blends two bone matrices, chosen by index. The mesh is reached through `self`.
local ffi = require "ffi"
local random = require "random"
ffi.cdef [[
typedef struct { float x, y, z; } Point;
typedef struct { Point rest; uint8_t bone[2]; float weight; } Vertex;
typedef struct { float m[12]; } Bone;
]]

local Mesh = {}
Mesh.__index = Mesh

local function transform(bone, p)
  local m = bone.m
  return m[0] * p.x + m[1] * p.y + m[2] * p.z + m[3],
         m[4] * p.x + m[5] * p.y + m[6] * p.z + m[7],
         m[8] * p.x + m[9] * p.y + m[10] * p.z + m[11]
end

function Mesh:pose(bones)
  for i = 0, self.count - 1 do
    local v, out = self.vertices[i], self.posed[i]
    local ax, ay, az = transform(bones[v.bone[0]], v.rest)
    local bx, by, bz = transform(bones[v.bone[1]], v.rest)
    local w = v.weight
    out.x, out.y, out.z = ax * w + bx * (1 - w), ay * w + by * (1 - w), az * w + bz * (1 - w)
  end
end

local count, bones = 20000, ffi.new("Bone[32]")
local mesh = setmetatable({ count = count, vertices = ffi.new("Vertex[?]", count), posed = ffi.new("Point[?]", count) }, Mesh)
for i = 0, count - 1 do
  local v = mesh.vertices[i]
  v.rest.x, v.rest.y, v.rest.z = random.float(-1, 1), random.float(0, 2), random.float(-1, 1)
  v.bone[0], v.bone[1], v.weight = random.int(0, 31), random.int(0, 31), random.float(0, 1)
end
local sum = 0
for frame = 1, 1000 do
  for b = 0, 31 do
    for k = 0, 11 do bones[b].m[k] = random.float(-1, 1) end
  end
  mesh:pose(bones)
  sum = sum + mesh.posed[frame].y
end
print(string.format("%.17g", sum))
