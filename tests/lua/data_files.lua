-- Large chunks of constant tables, as text and dumped. Runs unchanged in lua5.4.

local function same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then return a == b and math.type(a) == math.type(b) end
  for key, value in pairs(a) do if not same(value, b[key]) then return false end end
  for key in pairs(b) do if a[key] == nil then return false end end
  return true
end

local constructors = {
  "{}", "{ 1, nil, 3 }", "{ -1, 0.5, -0.0, 1e999, true, false, 'a\\0b', math.mininteger, 0x8000000000000000, 1 << 62 }",
  "{ a = 1, a = 2, b = nil, ['c d'] = { {}, { x = {} } } }", "{ { 1 }, k = { 2 }, { 3 }, k = { 4 } }",
  "{ [3] = 'c', [1] = 'a', [-7] = {}, [3] = 'd' }", "{ [1] = 'key', 'positional' }", "{ [1.5] = 1, [2.0] = 2, [true] = 3 }",
  "{ { 1, 2 }, #'abc', { 3, { tostring(4) }, { 5 } } }", "{ (function() return { 6 } end)(), { 7 } }",
  "{ " .. ("x"):rep(60) .. " = '" .. ("y"):rep(300) .. "' }", "{ " .. ("7, "):rep(1000) .. "}",
}
local names = {}
for i = 1, 1500 do names[i] = ("k%d = %d"):format(i, i) end
constructors[#constructors + 1] = "{" .. table.concat(names, ",\n") .. "}"

local padding = "--" .. (" "):rep(5000) .. "\n"
for _, constructor in ipairs(constructors) do
  local small = load("for _ = 1, 1 do return " .. constructor .. " end")()
  local large = load(padding .. "local t = " .. constructor .. "\nreturn t, debug.getinfo(1).currentline")
  local dumped = load(string.dump(large))
  local _, lines = constructor:gsub("\n", "")
  for _, chunk in ipairs { large, dumped, load(string.dump(dumped)) } do
    local made, line = chunk()
    assert(same(small, made) and made ~= chunk() and line == lines + 3, constructor)
  end
end

do -- a dump's functions share their variables, and know their names and lines, before and after they are parsed
  local module = load(string.dump(load([[
    local LIMIT <const>, count = 3, 0
    local TEXT <const> = "text"
    local M = {}
    function M.add(by, ...) count = count + by return function() count = count + select("#", TEXT, LIMIT) end end
    function M:get()
      local mine = count
      return mine + self.missing
    end
    function M.count() return count, TEXT end
    return M]], "=module")))()
  local info = debug.getinfo(module.add)
  assert(info.nparams == 1 and info.isvararg and info.linedefined == 4 and debug.getlocal(module.get, 1) == "self")
  assert(debug.getupvalue(module.get, 1) == "count" and debug.getinfo(module.get).lastlinedefined == 8)
  local copy = load(string.dump(module.add))
  for round = 1, 50 do
    module.add(1)()
    assert(module.count() == 3 * round)
  end
  assert(select(2, module.count()) == "text")
  assert(select(2, pcall(module.get, {})) == "module:7: attempt to perform arithmetic on a nil value (field 'missing')")
  assert(select(2, pcall(copy, 1)):find "^module:4: .*upvalue 'count'")
end
