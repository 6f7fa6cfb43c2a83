-- Audio: interleaved 16-bit tracks mixed with a step of two, and clipped. Everything is global.
ffi = require "ffi"
random = require "random"
ffi.cdef "typedef struct { float gain, pan; int16_t samples[2048]; } Track;"

SAMPLES, TRACKS = 2048, 16
tracks, bus, output = ffi.new("Track[?]", TRACKS), ffi.new("float[?]", SAMPLES), ffi.new("int16_t[?]", SAMPLES)

function mix()
  for i = 0, SAMPLES - 1 do bus[i] = 0 end
  for t = 0, TRACKS - 1 do
    local track = tracks[t]
    for i = 0, SAMPLES - 1, 2 do
      bus[i] = bus[i] + track.samples[i] * track.gain * (1 - track.pan)
      bus[i + 1] = bus[i + 1] + track.samples[i + 1] * track.gain * track.pan
    end
  end
  for i = 0, SAMPLES - 1 do output[i] = math.floor(math.max(-32768, math.min(32767, bus[i]))) end
end

for t = 0, TRACKS - 1 do
  for i = 0, SAMPLES - 1 do tracks[t].samples[i] = random.int(-30000, 30000) end
end
sum = 0
for block = 1, 5000 do
  local track = tracks[block % TRACKS]
  track.gain, track.pan = random.float(0, 1), random.float(0, 1)
  mix()
  sum = sum + output[block % SAMPLES]
end
print(sum)
