-- Graphics: triangles drawn into a frame with a depth test. The frame is an upvalue.
local ffi = require "ffi"
local random = require "random"
ffi.cdef [[
typedef struct { float x, y, z; } Corner;
typedef struct { Corner a, b, c; uint32_t colour; } Triangle;
typedef struct { float depth; uint32_t colour; } Fragment;
]]
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local SIZE, COUNT = 512, 2000
local frame, triangles = ffi.new("Fragment[?]", SIZE * SIZE), ffi.new("Triangle[?]", COUNT)

local function edge(p, q, x, y) return (q.x - p.x) * (y - p.y) - (q.y - p.y) * (x - p.x) end

local function draw(t)
  local area = edge(t.a, t.b, t.c.x, t.c.y)
  if area <= 0 then return end
  local left, right = max(0, floor(min(t.a.x, t.b.x, t.c.x))), min(SIZE - 1, ceil(max(t.a.x, t.b.x, t.c.x)))
  local top, bottom = max(0, floor(min(t.a.y, t.b.y, t.c.y))), min(SIZE - 1, ceil(max(t.a.y, t.b.y, t.c.y)))
  for y = top, bottom do
    for x = left, right do
      local u, v, w = edge(t.b, t.c, x, y), edge(t.c, t.a, x, y), edge(t.a, t.b, x, y)
      if u >= 0 and v >= 0 and w >= 0 then
        local depth, fragment = (u * t.a.z + v * t.b.z + w * t.c.z) / area, frame[y * SIZE + x]
        if depth < fragment.depth then fragment.depth, fragment.colour = depth, t.colour end
      end
    end
  end
end

local sum = 0
for _ = 1, 20 do
  for i = 0, SIZE * SIZE - 1 do frame[i].depth, frame[i].colour = 1, 0 end
  for i = 0, COUNT - 1 do
    local t, x, y = triangles[i], random.float(0, SIZE), random.float(0, SIZE)
    for _, corner in ipairs { t.a, t.b, t.c } do
      corner.x, corner.y, corner.z = x + random.float(-40, 40), y + random.float(-40, 40), random.float(0, 1)
    end
    t.colour = i
    draw(t)
  end
  for i = 0, SIZE * SIZE - 1 do sum = sum + frame[i].colour end
end
print(sum)
