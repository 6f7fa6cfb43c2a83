-- Times many kinds of input at one size and at ten times that, and prints the ratio, which should be near ten.
--
--   trufa benches/scaling.lua [PATTERN]
--
-- A case makes an input of size `n` and returns the work to time. The time is the process's CPU time, so it includes
-- the compiler's thread. The best of a few runs counts. The larger input often misses a cache that the smaller fits.

local ffi = require "ffi"

--- Linear work stays under this ratio, and quadratic work comes near 100.
local SUSPECT = 30

local cases = {}

local function case(name, n, make)
  cases[#cases + 1] = { name = name, n = n, make = make }
end

local serial = 0

--- `n` copies of `piece`, with the copy's number for each `@`, and a number that is new to this call for each `$`.
local function numbered(piece, n, separator)
  serial = serial + 1
  local parts = {}
  piece = piece:gsub("%$", serial)
  for i = 1, n do parts[i] = piece:gsub("@", i) end
  return table.concat(parts, separator or " ")
end

local function list(n, make)
  local made = {}
  for i = 1, n do made[i] = make(i) end
  return made
end

local function scattered(i) return i * 7919 % 1000003 end
local function new_table() return {} end
local function nothing() end

--- Loads and runs `n` pieces of source between `head` and `tail`, with globals of their own.
local function chunk(name, n, head, piece, tail)
  case(name, n, function(size)
    local source = head .. " " .. numbered(piece, size) .. " " .. (tail or "")
    return function() assert(load(source, "=chunk", "t", setmetatable({}, { __index = _G })))() end
  end)
end

chunk("source: statements", 10000, "local a = 0", "a = a + @")
chunk("source: locals", 10000, "", "do local a@, b = @, {} end")
chunk("source: globals", 10000, "", "g@ = @")
chunk("source: labels", 10000, "", "::l@:: x = 1")
chunk("source: gotos, each to its label", 10000, "", "goto l@ ::l@:: x = 1")
chunk("source: gotos to one label", 10000, "local x", "if x then goto done end", "::done::")
chunk("source: breaks", 10000, "local x repeat", "if x then break end", "until true")
chunk("source: loops", 5000, "local a = 0", "for i = 1, 2 do a = a + i end")
chunk("source: functions", 5000, "local t = {}", "function t.f@() return @ end t.f@()")
chunk("source: upvalues", 5000, "local t = {}", "do local a, b = @, 2 t[@] = function() return a, b, t end end")
chunk("source: elseif", 10000, "local x = 0 if x < 0 then", "elseif x == @ then x = 1", "end")
chunk("source: sum", 20000, "local a = 1 a = a", "+ a")
chunk("source: or", 20000, "local a a = a", "or a")
chunk("source: and, or", 10000, "local a a = a", "or a and a")
chunk("source: concatenations", 2000, "local a, s = 'x'", "s = a" .. (" .. a"):rep(20))
chunk("source: member chain", 20000, "local a = {} a.a = a a = a", ".a")
chunk("source: call chain", 20000, "local function f() return f end f", "()")
chunk("source: constant list", 20000, "return {", "@,", "}")
chunk("source: computed list", 20000, "local a = 1 return {", "a,", "}")
chunk("source: constant record", 10000, "return {", "k$_@ = @,", "}")
chunk("source: computed record", 10000, "local a = 1 return {", "k$_@ = a,", "}")
chunk("source: list of records", 5000, "return {", "{ id = @, name = 'n@' },", "}")
chunk("source: long strings", 5000, "local s", "s = '" .. ("x"):rep(50) .. "@'")
chunk("source: escapes", 100000, "return '", "\\65", "'")
chunk("source: comments", 50000, "", "--[[ @ ]]")
chunk("source: caught errors", 2000, "local function f() return nil + 1 end", "pcall(f)")
chunk("source: errors in one function", 1000, "local function f(k) local t", "if k == @ then return t.x@ end",
  "end for k = 1, 50 do pcall(f, k * 20) end")

case("source: labels after their gotos", 10000, function(n)
  local source = "local x " .. numbered("if x then goto l@ end", n) .. " " .. numbered("::l@:: x = nil", n)
  return function() assert(load(source))() end
end)
case("source: chunks", 2000, function(n)
  return function() return list(n, function(i) return load("return " .. i)() end) end
end)
case("source: a reader", 20000, function(n)
  return function() load(function() n = n - 1 return n > 0 and "x = 1 " or nil end) end
end)
case("source: dump", 2000, function(n)
  local made = load("local t = {} " .. numbered("t[@] = function() return @ end", n) .. " return t")
  return function() for _, f in ipairs(load(string.dump(made))()) do f() end end
end)

--- Declares `n` pieces of C between `head` and `tail`.
local function declarations(name, n, head, piece, tail)
  case(name, n, function(size)
    local source = head .. " " .. numbered(piece, size) .. " " .. (tail or "")
    return function() ffi.cdef(source) end
  end)
end

declarations("C: structs", 2000, "", "struct s$_@ { int a; double b; };")
declarations("C: typedefs", 5000, "", "typedef int t$_@[@];")
declarations("C: functions", 5000, "", "int f$_@(int, char (*)[@]);")
declarations("C: members", 5000, "struct {", "int m@;", "};")
declarations("C: bit-fields", 5000, "struct {", "int m@ : 3;", "};")
declarations("C: anonymous members", 2000, "struct {", "union { int m@; };", "};")
declarations("C: static members", 5000, "struct {", "static const int c@ = @;", "};")
declarations("C: enumerators", 5000, "enum {", "e$_@,", "};")
declarations("C: parameters", 5000, "int many(", "int p@,", "int);")
declarations("C: terms", 20000, "typedef int sum[0", "+ 1", "];")

local function wide_struct(n) return ffi.typeof("struct {" .. numbered("int m@;", n) .. "}") end

case("ffi: each member by name", 5000, function(n)
  local data, names = wide_struct(n)(), list(n, function(i) return "m" .. i end)
  return function() for _ = 1, 5 do for i = 1, n do data[names[i]] = i end end end
end)
case("ffi: initializing by name", 5000, function(n)
  local ty, values = wide_struct(n), {}
  for i = 1, n do values["m" .. i] = i end
  return function() ty(values) end
end)
case("ffi: layout", 5000, function(n)
  local ty = wide_struct(n)
  return function() ffi.layout(ty) end
end)
case("ffi: each enumerator by name", 2000, function(n)
  local data, prefix = ffi.new("struct { enum {" .. numbered("e$_@,", n) .. "} e; }"), "e" .. serial .. "_"
  return function() for i = 1, n do data.e = prefix .. i end end
end)
case("ffi: each constant of a struct", 2000, function(n)
  local ty = ffi.typeof("struct {" .. numbered("static const int c@ = @;", n) .. "}")
  return function() for i = 1, n do assert(ty["c" .. i] == i) end end
end)
case("ffi: metatypes", 1000, function(n)
  return function() for i = 1, n do ffi.metatype(ffi.typeof "struct { int a; }", { __index = { i = i } })() end end
end)
case("ffi: live objects", 50000, function(n)
  local ty = ffi.typeof "struct { double x, y; }"
  return function() return list(n, function() return ty() end) end
end)
case("ffi: finalizers", 10000, function(n)
  return function()
    list(n, function() return ffi.gc(ffi.gc(ffi.new "int[1]", nothing), nothing) end)
    collectgarbage()
  end
end)
case("ffi: pointers to members", 10000, function(n)
  local data = ffi.new("struct { int a[2]; bool b; void *p; }[?]", n)
  return function() return list(n, function(i) return data[i - 1].a + 1 end) end
end)
case("ffi: callbacks", 2000, function(n)
  local ty = ffi.typeof "void (*)(void)"
  return function() for _, made in ipairs(list(n, function() return ffi.cast(ty, nothing) end)) do made:free() end end
end)

--- Gives `work` a text of `n` pieces.
local function text(name, n, piece, work)
  case(name, n, function(size)
    local made = piece:rep(size)
    return function() return work(made, size) end
  end)
end

text("string: find", 500000, "ab", function(s) return s:find("abc", 1, true), s:find("%d") end)
text("string: find a long text", 200000, "a", function(s, n) return s:find(("a"):rep(n // 2) .. "b", 1, true) end)
text("string: a long pattern", 20000, "a1", function(s, n) return assert(s:match(("%a%d+"):rep(n))) end)
text("string: a long set", 100000, "a-z", function(s) return ("A"):find("[" .. s .. "]") end)
text("string: balanced", 200000, "(a)", function(s) return ("(" .. s .. ")"):match("%b()") end)
text("string: gmatch", 20000, "word ", function(s) for _ in s:gmatch("%a+") do end end)
text("string: gsub", 20000, "key = value ", function(s) return s:gsub("(%w+) = (%w+)", "%2 = %1") end)
text("string: gsub with a function", 20000, "word ", function(s) return s:gsub("%a+", string.upper) end)
text("string: format", 10000, "%5d", function(s, n) return s:format(table.unpack(list(n, scattered))) end)
text("string: quoting", 100000, "a\n", function(s) return ("%q"):format(s) end)
text("string: pack", 10000, "i4", function(s, n) return s:unpack(s:pack(table.unpack(list(n, scattered)))) end)
text("string: each byte", 100000, "a", function(s, n) for i = 1, n do s:sub(i, i):byte() end end)
text("string: utf8", 50000, "añ€", function(s) for _ in utf8.codes(s) do end return utf8.offset(s, utf8.len(s)) end)
text("string: tonumber", 100000, "1", function(s) return tonumber(s), tonumber("0." .. s), tonumber("0x." .. s) end)
text("string: date", 5000, "%Y", function(s) return os.date(s) end)

--- Times `work` on its own, or on what `prepare` makes.
local function work(name, n, run, prepare)
  case(name, n, function(size)
    local input = prepare and prepare(size)
    return function() return run(size, input) end
  end)
end

local function numbers(n) return list(n, scattered) end

work("string: distinct", 30000, function(n) return list(n, tostring) end)
work("table: append", 100000, function(n) local t = {} for i = 1, n do table.insert(t, i) end end)
work("table: fill backward", 30000, function(n) local t = {} for i = n, 1, -1 do t[i] = i end end)
work("table: sparse keys", 30000, function(n) local t = {} for i = 1, n do t[i << 20] = i end end)
work("table: float keys", 30000, function(n) local t = {} for i = 1, n do t[i + 0.5] = i end end)
work("table: string keys", 20000, function(n) local t = {} for i = 1, n do t["k" .. i] = i end end)
work("table: a queue", 20000, function(n, t) for i = 1, 3 * n do t[i], t[n + i] = nil, i end end, numbers)
work("table: keys that come and go", 20000, function(n, t) for i = 1, n do t[-i] = 1 t[-i] = nil end end, numbers)
work("table: large keys that come and go", 20000, function(n, t)
  for i = 4 * n, 5 * n do t[i] = 1 t[i] = nil end
end, numbers)
work("table: remove the last", 100000, function(n, t) for _ = 1, n do table.remove(t) end end, numbers)
work("table: next", 50000, function(_, t) local k = next(t) while k do k = next(t, k) end end, numbers)
work("table: concat", 50000, function(_, t) return table.concat(t, ",") end, numbers)
work("table: move", 50000, function(n, t) for i = 1, n do table.move(t, i, i, n + i) end end, numbers)
work("table: sort", 20000, function(_, t) table.sort(t) end, numbers)
work("table: sort with a function", 5000, function(_, t) table.sort(t, function(a, b) return a > b end) end, numbers)
work("table: sort an organ pipe", 5000, function(_, t) table.sort(t, function(a, b) return a < b end) end, function(n)
  return list(n, function(i) return math.min(i, n - i) end)
end)
work("calls: arguments", 50000, function(_, t) return (function(...) return { ... } end)(table.unpack(t)) end, numbers)
work("calls: recursion", 15000, function(n)
  local function down(k) return k > 0 and { down(k - 1), {}, {}, {} } end
  return down(n)
end)
work("calls: __call chain", 1900, function(_, callable) for _ = 1, 5 do callable() end end, function(n)
  local callable = nothing
  for _ = 1, n do callable = setmetatable({}, { __call = callable }) end
  return callable
end)
work("calls: variables to close", 10000, function(n)
  local closable = setmetatable({}, { __close = nothing })
  local function down(k) local _ <close> = closable return k > 0 and down(k - 1) or error "bottom" end
  xpcall(down, debug.traceback, n)
end)
work("coroutines: suspended", 2000, function(n)
  return list(n, function() local resume = coroutine.wrap(coroutine.yield) resume() return resume end)
end)
work("coroutines: yields", 50000, function(n)
  for _ in coroutine.wrap(function() for i = 1, n do coroutine.yield(i) end end) do end
end)
work("collector: a list of tables", 50000, function(n) return list(n, new_table) end)
work("collector: a linked list", 50000, function(n) local head for _ = 1, n do head = { head } end end)
work("collector: weak values", 30000, function(n)
  local weak = setmetatable({}, { __mode = "v" })
  return list(n, function(i) local made = {} weak[i] = made return made end)
end)
work("collector: weak keys", 20000, function(n)
  local weak = setmetatable({}, { __mode = "k" })
  return list(n, function() local made = {} weak[made] = {} return made end)
end)
work("collector: weak tables", 10000, function(n)
  local mode = { __mode = "k" }
  return list(n, function() return setmetatable({ [{}] = {} }, mode) end), collectgarbage()
end)
work("collector: finalizers", 20000, function(n)
  local class = { __gc = nothing }
  list(n, function() return setmetatable({}, class) end)
  collectgarbage()
end)

for kind, make in pairs { tables = new_table, ["native data"] = function() return ffi.new "int[1]" end } do
  work("collector: an ephemeron chain of " .. kind, 1000, function(n)
    local weak, first = setmetatable({}, { __mode = "k" }), make()
    local key = first
    for _ = 1, n do weak[key] = make() key = weak[key] end
    collectgarbage()
    return weak[first]
  end)
end

--- Functions that are compiled while they assume that `env.helper` stays as it is.
local function hot_functions(n)
  local env = { helper = function(i) return i + 1 end, other = nothing }
  env.all = list(n, function(i)
    local made = load("local s = " .. i .. " for i = 1, 3000 do s = s + helper(i) end return s", "=hot", "t", env)
    for _ = 1, 3 do made() end
    return made
  end)
  return env
end

work("compiler: hot functions", 30, hot_functions)
work("compiler: stores to a table that they read", 30, function(n, env)
  local key = "other"
  for _ = 1, 2000 * n do rawset(env, key, new_table) rawset(env, key, nothing) end
end, hot_functions)
chunk("compiler: hot loops in one function", 10, "local s = 0", "for i = 1, 30000 do s = s + i % @ end")
chunk("compiler: a long hot body", 50, "local s, t = 0, { 1 } for i = 1, 20000 do", "s = s + t[1] * @", "end")
chunk("compiler: a chain of virtual objects", 100, "local p for i = 1, 20000 do p = nil",
  "p = { x = i + @, next = p }", "end")
chunk("compiler: branches in a hot body", 30, "local s = 0 for i = 1, 20000 do", "if i % @ == 0 then s = s + 1 end",
  "end")

local function seconds(it, n, runs)
  local best = math.huge
  for _ = 1, runs do
    local run = it.make(n)
    collectgarbage()
    local start = os.clock()
    run()
    best = math.min(best, os.clock() - start)
  end
  return best
end

local ratios = {}
print(("%-50s %8s %9s %9s %6s"):format("", "n", "ms at n", "at 10n", "ratio"))
for _, it in ipairs(cases) do
  if it.name:find(arg[1] or "") then
    local small, large = seconds(it, it.n, 3), seconds(it, 10 * it.n, 1)
    if large > SUSPECT * small then large = math.min(large, seconds(it, 10 * it.n, 1)) end
    local ratio = large / small
    ratios[#ratios + 1] = ratio
    local mark = ratio > SUSPECT and " !" or ""
    print(("%-50s %8d %9.2f %9.2f %6.1f%s"):format(it.name, it.n, 1e3 * small, 1e3 * large, ratio, mark))
  end
end
table.sort(ratios)
local median = ratios[#ratios // 2 + 1]
print(("%d cases; the median ratio is %.1f and the highest %.1f"):format(#ratios, median, ratios[#ratios]))
