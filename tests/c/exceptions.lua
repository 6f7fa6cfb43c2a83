-- A C++ exception that leaves a C call is a Lua error. The argument is the library of exceptions.cpp.
local ffi = require "ffi"
local fails = dofile(arg[0]:match "^(.-)[^/]*$" .. "../support/fails.lua")

ffi.cdef [[
typedef struct { long values[5]; } Large;
int throw_if(bool, int);
double sum_or_throw(long, long, long, long, long, long, long, double, double, double, double, double, double, double,
                    double, double, bool);
long subtract_last(long, long, long, long, long, long, long, long);
Large throw_large(Large);
void throw_variadic(int, ...);
void call_then_throw(void (*)(void));
int get_live_count(void), get_call_count(void), get_uncaught_count(void);
]]
local library = ffi.load((...))

-- The calls are compiled before the first one throws. Each must run exactly once.
local function check_hot_calls()
  local initial_count, sum, error_count = library.get_call_count(), 0, 0
  for index = 1, 50000 do
    local is_throwing = index % 10000 == 0
    local ok, result = pcall(function() return library.throw_if(is_throwing, 2) + 1 end)
    if ok then sum = sum + result elseif result:find "C%+%+ exception$" then error_count = error_count + 1 end
    ok, result = pcall(function()
      return 0 + library.sum_or_throw(1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 1, 1, 1, 1, 1, 3, is_throwing)
    end)
    assert(ok ~= is_throwing and (result == 3214 or result:find "C%+%+ exception$"))
    assert(library.subtract_last(0, 0, 0, 0, 0, 0, index, 1) == index - 1)
  end
  assert(error_count == 5 and sum == 3 * 49995 and library.get_call_count() - initial_count == 50000)
end

check_hot_calls()
fails("C++ exception", library.throw_large, {})
fails("C++ exception", library.throw_variadic, 1, 2.5)
fails("C++ exception", coroutine.wrap(function() library.throw_if(true, 0) end))
fails("C++ exception", library.call_then_throw, function() fails("C++ exception", library.throw_if, true, 0) end)
fails("from the callback", library.call_then_throw, function() error "from the callback" end)
-- Compiled code calls C another way once a callback exists.
check_hot_calls()
assert(library.get_live_count() == 0)
print(library.get_uncaught_count())
