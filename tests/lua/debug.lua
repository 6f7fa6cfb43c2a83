-- The debug library, also through functions hot enough to be compiled. Runs unchanged in lua5.4.
local function inspect(level)
  local info, locals = debug.getinfo(level + 1, "nSlt"), {}
  for n = 1, math.huge do
    local name, value = debug.getlocal(level + 1, n)
    if not name then break end
    if not name:find("^%(") then locals[#locals + 1] = name .. "=" .. tostring(value) end
  end
  return ("%s %s +%d %s"):format(info.namewhat, info.name, info.currentline - info.linedefined, table.concat(locals, ","))
end

local function inner(n)
  local half = n / 2
  if n == 20000 then return inspect(1) .. "; " .. inspect(2) end
  return half
end
local object = {}
function object.outer(n)
  local captured = n + 1
  local function unused() return captured end
  unused = nil
  return (inner(n))
end
local report
for n = 1, 20000 do report = object.outer(n) end
assert(report == "upvalue inner +2 n=20000,half=10000.0; field outer +4 n=20000,captured=20001,unused=nil", report)

-- Changes from outside reach running code.
local function poke(n) if n == 15000 then assert(debug.setlocal(2, 1, 1000) == "step") end end
local function accumulate(step)
  local total = 0
  for n = 1, 20000 do
    total = total + step
    poke(n)
  end
  return total
end
assert(accumulate(1) == 15000 + 5000 * 1000)

local function counter(value) return function() return value end, function(new) value = new end end
local function constant(value) return function() return value end end
local function add_up(get)
  local total = 0
  for _ = 1, 20000 do total = total + get() end
  return total
end
local fixed, get, set = constant(1), counter(5)
assert(add_up(fixed) == 20000 and debug.setupvalue(fixed, 1, 2) == "value" and add_up(fixed) == 40000)
assert(debug.upvalueid(get, 1) == debug.upvalueid(set, 1) and debug.upvalueid(get, 1) ~= debug.upvalueid(fixed, 1))
debug.upvaluejoin(fixed, 1, get, 1)
assert(add_up(fixed) == 100000)
set(7)
assert(add_up(fixed) == 140000)

local function extra(...) return (select(2, debug.getlocal(1, -2))) end
assert(extra("a", "b") == "b")
assert(debug.getlocal(inner, 1) == "n" and not debug.getlocal(inner, 2) and debug.getinfo(extra, "u").isvararg)
assert(debug.getinfo(print).what == "C" and debug.getinfo(1, "S").what == "main" and not debug.getinfo(100))

-- Hooks
local function trace(source, mask)
  local events, chunk = {}, assert(load(source, "=traced"))
  local thread = coroutine.create(chunk)
  debug.sethook(thread, function(event, line) events[#events + 1] = line or event end, mask)
  assert(coroutine.resume(thread))
  return table.concat(events, " ")
end
for source, lines in pairs {
  ["local n = 0\nwhile n < 2 do\nn = n + 1\nend\nreturn n"] = "1 2 3 2 3 2 5",
  ["for i = 1, 2 do\nlocal f = function() return i end\nend"] = "1 2 1 2 1 3",
  ["for _ in pairs { 1, 2 } do\nlocal x\nend\nlocal y"] = "1 2 1 2 1 3 4",
  ["for _ in ipairs { 1, 2 } do local x end"] = "1 1 1",
  ["local function f()\nreturn 1\nend\nif f() == 2 then\nf()\nelse\nf()\nend"] = "3 4 2 7 2 8",
  ["local n = 0\n::again::\nn = n + 1\nif n < 2 then goto again end"] = "1 3 4 3 4",
} do
  assert(trace(source, "l") == lines, trace(source, "l"))
end
assert(trace("local function f() end; local function g() return f() end; g()", "cr") == "call call tail call return return")
assert(trace("pcall(function() type(1) end)", "cr") == "call call call call return return return return")
assert(trace("for _ in next, { 1 } do end", "c") == "call call call")

-- A hook set in the middle of a hot loop fires at once, and a count hook can end an endless one.
local lines = 0
for n = 1, 20000 do
  if n == 19999 then debug.sethook(function() lines = lines + 1 end, "l") end
end
debug.sethook()
assert(lines == 4, lines)
local function spin(limit) for _ = 1, limit do end end
spin(100000)
local ok, problem = pcall(function()
  debug.sethook(function() debug.sethook() error("enough", 0) end, "", 1000)
  spin(math.maxinteger)
end)
assert(not ok and problem == "enough" and debug.gethook() == nil)

-- Tracebacks
local thread = coroutine.create(assert(load("local function f() error('x') end\nlocal function g() return f() end\ng()", "=t")))
coroutine.resume(thread)
assert(debug.traceback(thread, "why") == [[
why
stack traceback:
	[C]: in function 'error'
	t:1: in function <t:1>
	(...tail calls...)
	t:3: in main chunk]])
assert(debug.traceback(object) == object)

do -- upvalues that are changed from outside again and again, under code that is compiled
  local function make(value) return function() return value end end
  local known, other = make(0), make(0)
  for round = 1, 120 do
    if round % 30 == 0 then
      debug.setupvalue(known, 1, round)
      debug.upvaluejoin(other, 1, make(round), 1)
    elseif round % 30 == 15 then
      debug.upvaluejoin(known, 1, make(round), 1)
      debug.setupvalue(other, 1, round)
    end
    assert(known() == round - round % 15 and other() == known())
  end
end
