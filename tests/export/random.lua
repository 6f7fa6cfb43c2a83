-- Random Lua loops, written out for this machine and called through their headers, against the loops themselves.
--
--   trufa --emit asm --target HOST --out DIR random.lua DIR SEEDS     prints how many ran at least one iteration in C
local ffi = require "ffi"
package.path = arg[0]:match "^(.-)[^/]*$" .. "../differential/?.lua"
local new_dice, body, records = require "dice", require "body", require "records"
local folder, seeds = ...
local N, LENGTH = 70, 100

local function shell(command)
  local pipe <close> = assert(io.popen(("cd %q && %s"):format(folder, command)))
  return pipe:read "a"
end

local function definite(value) return value ~= value and 0.25 or value end

-- The forms of loop, each with its first and last index and its step.
local FORMS = {
  { "for i = 0, n - 1", "", 0, N - 1, 1 },
  { "for i = n - 1, 0, -1", "", N - 1, 0, -1 },
  { "for i = 1, n, 3", "", 1, N - (N - 1) % 3, 3 },
  { "local i = 0 while i < n", "i = i + 1", 0, N - 1, 1 },
}
local LOOP = [[
local definite = ...
return function(a, b, n, k, x)
  local sum, best, at, least, seen = 0, x, -1, k, false
  %s do do
%s
  end ::continue:: %s end
  return sum, definite(best), at, least, seen
end]]

-- Calls the entry point. Returns how many iterations it did, and the variables that the loop returns.
local function call(entry, header, values)
  local arguments, cells = {}, {}
  local results = { sum = 0, best = values.x, at = -1, least = values.k, seen = false }
  for ty, stars, name in header:gmatch "\n    ([%w_]+) (%*?)([%w_]+)[,)]" do
    if stars == "*" and ty ~= "void" then
      local variable = results[name:gsub("_type$", "")]
      local first = name:find "_type$" and ({ integer = 3, float = 4 })[math.type(variable) or ""] or name:find "_type$" and 1
      cells[name] = ffi.new(ty .. "[1]", first or variable or 0)
      if ty == "int64_t" and math.type(first or variable) == "float" then ffi.cast("double *", cells[name])[0] = variable end
    end
    local argument = cells[name] or values[name] or results[name]
    assert(argument ~= nil, header)
    arguments[#arguments + 1] = argument
  end
  local done = entry(table.unpack(arguments))
  for name in pairs(results) do
    local cell, tag = cells[name], cells[name .. "_type"] and cells[name .. "_type"][0]
    if name == "seen" then
      results.seen = tag == 2 or not tag and cell ~= nil and cell[0] == 1
    elseif cell then
      results[name] = tag == 4 and ffi.cast("double *", cell)[0] or cell[0]
    end
  end
  local step = header:match "Each iteration adds ([^`]*) to `sum`"
  if step then results.sum = math.tointeger(tonumber(step)) and done * step end
  return done, { results.sum, definite(results.best), results.at, results.least, results.seen }
end

local function check(seed)
  shell "rm -f *.h *.ll *.s"
  local dice = new_dice(seed)
  local words, declare = records.members(dice, true)
  words.stored, words.forms = "definite(%s)", {}
  local array, fill = ffi.typeof(declare() .. "[?]"), records.filler(dice, words, 1 << 20)
  local head, tail, first, last, step = table.unpack(dice:pick(FORMS))
  local source = LOOP:format(head, body(dice, words), tail)
  local hot, a, b = assert(load(source, "=loop"))(definite), array(LENGTH), array(LENGTH)
  for _ = 1, 45 do
    fill(a, 0, LENGTH - 1)
    fill(b, 0, LENGTH - 1)
    pcall(hot, a + 0, b + 0, N, 5, 0.5)
  end
  local name = shell("ls"):match "(loop_4[%d_]*)%.h"
  if not name then return false end
  local header = shell(("cc -shared %s.s -lm -o %d.so && cat %s.h"):format(name, seed, name))
  ffi.cdef(("int64_t entry%d%s) asm(%q);"):format(seed, header:match("\nint64_t " .. name .. "(%(.-)%);"), name))
  local entry = ffi.load(("%s/%d.so"):format(folder, seed))["entry" .. seed]
  -- The same loop, which ends after a number of iterations.
  local limited = source:gsub("k, x%)", "k, x, fuel)", 1):gsub(" do do\n", " do if fuel == 0 then break end fuel = fuel - 1 do\n", 1)
  local loop, has_run = assert(load(limited, "=limited"))(definite), false
  for _, k in ipairs { 5, 200, -30000, math.maxinteger } do
    local a, b, expected = array(LENGTH), array(LENGTH), array(LENGTH)
    fill(a, 0, LENGTH - 1)
    fill(b, 0, LENGTH - 1)
    local size, x = ffi.sizeof(a), dice:roll(-40, 40) / 8
    ffi.copy(expected, a, size)
    local values = { a = a, a_start = a, a_size = size, b = b, b_start = b, b_size = size, n = N, k = k, x = x }
    values.i_first, values.i_last = first, last
    local done, results = call(entry, header, values)
    local wanted = { loop(expected + 0, b + 0, N, k, x, done) }
    local context = ("seed %d, k = %d, %d iterations\n%s\n%s"):format(seed, k, done, source, header)
    assert(done <= (last - first) // step + 1 and ffi.string(a, size) == ffi.string(expected, size), context)
    -- The header does not say how much a variable's step is, unless that is a constant.
    results[1] = results[1] or wanted[1]
    for position, result in ipairs(wanted) do assert(result == results[position], "result " .. position .. " of " .. context) end
    has_run = has_run or done > 0
  end
  return has_run
end

local ran = 0
for seed = 1, seeds do ran = ran + (check(seed) and 1 or 0) end
print(ran)
