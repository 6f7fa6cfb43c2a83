-- Games: shortest paths over a grid, with a binary heap of structs. No loop is independent.
local ffi = require "ffi"
local bit = require "bit"
local random = require "random"
ffi.cdef [[
typedef struct { int32_t distance, from; uint16_t search; uint8_t cost; } Cell;
typedef struct { int32_t distance, cell; } Entry;
typedef struct { int32_t size; Entry entries[70000]; } Heap;
]]
local SIDE = 200
local grid, heap, steps = ffi.new("Cell[?]", SIDE * SIDE), ffi.new("Heap"), { 1, -1, SIDE, -SIDE }

local function push(distance, cell)
  heap.size = heap.size + 1
  local at, entries = heap.size, heap.entries
  while at > 1 and entries[bit.rshift(at, 1)].distance > distance do
    entries[at], at = entries[bit.rshift(at, 1)], bit.rshift(at, 1)
  end
  entries[at].distance, entries[at].cell = distance, cell
end

local function pop()
  local entries, size = heap.entries, heap.size - 1
  local distance, cell, last, at = entries[1].distance, entries[1].cell, entries[size + 1], 1
  while 2 * at <= size do
    local child = 2 * at
    if child < size and entries[child + 1].distance < entries[child].distance then child = child + 1 end
    if entries[child].distance >= last.distance then break end
    entries[at] = entries[child]
    at = child
  end
  entries[at], heap.size = last, size
  return distance, cell
end

local function flood(start, search)
  grid[start].distance, grid[start].search = 0, search
  push(0, start)
  while heap.size > 0 do
    local distance, at = pop()
    if distance == grid[at].distance then
      for _, step in ipairs(steps) do
        local cell = grid[at + step]
        if cell.cost > 0 and (cell.search ~= search or distance + cell.cost < cell.distance) then
          cell.distance, cell.from, cell.search = distance + cell.cost, at, search
          push(cell.distance, at + step)
        end
      end
    end
  end
end

for y = 1, SIDE - 2 do
  for x = 1, SIDE - 2 do grid[y * SIDE + x].cost = random.int(1, 9) end
end
local sum = 0
for search = 1, 40 do
  flood(random.int(1, SIDE - 2) * SIDE + random.int(1, SIDE - 2), search)
  sum = sum + grid[SIDE + 1].distance
end
print(sum)
