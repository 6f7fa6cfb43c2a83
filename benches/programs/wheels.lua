-- Games: a lorry's eight wheels, updated millions of times.
local ffi = require "ffi"
ffi.cdef [[
typedef struct { double offset, travel, force, spin; bool grounded; } Wheel;
typedef struct { double distance, height, rise, pitch, speed; Wheel wheels[8]; } Lorry;
]]

local function ground(x) return math.abs(x % 8 - 4) * 0.02 end

local function suspend(lorry, dt)
  for i = 0, 7 do
    local wheel = lorry.wheels[i]
    local travel = ground(lorry.distance + wheel.offset) + 1 - (lorry.height + lorry.pitch * wheel.offset)
    wheel.grounded = travel > 0
    wheel.force = wheel.grounded and math.max(0, travel * 40 + (travel - wheel.travel) / dt * 2) or 0
    wheel.travel, wheel.spin = travel, wheel.spin + (wheel.grounded and lorry.speed * dt or 0)
  end
end

local function drive(lorry, dt)
  suspend(lorry, dt)
  local lift, torque = 0, 0
  for i = 0, 7 do lift, torque = lift + lorry.wheels[i].force, torque + lorry.wheels[i].force * lorry.wheels[i].offset end
  lorry.rise = lorry.rise + (lift - 9.8) * dt
  lorry.height, lorry.pitch = lorry.height + lorry.rise * dt, lorry.pitch + torque * dt * 0.001
  lorry.distance = lorry.distance + lorry.speed * dt
end

local lorry = ffi.new("Lorry")
lorry.height, lorry.speed = 1, 12
for i = 0, 7 do lorry.wheels[i].offset = i - 3.5 end
for _ = 1, 3000000 do drive(lorry, 0.004) end
print(string.format("%.17g %.17g", lorry.height, lorry.wheels[2].spin))
