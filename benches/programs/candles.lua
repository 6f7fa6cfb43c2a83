-- Finance: ticks folded into bars and moving averages for each symbol. No loop is independent.
local ffi = require "ffi"
local random = require "random"
ffi.cdef [[
typedef struct { uint32_t time; uint16_t symbol, size; double price; } Tick;
typedef struct { double open, high, low, close, volume; uint32_t minute; } Bar;
typedef struct { Bar bar; double fast, slow; int32_t crossings; bool rising; } Symbol;
]]

local function close_bar(symbol)
  local close = symbol.bar.close
  symbol.fast, symbol.slow = symbol.fast + (close - symbol.fast) * 0.3, symbol.slow + (close - symbol.slow) * 0.05
  local rising = symbol.fast > symbol.slow
  if rising ~= symbol.rising then symbol.rising, symbol.crossings = rising, symbol.crossings + 1 end
end

local function replay(ticks, count, symbols)
  for i = 0, count - 1 do
    local tick = ticks[i]
    local symbol, minute = symbols[tick.symbol], math.floor(tick.time / 60)
    local bar = symbol.bar
    if minute ~= bar.minute then
      close_bar(symbol)
      bar.minute, bar.open, bar.high, bar.low, bar.volume = minute, tick.price, tick.price, tick.price, 0
    end
    bar.high, bar.low = math.max(bar.high, tick.price), math.min(bar.low, tick.price)
    bar.close, bar.volume = tick.price, bar.volume + tick.size
  end
end

local count = 500000
local ticks, symbols = ffi.new("Tick[?]", count), ffi.new("Symbol[100]")
for i = 0, count - 1 do
  local tick = ticks[i]
  tick.time, tick.symbol, tick.size, tick.price = math.floor(i / 50), random.int(0, 99), random.int(1, 500), random.float(90, 110)
end
for _ = 1, 80 do replay(ticks, count, symbols) end
print(string.format("%d %.17g", symbols[3].crossings, symbols[9].slow + symbols[9].bar.high + symbols[9].bar.volume))
