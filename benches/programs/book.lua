-- Finance: a limit order book whose price levels are linked queues. No loop is independent.
local ffi = require "ffi"
local random = require "random"
ffi.cdef [[
typedef struct Order { struct Order *next; int32_t quantity, owner; } Order;
typedef struct { Order *first, *last; int32_t resting; } Level;
typedef struct { Level levels[1024]; int32_t best, direction; } Side;
]]

local POOL = 400000
local pool, free = ffi.new("Order[?]", POOL), nil
for i = 0, POOL - 1 do pool[i].next, free = free, pool + i end
local bids, asks, positions = ffi.new("Side"), ffi.new("Side"), ffi.new("double[64]")
bids.best, bids.direction, asks.best, asks.direction = 0, -1, 1023, 1

local function rest(side, price, quantity, owner)
  local order, level = free, side.levels[price]
  free = order.next
  order.next, order.quantity, order.owner = nil, quantity, owner
  if level.first == nil then level.first = order else level.last.next = order end
  level.last, level.resting = order, level.resting + quantity
  if (price - side.best) * side.direction < 0 then side.best = price end
end

local function submit(own, other, price, quantity, owner)
  while quantity > 0 and (price - other.best) * other.direction >= 0 do
    local level = other.levels[other.best]
    local order = level.first
    if order == nil then
      other.best = other.best + other.direction
    else
      local traded = math.min(quantity, order.quantity)
      quantity, order.quantity, level.resting = quantity - traded, order.quantity - traded, level.resting - traded
      positions[owner] = positions[owner] + traded * other.direction
      positions[order.owner] = positions[order.owner] - traded * other.direction
      if order.quantity == 0 then level.first, order.next, free = order.next, free, order end
    end
  end
  if quantity > 0 then rest(own, price, quantity, owner) end
end

for i = 1, 1500000 do
  local price, quantity = 500 + i % 40 + random.int(-6, 6), random.int(1, 100)
  if random.int(0, 1) == 0 then submit(bids, asks, price, quantity, i % 64) else submit(asks, bids, price, quantity, i % 64) end
end
print(string.format("%d %d %.17g", bids.best, asks.best, positions[7]))
