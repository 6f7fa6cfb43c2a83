-- Audio: a chain of biquad filters, each a struct with methods and state. No loop is independent.
local ffi = require "ffi"
local random = require "random"
ffi.cdef [[
typedef struct { double b0, b1, b2, a1, a2, z1, z2; } Biquad;
typedef struct { float left, right; } Frame;
]]

local Biquad = ffi.metatype("Biquad", { __index = {
  tick = function(self, x)
    local y = self.b0 * x + self.z1
    self.z1 = self.b1 * x - self.a1 * y + self.z2
    self.z2 = self.b2 * x - self.a2 * y
    return y
  end,
} })

local bands = {}
for k = 1, 5 do
  local function band() return Biquad(0.9, -0.3 * k / 5, 0.2, -0.4 * k / 5, 0.15) end
  bands[k] = { left = band(), right = band() }
end

local function process(block, frames)
  for _, band in ipairs(bands) do
    for i = 0, frames - 1 do
      block[i].left = band.left:tick(block[i].left)
      block[i].right = band.right:tick(block[i].right)
    end
  end
end

local block, energy = ffi.new("Frame[256]"), 0
for _ = 1, 20000 do
  for i = 0, 255 do block[i].left, block[i].right = random.float(-1, 1), (i % 32) / 16 - 1 end
  process(block, 256)
  energy = energy + block[255].left * block[255].right
end
print(string.format("%.17g", energy))
