-- Audio: FM voices, each rendered through a callback for every sample.
local ffi = require "ffi"
local random = require "random"
ffi.cdef "typedef struct { double pitch, ratio, depth, decay, start; } Voice; typedef struct { double time, value; } Sample;"
local sin, exp = math.sin, math.exp

local function each(samples, count, visit)
  for i = 0, count - 1 do visit(samples[i]) end
end

local BLOCK = 512
local voices, samples = ffi.new("Voice[8]"), ffi.new("Sample[?]", BLOCK)
local function render(first)
  for i = 0, BLOCK - 1 do samples[i].time, samples[i].value = (first + i) / 48000, 0 end
  for v = 0, 7 do
    local voice = voices[v]
    each(samples, BLOCK, function(sample)
      local t = sample.time - voice.start
      local phase = 2 * math.pi * voice.pitch * t
      sample.value = sample.value + exp(-voice.decay * t) * sin(phase + voice.depth * sin(phase * voice.ratio))
    end)
  end
end

local energy = 0
for block = 0, 1199 do
  local voice = voices[block % 8]
  voice.pitch, voice.ratio, voice.depth = random.float(100, 900), random.int(1, 4), random.float(0, 3)
  voice.decay, voice.start = random.float(1, 9), block * BLOCK / 48000
  render(block * BLOCK)
  each(samples, BLOCK, function(sample) energy = energy + sample.value * sample.value end)
end
print(string.format("%.8e", energy))
