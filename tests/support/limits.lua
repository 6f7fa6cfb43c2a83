-- The limits of docs/limits.md that a script can reach. `try(most)` works, and `try(past)` fails with `message`.

local ffi = require "ffi"

local limits = {}

local function limit(name, most, message, try)
  limits[#limits + 1] = { name = name, most = most, past = most + 1, message = message, try = try }
  return limits[#limits]
end

local function run(...) return assert(load(table.concat { ... }))() end
local function nothing() end

local function names(prefix, n)
  local all = {}
  for i = 1, n do all[i] = prefix .. i end
  return table.concat(all, ", ")
end

local function nesting(name, most, head, open, middle, close)
  limit(name, most, "C stack overflow", function(n) run(head, open:rep(n), middle, close:rep(n)) end)
end

nesting("blocks", 200, "", "do ", "", " end")
nesting("functions", 200, "", "local function f() ", "", " end")
nesting("parentheses", 198, "return ", "(", "1", ")")
nesting("constructors", 199, "return ", "{", "", "}")
nesting("concatenations", 198, "local a = 1 return ", "a .. ", "a", "")

limit("locals", 200, "too many local variables (limit is 200)", function(n) run("local ", names("a", n)) end)
limit("upvalues", 255, "too many upvalues (limit is 255)", function(n)
  local outer, inner = names("a", 150), names("b", n - 150)
  local user = "function() return {" .. outer .. ", " .. inner .. "} end"
  run("local ", outer, " return function() local ", inner, " return ", user, " end")
end)
limit("listed values", 255, "needs too many registers", function(n) run("return 1", (", 1"):rep(n - 1)) end)
limit("assignment targets", 200, "C stack overflow", function(n) run("local a a", (", a"):rep(n - 1), " = 1") end)
limit("temporaries", 31744 // 251, "needs too many registers", function(n)
  run("return ", ("math.max(" .. ("1, "):rep(250)):rep(n), "1", (")"):rep(n), " and 1")
end)

limit("slots", 2000000 // 110, "stack overflow", function(n)
  run("local function down(n) local ", names("a", 100), " return n > 0 and down(n - 1) end down(", n, ")")
end).past = 2000000 // 100
limit("calls through libraries", 198, "C stack overflow", function(n)
  local function down() n = n - 1 return n >= 0 and ("a"):gsub("a", down) end
  down()
end)
limit("nested coroutines", 198, "C stack overflow", function(n)
  local function down() n = n - 1 return n >= 0 and coroutine.wrap(down)() end
  down()
end)
limit("protected calls", 998, "C stack overflow", function(n)
  local function down()
    n = n - 1
    if n < 0 then return end
    local ok, problem = pcall(down)
    if not ok then error(problem, 0) end
  end
  down()
end)

local function chain(event, n, last)
  for _ = 1, n do last = setmetatable({}, { [event] = last }) end
  return last
end

limit("__index", 1999, "'__index' chain too long", function(n) assert(chain("__index", n, { x = 1 }).x == 1) end)
limit("__newindex", 1999, "'__newindex' chain too long", function(n) chain("__newindex", n, {}).x = 1 end)
limit("__call", 20000, "'__call' chain too long", function(n)
  local function last(...) return select("#", ...), (select(n, ...)), (select(-1, ...)) end
  local callable = chain("__call", n, last)
  local count, outermost, argument = callable "argument"
  assert(count == n + 1 and outermost == callable and argument == "argument")
end)

limit("table.unpack", 999999, "too many results", function(n) table.unpack({}, 1, n) end)
limit("string.byte", 999999, "string slice too long", function(n) ("a"):rep(n):byte(1, -1) end)
limit("utf8.codepoint", 1000000, "string slice too long", function(n) utf8.codepoint(("a"):rep(n), 1, -1) end)
limit("string.unpack", 1000000, "too many results", function(n) ("b"):rep(n):unpack(("a"):rep(n)) end)
limit("captures", 32, "too many captures", function(n) assert(("a"):rep(n):match(("(a)"):rep(n))) end)
limit("alternatives", 199, "pattern too complex", function(n) assert(("a"):rep(n):match(("a?"):rep(n))) end)
limit("width", 99, "invalid conversion", function(n) assert(#("%" .. n .. "d"):format(1) == n) end)
limit("precision", 99, "invalid conversion", function(n) assert(#("%." .. n .. "f"):format(1) == n + 2) end)
limit("flags", 20, "invalid format (too long)", function(n) ("%" .. ("-"):rep(n) .. "d"):format(1) end)
limit("packed integers", 16, "out of limits [1,16]", function(n) assert(#("i" .. n):pack(1) == n) end)
limit("packed size", (1 << 31) - 1, "format result too large", function(n)
  assert(("c1000c" .. n - 1000):packsize() == n)
end)
limit("string.rep", (1 << 31) - 1, "resulting string too large", function(n)
  local _, problem = pcall(string.rep, "a", n)
  assert(problem == "not enough memory", problem)
end)
limit("table.sort", (1 << 31) - 2, "array too big", function(n)
  local list = setmetatable({}, { __len = function() return n end, __index = function() error("started", 0) end })
  local _, problem = pcall(table.sort, list)
  assert(problem == "started", problem)
end)

limit("declarators", 64, "nested too deeply (limit is 64)", function(n)
  ffi.typeof("int " .. ("("):rep(n) .. "*" .. (")"):rep(n))
end)
limit("constant expressions", 64, "nested too deeply (limit is 64)", function(n)
  assert(ffi.sizeof("char[" .. ("("):rep(n) .. "3" .. (")"):rep(n) .. "]") == 3)
end)
limit("types", 99, "nested too deeply (limit is 100)", function(n)
  local ty = ffi.typeof "int"
  for _ = 1, n do ty = ffi.typeof("struct { $ inner; }", ty) end
  assert(ffi.sizeof(ty()) == 4)
end)
limit("members", 65536, "too many members (limit is 65536)", function(n)
  assert(ffi.offsetof("struct { char " .. names("m", n) .. "; }", "m" .. n) == n - 1)
end)
limit("names of members", 1 << 10, "names of members are too long (limit is 16777216 bytes)", function(n)
  ffi.cdef("struct Named { char " .. ("m"):rep(1 << 14) .. "; };")
  assert(ffi.sizeof("struct {" .. ("struct Named;"):rep(n) .. "}") == n)
end)
limit("size", 1 << 56, "too large", function(n) assert(ffi.sizeof(ffi.typeof("char[$]", n)) == n) end)
limit("alignment", 28, "is not a power of two up to 268435456", function(n)
  assert(ffi.alignof(ffi.typeof("struct { _Alignas($) char c; }", 1 << n)) == 1 << n)
end)

local function native(...) limit(...).is_native = true end

native("callbacks", 65536, "too many callbacks (limit is 65536)", function(n)
  local ty = ffi.typeof "void (*)(void)"
  for _ = 1, n do ffi.cast(ty, nothing) end
end)
native("a struct by value", 65536, "by value", function(n)
  ffi.cast(ffi.typeof("void (*)($)", ffi.typeof("struct { char c[$]; }", n)), nothing)
end)
native("arguments", 32000, "too many arguments for a C function", function(n)
  ffi.cast("void (*)(int" .. (", int"):rep(n - 1) .. ")", nothing)
end)
limits[#limits].past = 33000

return limits
