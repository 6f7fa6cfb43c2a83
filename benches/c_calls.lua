-- Nanoseconds for a call of C from a hot loop, best of five. It runs in LuaJIT too.
local ffi = require "ffi"
ffi.cdef "int abs(int); double fmax(double, double); size_t strlen(const char *);"
local C, CALLS, text = ffi.C, 20000000, ffi.new("char[4]", "abc")

for _, case in ipairs {
  { "abs", function() local sum = 0 for i = 1, CALLS do sum = sum + C.abs(i) end return sum end },
  { "fmax", function() local sum = 0 for i = 1, CALLS do sum = sum + C.fmax(i, 5) end return sum end },
  { "strlen", function() local sum = 0 for _ = 1, CALLS do sum = sum + tonumber(C.strlen(text)) end return sum end },
} do
  local best = math.huge
  for _ = 1, 5 do
    local start = os.clock()
    case[2]()
    best = math.min(best, os.clock() - start)
  end
  print(("%s %.1f"):format(case[1], best / CALLS * 1e9))
end
