-- Which value a finalizer belongs to, and how soon it runs.
local ffi = require "ffi"
ffi.cdef "void *malloc(size_t); void free(void *); int posix_memalign(void **, size_t, size_t);"

-- Runs `attach` with a function that makes named finalizers, and returns the names of those that then run.
local function collect_events(attach)
  local events = {}
  attach(function(name) return function() events[#events + 1] = name end end)
  collectgarbage()
  collectgarbage()
  return table.concat(events, ",")
end

assert(collect_events(function(create_finalizer)
  local block = ffi.gc(ffi.new "int[4]", create_finalizer "block")
  ffi.gc(ffi.cast("char *", block), create_finalizer "cast")
end) == "cast,block")

assert(collect_events(function(create_finalizer)
  local array = ffi.gc(ffi.new "struct { int x; }[2]", create_finalizer "array")
  ffi.gc(array[0], create_finalizer "first")
  ffi.gc(array[1], create_finalizer "replaced")
  ffi.gc(array[1], create_finalizer "second")
end) == "second,first,array")

assert(collect_events(function(create_finalizer)
  local block = ffi.gc(ffi.new "int[4]", create_finalizer "block")
  local cast = ffi.gc(ffi.cast("char *", block), create_finalizer "cast")
  ffi.gc(cast, nil)
  ffi.gc(cast, nil)
end) == "block")

assert(collect_events(function(create_finalizer)
  ffi.gc(ffi.cast("char *", ffi.gc(ffi.new "int[4]", create_finalizer "block")), nil)
end) == "")

-- A young finalizer that replaces that of an old allocation survives young collections.
assert(collect_events(function(create_finalizer)
  local block = ffi.gc(ffi.new "int[4]", create_finalizer "old")
  collectgarbage()
  ffi.gc(block, create_finalizer "young")
  for _ = 1, 3 do collectgarbage "step" end
end) == "young")

local function measure_peak_count(allocate)
  local live_count, peak_count = 0, 0
  local function free_block(block) live_count = live_count - 1 ffi.C.free(block) end
  for _ = 1, 20000 do
    ffi.gc(allocate(), free_block)
    live_count = live_count + 1
    peak_count = math.max(peak_count, live_count)
  end
  return peak_count
end

assert(measure_peak_count(function() return ffi.C.malloc(64) end) < 2500)
-- Only a full cycle finalizes an address that was read from memory.
local output = ffi.new "void *[1]"
assert(measure_peak_count(function() ffi.C.posix_memalign(output, 16, 64) return output[0] end) < 7000)
