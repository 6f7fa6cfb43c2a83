-- Each loop spins until another thread changes memory, so it ends only if its volatile accesses stay in the loop. The
-- argument is the library of threads.c.
local ffi = require "ffi"

ffi.cdef [[
int start_responder(volatile void *flag);
typedef struct { int value; } Plain;
typedef volatile int Flag;
]]
local library = ffi.load((...))

for _, case in ipairs {
  { "volatile int[1]", "data[0]" },
  { "Flag[1][1]", "data[0][0]" },
  { "struct { volatile int value; }", "data.value" },
  { "struct { _Atomic int value; }", "data.value" },
  { "struct { volatile int value : 32; }", "data.value" },
  { "struct { volatile struct { int value; }; }", "data.value" },
  { "volatile Plain", "data.value" },
  { "volatile struct { int values[2]; }", "data.values[0]" },
  { "int[1]", "ffi.cast('volatile int *', data)[0]" },
  { "Plain", "ffi.cast('volatile Plain *', data).value" },
  { "volatile Plain[1]", "data[0].value", "Plain(data[0]).value" },
} do
  local type_name, target, source = case[1], case[2], case[3] or case[2]
  local data = ffi.new(type_name)
  local chunk = ("local ffi, data, Plain = ...; %s = 1; while %s ~= 2 do end"):format(target, source)
  local spin = assert(load(chunk, type_name))
  assert(library.start_responder(data) == 0)
  spin(ffi, data, ffi.typeof "Plain")
end
