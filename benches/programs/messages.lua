-- Networking: messages of several lengths, decoded in place by casting a byte pointer. No loop is independent.
local ffi = require "ffi"
local random = require "random"
ffi.cdef [[
typedef struct __attribute__((packed)) { uint8_t kind, length; } Head;
typedef struct __attribute__((packed)) { Head head; uint16_t player; float x, y; } Move;
typedef struct __attribute__((packed)) { Head head; uint16_t player, target; uint8_t damage; } Hit;
typedef struct __attribute__((packed)) { Head head; uint16_t player; uint8_t text[24]; } Chat;
typedef struct { float x, y; int32_t health, said; } Player;
]]
local HeadPointer, MovePointer = ffi.typeof "Head *", ffi.typeof "Move *"
local players = ffi.new("Player[256]")

local handlers = {
  function(at)
    local move = ffi.cast(MovePointer, at)
    local player = players[move.player]
    player.x, player.y = player.x + move.x, player.y + move.y
  end,
  function(at)
    local hit = ffi.cast("Hit *", at)
    players[hit.target].health = players[hit.target].health - hit.damage
  end,
  function(at)
    local chat = ffi.cast("Chat *", at)
    players[chat.player].said = players[chat.player].said + chat.head.length - 4
  end,
}

local function decode(bytes, size)
  local offset = 0
  while offset < size do
    local head = ffi.cast(HeadPointer, bytes + offset)
    handlers[head.kind](head)
    offset = offset + head.length
  end
end

local bytes, size = ffi.new("uint8_t[70000]"), 0
while size < 65536 do
  local roll, move = random.int(1, 10), ffi.cast(MovePointer, bytes + size)
  move.player = random.int(0, 255)
  if roll <= 7 then
    move.head.kind, move.head.length, move.x, move.y = 1, 12, random.float(-1, 1), random.float(-1, 1)
  elseif roll <= 9 then
    local hit = ffi.cast("Hit *", move)
    hit.head.kind, hit.head.length, hit.target, hit.damage = 2, 7, random.int(0, 255), random.int(1, 9)
  else
    move.head.kind, move.head.length = 3, random.int(5, 28)
  end
  size = size + move.head.length
end
for _ = 1, 1500 do decode(bytes, size) end
local sum = 0
for i = 0, 255 do sum = sum + players[i].x + players[i].health + players[i].said end
print(string.format("%.17g", sum))
