-- Games: a hundred million voxels of one byte, generated, lit and counted.
local ffi = require "ffi"
local bit = require "bit"
ffi.cdef "typedef struct { uint8_t material : 4, light : 4; } Voxel;"

local count = 100000000
local voxels = ffi.new("Voxel[?]", count)
for i = 0, count - 1 do voxels[i].material = bit.band(bit.bxor(bit.rshift(i, 5), bit.rshift(i, 11)), 7) end
for i = 0, count - 1 do
  local voxel = voxels[i]
  voxel.light = voxel.material == 0 and 15 or voxel.material
end
local lit = 0
for i = 0, count - 1 do
  if voxels[i].light > 4 then lit = lit + 1 end
end
print(lit)
