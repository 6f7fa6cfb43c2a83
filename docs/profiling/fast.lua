local N, STEPS = 20000, 500

local bodies = require("ffi").new("struct { double x, y, vx, vy; }[?]", N + 1)
for i = 1, N do
  bodies[i].x, bodies[i].y, bodies[i].vy = i % 100 + 1.0, i // 100 + 1.0, 0.5
end

local function pull(x, y)
  local square = x * x + y * y
  return -100 / (square * math.sqrt(square))
end

local function move(dt)
  for i = 1, N do
    local b = bodies[i]
    local f = pull(b.x, b.y) * dt
    b.vx, b.vy = b.vx + f * b.x, b.vy + f * b.y
    b.x, b.y = b.x + b.vx * dt, b.y + b.vy * dt
  end
end

local function count_near()
  local count = 0
  for i = 1, N do
    local b = bodies[i]
    if b.x * b.x + b.y * b.y < 2500 then count = count + 1 end
  end
  near = count
end

for _ = 1, STEPS do
  move(0.001)
  count_near()
end
print(near)
