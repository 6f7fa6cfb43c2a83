-- Networking: per-flow counters in an open-addressed table. No loop is independent.
local ffi = require "ffi"
local bit = require "bit"
local random = require "random"
ffi.cdef [[
typedef struct { int32_t from, to; uint16_t from_port, to_port; } Key;
typedef struct { Key key; uint16_t size; } Seen;
typedef struct { Key key; uint32_t packets, last_seen; double bytes; } Flow;
]]

local Table = {}
Table.__index = Table

local function same(a, b) return a.from == b.from and a.to == b.to and a.from_port == b.from_port and a.to_port == b.to_port end

function Table:find(key)
  local hash = bit.bxor(key.from, bit.rol(key.to, 13), bit.lshift(key.from_port, 16), key.to_port)
  local at = bit.band(bit.bxor(hash, bit.rshift(hash, 15)), self.mask)
  while true do
    local flow = self.flows[at]
    if flow.packets == 0 then
      flow.key, self.used = key, self.used + 1
      return flow
    elseif same(flow.key, key) then
      return flow
    end
    at = bit.band(at + 1, self.mask)
  end
end

local count = 100000
local trace = ffi.new("Seen[?]", count)
for i = 0, count - 1 do
  local seen = trace[i]
  if i < 8000 then
    seen.key.from, seen.key.to = random.int(0, 2e9), random.int(0, 2e9)
    seen.key.from_port, seen.key.to_port = random.int(1024, 65535), 443
  else
    seen.key = trace[random.int(0, 7999)].key
  end
  seen.size = random.int(40, 1500)
end
local flows = setmetatable({ mask = 32767, used = 0, flows = ffi.new("Flow[32768]") }, Table)
for second = 1, 150 do
  for i = 0, count - 1 do
    local flow = flows:find(trace[i].key)
    flow.packets, flow.bytes, flow.last_seen = flow.packets + 1, flow.bytes + trace[i].size, second
  end
end
print(string.format("%d %.17g", flows.used, flows:find(trace[5].key).bytes))
