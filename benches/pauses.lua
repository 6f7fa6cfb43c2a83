-- The longest pause of the collector, with about 100 MB alive and a script that keeps replacing parts of it.
-- A step makes 100 small tables, which alone takes some microseconds.
local ffi = require "ffi"
local random = math.random

-- This thread's processor time, since `os.clock` counts the compiler's too.
ffi.cdef "int clock_gettime(int, long *);"
local THIS_THREAD, time = 3, ffi.new "long[2]"
local function clock()
  ffi.C.clock_gettime(THIS_THREAD, time)
  return time[0] + time[1] * 1e-9
end

local function tree(depth) return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) } end

-- Each builds a heap, and returns a function that puts a new object somewhere in it.
local heaps = {
  { "a tree", function()
    local root = { tree(19), tree(17) }
    return function(object)
      local node = root[1]
      for _ = 1, 18 do node = node[random(2)] end
      node[1] = object
    end
  end },
  { "one array", function()
    local all = {}
    for i = 1, 1000000 do all[i] = { x = i, y = i } end
    return function(object) all[random(#all)] = object end
  end },
  { "one dictionary", function()
    local all, count = {}, 700000
    for i = 1, count do all["key" .. i] = { i } end
    return function(object) all["key" .. random(count)] = object end
  end },
  { "an array with a weak cache of it", function()
    local all, cache = {}, setmetatable({}, { __mode = "v" })
    for i = 1, 700000 do
      all[i] = { x = i, y = i }
      cache[i + 0.5] = all[i]
    end
    return function(object)
      local index = random(#all)
      all[index], cache[index + 0.5] = object, object
    end
  end },
  { "a tree and a weak cache whose values die", function()
    local root, cache = tree(19), setmetatable({}, { __mode = "v" })
    for i = 1, 500000 do cache[i] = root end
    return function(object) cache[random(500000)] = root and object end
  end },
  { "objects with ephemerons", function()
    local all, private = {}, setmetatable({}, { __mode = "k" })
    for i = 1, 450000 do
      all[i] = { i }
      private[all[i]] = { owner = all[i] }
    end
    return function(object) private[all[random(#all)]] = object end
  end },
  { "a chain of ephemerons", function()
    local first, chain = {}, setmetatable({}, { __mode = "k" })
    local key, keys = first, setmetatable({}, { __mode = "v" })
    for i = 1, 600000 do
      chain[key], keys[i] = { false }, key
      key = chain[key]
    end
    return function(object) chain[keys[random(600000)] or first][1] = object end
  end },
}

for _, heap in ipairs(heaps) do
  local replace, longest = heap[2](), 0
  collectgarbage()
  local alive, last = collectgarbage "count" / 1024, clock()
  for step = 1, 100000 do
    for i = 1, 100 do
      Newest = { x = i, y = step }
      if i % 4 == 0 then replace(Newest) end
    end
    local now = clock()
    longest, last = math.max(longest, now - last), now
  end
  print(("%s of %.0f MB: %.1f ms"):format(heap[1], alive, longest * 1000))
end
