-- Finance: bonds with up to 30 cash flows each, discounted on a curve. They are structs in a Lua list.
local ffi = require "ffi"
local random = require "random"
ffi.cdef [[
typedef struct { double time, amount; } Payment;
typedef struct { int32_t count; double spread, price, duration; Payment payments[30]; } Bond;
typedef struct { double level, slope, decay; } Curve;
]]

local function rate(curve, time) return curve.level + curve.slope * math.exp(-time * curve.decay) end

local function value(bonds, curve)
  local total = 0
  for _, bond in ipairs(bonds) do
    local price, weighted = 0, 0
    for k = 0, bond.count - 1 do
      local payment = bond.payments[k]
      local present = payment.amount * math.exp(-(rate(curve, payment.time) + bond.spread) * payment.time)
      price, weighted = price + present, weighted + present * payment.time
    end
    bond.price, bond.duration = price, weighted / price
    total = total + price
  end
  return total
end

local bonds = {}
for i = 1, 2000 do
  local bond, coupon = ffi.new("Bond"), random.float(1, 4)
  bond.count, bond.spread = random.int(2, 30), random.float(0, 0.03)
  for k = 0, bond.count - 1 do
    bond.payments[k].time, bond.payments[k].amount = (k + 1) / 2, k == bond.count - 1 and 100 + coupon or coupon
  end
  bonds[i] = bond
end
local sum = 0
for _ = 1, 300 do sum = sum + value(bonds, ffi.new("Curve", random.float(0.02, 0.05), random.float(-0.02, 0), 0.4)) end
print(string.format("%.9e %.9e", sum, bonds[1].duration))
