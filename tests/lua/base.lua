-- The global functions, loading, and the wording of errors. Runs unchanged in lua5.4.
local function fails(message, f, ...)
  local ok, problem = pcall(f, ...)
  assert(not ok and problem:find(message, 1, true), problem)
end

assert(select("#") == 0 and select(-1, "a", "b") == "b" and select(2, "a", "b", "c") == "b")
fails("index out of range", select, -2, "a")
assert(select("#", assert(1, nil, nil)) == 3 and select(2, pcall(assert, false, 42)) == 42)
assert(rawlen(setmetatable({ 1 }, { __len = error })) == 1 and rawequal(1, 1.0) and rawget({ 5 }, 1.0) == 5)
fails("invalid key to 'next'", next, {}, "absent")

local guarded = setmetatable({}, { __metatable = "mine", __name = "Thing" })
assert(getmetatable(guarded) == "mine" and tostring(guarded):find("^Thing: 0x"))
fails("cannot change a protected metatable", setmetatable, guarded, nil)
fails("'__tostring' must return a string", tostring, setmetatable({}, { __tostring = function() return {} end }))

local sum = 0
for _, n in ipairs(setmetatable({}, { __index = function(_, i) return i <= 3 and i or nil end })) do sum = sum + n end
for _, n in pairs(setmetatable({}, { __pairs = function() return next, { 10, 20 } end })) do sum = sum + n end
for n = "1", "3" do sum = sum + n end
assert(sum == 42)

-- `<=` falls back on `__lt`, as lua5.4 is built.
local ordered = { __lt = function(a, b) return a[1] < b[1] end }
assert(setmetatable({ 1 }, ordered) <= setmetatable({ 1 }, ordered))

-- Errors say where, and name the culprit.
for source, message in pairs {
  ["local t = {}\nreturn t.a.b"] = "t:2: attempt to index a nil value (field 'a')",
  ["undefined()"] = "t:1: attempt to call a nil value (global 'undefined')",
  ["local s = 'x'\ns:nothing()"] = "t:2: attempt to call a nil value (method 'nothing')",
  ["local up; (function() return up + 1 end)()"] = "t:1: attempt to perform arithmetic on a nil value (upvalue 'up')",
  ["local t = {}; return 'a' .. t"] = "t:1: attempt to concatenate a table value (local 't')",
  ["return 1 < 'a'"] = "t:1: attempt to compare number with string",
  ["local z = 0; return 1 // z"] = "t:1: attempt to divide by zero",
  ["for i = 1, {} do end"] = "t:1: bad 'for' limit (number expected, got table)",
  ["('x'):rep({})"] = "t:1: bad argument #1 to 'rep' (number expected, got table)",
  ["local function f() error('up', 2) end\n\nf()"] = "t:3: up",
  ["local x <close> = 1"] = "t:1: variable 'x' got a non-closable value",
} do
  local _, problem = pcall(assert(load(source, "=t")))
  assert(problem == message, problem)
end
assert(select(2, xpcall(error, function(e) return e.code end, { code = 7 })) == 7)

-- Runaway recursion is an error wherever it happens.
local function deeper() return 1 + deeper() end
local function through_pcall() assert(pcall(through_pcall)) end
local function through_gsub() ("x"):gsub(".", through_gsub) end
local function through_coroutines() coroutine.wrap(through_coroutines)() end
for _, runaway in ipairs { deeper, through_pcall, through_gsub, through_coroutines } do
  fails("stack overflow", runaway)
end
assert(not load("return " .. ("("):rep(1000) .. "1" .. (")"):rep(1000)))
assert(load("local a = 1; return a" .. (" + a"):rep(20000))() == 20001)

-- load
local pieces = { "return ", 4, "2 + x" }
assert(load(function() return table.remove(pieces, 1) end, "=pieces", "t", { x = 1 })() == 43)
assert(select(2, load("x = = 1")) == [[[string "x = = 1"]:1: unexpected symbol near '=']])
assert(select(2, load("return 1", "n", "b")) == "attempt to load a text chunk (mode is 'b')")
assert(select(2, load(function() error("no more", 0) end)):find("^no more"))

-- A dump keeps its lines and the constants around it, and gets fresh upvalues.
local SCALE <const>, offset = 1, 5
local UNIT <const> = "cm"
local object = {}
function object:measure(length) return (length * SCALE + offset) .. UNIT .. self end
local dump = string.dump(object.measure)
local copy = assert(load(dump, "copy", "b"))
assert(debug.setupvalue(copy, 1, 2) == "SCALE" and debug.setupvalue(copy, 2, 1) == "offset")
assert(copy("!", 3) == "7cm!")
assert(debug.getinfo(copy).linedefined == debug.getinfo(object.measure).linedefined)
fails("?:-1: attempt to index", load(string.dump(function(t) return t.x end, true)))
fails("unable to dump given function", string.dump, print)
for length = 1, #dump - 1 do assert(select(2, load(dump:sub(1, length))):find("truncated")) end

do -- a 'for' with a NaN, and which of two faults it reports
  local function trips(first, limit, step)
    local count = 0
    for _ = first, limit, step do
      count = count + 1
      if count == 3 then break end
    end
    return count
  end
  local nan = 0 / 0
  assert(trips(1.0, nan, 1) == 1 and trips(nan, 10, 1) == 1 and trips(10, 1, nan) == 1 and trips(1, 10, nan) == 0)
  assert(trips(1, nan, 1) == 0 and trips(1, nan, -1) == 3)
  fails("'for' step is zero", trips, 1, {}, 0)
  fails("'for' limit", trips, 1.0, {}, 0)
end
