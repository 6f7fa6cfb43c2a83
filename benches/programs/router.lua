-- Networking: age each IPv4 header, rewrite an address, and sum it again through a union.
local ffi = require "ffi"
local bit = require "bit"
local random = require "random"
ffi.cdef [[
typedef union {
  struct { uint8_t version, service; uint16_t length, id, fragment; uint8_t ttl, protocol; uint16_t sum; uint32_t from, to; } ip;
  uint16_t words[10];
} Header;
typedef struct { Header header; uint8_t port, dropped; uint8_t payload[42]; } Packet;
]]

local function checksum(header)
  local sum = 0
  for k = 0, 9 do sum = sum + header.words[k] end
  sum = bit.band(sum, 0xffff) + bit.rshift(sum, 16)
  return bit.band(bit.bnot(sum + bit.rshift(sum, 16)), 0xffff)
end

local function forward(packets, count, outside)
  local dropped = 0
  for i = 0, count - 1 do
    local packet = packets[i]
    local ip = packet.header.ip
    if ip.ttl <= 1 then
      ip.ttl, packet.dropped, dropped = 64, 1, dropped + 1
    else
      ip.ttl, packet.dropped = ip.ttl - 1, 0
      if packet.port == 0 then ip.from = outside end
      ip.sum = 0
      ip.sum = checksum(packet.header)
    end
  end
  return dropped
end

local count = 4096
local packets = ffi.new("Packet[?]", count)
for i = 0, count - 1 do
  local ip = packets[i].header.ip
  ip.version, ip.length, ip.id, ip.ttl = 0x45, random.int(40, 1500), i, random.int(1, 64)
  ip.from, ip.to, packets[i].port = random.int(0, 2e9), random.int(0, 2e9), random.int(0, 3)
end
local dropped, sum = 0, 0
for round = 1, 4000 do
  dropped = dropped + forward(packets, count, 0x0a000000 + round)
  sum = sum + packets[round].header.ip.sum
end
print(string.format("%d %d", dropped, sum))
