local N, STEPS = 20000, 500

local bodies = {}
for i = 1, N do
  bodies[i] = { x = i % 100 + 1.0, y = i // 100 + 1.0, vx = 0.0, vy = 0.5 }
end

local function pull(x, y)
  return -100 / (x * x + y * y) ^ 1.5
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
  near = 0
  for i = 1, N do
    local b = bodies[i]
    if b.x * b.x + b.y * b.y < 2500 then near = near + 1 end
  end
end

for _ = 1, STEPS do
  move(0.001)
  count_near()
end
print(near)
