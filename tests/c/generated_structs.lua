-- Passes each record of generate_structs.lua by value, to C and to a callback. The arguments are the library, its
-- preprocessed source and the number of records.
local ffi = require "ffi"

local library_path, source_path, record_count = ...
local file <close> = assert(io.open(source_path))
local source = file:read "a"
ffi.cdef(source)
local library = ffi.load(library_path)

local function check_record(n)
  local name, check = "T" .. n, library["check" .. n]
  assert(ffi.sizeof(name) == library["get_size" .. n](), "wrong size")
  assert(ffi.alignof(name) == library["get_alignment" .. n](), "wrong alignment")
  local value = ffi.new(name)
  library["fill" .. n](value)
  assert(check(library["create" .. n](7)), "wrong result")
  assert(library["take" .. n](value, 7, 0.5), "wrong first argument")
  assert(library["take_late" .. n](0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, value, value, 7, 0.5), "wrong late argument")
  assert(library["relay" .. n](function(...)
    local first, second, a, b = select(13, ...)
    assert(check(first) and check(second) and a == 7 and b == 0.5, "wrong callback argument")
    return second
  end), "wrong callback result")
end

local failures = {}
for n = 1, tonumber(record_count) do
  local ok, message = pcall(check_record, n)
  if not ok then failures[#failures + 1] = message .. ": " .. source:match("typedef [^\n]* T" .. n .. ";") end
end
assert(#failures == 0, table.concat(failures, "\n"))
