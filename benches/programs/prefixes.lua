-- Networking: longest-prefix match in a trie whose nodes name each other by index.
local ffi = require "ffi"
local bit = require "bit"
local random = require "random"
ffi.cdef "typedef struct { int32_t child[2]; int16_t hop; } Node; typedef struct { int32_t address; int16_t hop; } Query;"

local nodes, used = ffi.new("Node[200000]"), 1

local function insert(prefix, length, hop)
  local node = nodes[0]
  for shift = 31, 32 - length, -1 do
    local side = bit.band(bit.rshift(prefix, shift), 1)
    if node.child[side] == 0 then node.child[side], used = used, used + 1 end
    node = nodes[node.child[side]]
  end
  node.hop = hop
end

local function lookup(address)
  local at, hop = 0, 0
  repeat
    local node = nodes[at]
    if node.hop ~= 0 then hop = node.hop end
    at, address = node.child[bit.rshift(address, 31)], bit.lshift(address, 1)
  until at == 0
  return hop
end

for _ = 1, 8000 do insert(random.int(0, 2e9), random.int(8, 24), random.int(1, 255)) end
local queries, sum = ffi.new("Query[10000]"), 0
for _ = 1, 250 do
  for i = 0, 9999 do queries[i].address = random.int(0, 2e9) end
  for i = 0, 9999 do queries[i].hop = lookup(queries[i].address) end
  for i = 0, 9999 do sum = sum + queries[i].hop end
end
print(sum)
