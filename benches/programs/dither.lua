-- Graphics: error diffusion, where each pixel depends on those before it. No loop is independent.
local ffi = require "ffi"
local bit = require "bit"
ffi.cdef "typedef struct { int16_t level; uint8_t ink; } Dot;"

local function dither(image)
  local dots, width, inked = image.dots, image.width, 0
  for y = 0, image.height - 2 do
    for x = 1, width - 2 do
      local at = y * width + x
      local dot = dots[at]
      local level = dot.level + (x * 3 + y * 5 + image.frame) % 256
      local wanted = level >= 128 and 255 or 0
      local error = level - wanted
      dot.level, dot.ink = 0, wanted
      dots[at + 1].level = dots[at + 1].level + bit.arshift(error * 7, 4)
      dots[at + width - 1].level = dots[at + width - 1].level + bit.arshift(error * 3, 4)
      dots[at + width].level = dots[at + width].level + bit.arshift(error * 5, 4)
      dots[at + width + 1].level = dots[at + width + 1].level + bit.arshift(error, 4)
      if wanted > 0 then inked = inked + 1 end
    end
  end
  return inked
end

local image, inked = { width = 800, height = 600, dots = ffi.new("Dot[?]", 800 * 600) }, 0
for frame = 1, 50 do
  image.frame = frame
  inked = inked + dither(image)
end
print(inked)
