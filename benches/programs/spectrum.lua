-- Audio: a windowed radix-2 FFT of complex structs, with strides that change from pass to pass.
local ffi = require "ffi"
local bit = require "bit"
local random = require "random"
ffi.cdef "typedef struct { double re, im; } Complex;"

local N = 1024
local bins, twiddles, signal = ffi.new("Complex[?]", N), ffi.new("Complex[?]", N), ffi.new("float[?]", N)
local reversed, power = ffi.new("uint16_t[?]", N), ffi.new("double[?]", N)
for i = 0, N - 1 do
  twiddles[i].re, twiddles[i].im = math.cos(2 * math.pi * i / N), -math.sin(2 * math.pi * i / N)
  reversed[i] = bit.bor(bit.rshift(reversed[bit.rshift(i, 1)], 1), bit.lshift(bit.band(i, 1), 9))
  signal[i] = random.float(-1, 1)
end

local function fft()
  for i = 0, N - 1 do
    local bin = bins[reversed[i]]
    bin.re, bin.im = signal[i] * (0.5 - 0.5 * twiddles[i].re), 0
  end
  local half, stride = 1, bit.rshift(N, 1)
  while half < N do
    for start = 0, N - 1, 2 * half do
      for k = 0, half - 1 do
        local a, b, w = bins[start + k], bins[start + k + half], twiddles[k * stride]
        local re, im = b.re * w.re - b.im * w.im, b.re * w.im + b.im * w.re
        b.re, b.im = a.re - re, a.im - im
        a.re, a.im = a.re + re, a.im + im
      end
    end
    half, stride = half * 2, bit.rshift(stride, 1)
  end
  for i = 0, N - 1 do power[i] = 0.9 * power[i] + math.sqrt(bins[i].re * bins[i].re + bins[i].im * bins[i].im) end
end

for round = 1, 8000 do
  signal[round % N] = random.float(-1, 1)
  fft()
end
print(string.format("%.9e", power[1] + power[100] + power[500]))
