-- '...', select, pack, unpack and __call, each of which changes its ways once it has been compiled.
-- Runs unchanged in lua5.4.

local ROUNDS = 300

local function show(...)
  local list = table.pack(...)
  for i = 1, list.n do list[i] = type(list[i]) == "table" and "table" or tostring(list[i]) end
  return table.concat(list, " ")
end

do -- an inlined function gets its fixed and its extra arguments, and leaves in the middle
  local function rotate(a, b, ...)
    local first = ...
    a = a + 1
    return select("#", ...), first, a, b, ...
  end
  for round = 1, ROUNDS do
    local x = round > 200 and round % 3 == 0 and "5" or 5
    assert(show(rotate(x)) == "0 nil 6 nil")
    assert(show(rotate(x, 2, 3)) == "1 3 6 2 3")
    assert(show(rotate(x, nil, nil, {}, nil)) == "3 nil 6 nil nil table nil")
    local count, first = rotate(x, 1, round, round)
    assert(count == 2 and first == round)
  end
end

do -- extra arguments stay alive, and are seen, below a call
  local function look(round)
    if round < 200 then return 0 end
    collectgarbage()
    local _, second = debug.getlocal(2, -2)
    assert(debug.getinfo(2, "n").name == "pass" and debug.getlocal(2, -3) == nil)
    debug.setlocal(2, -1, { 7 })
    return second[1]
  end
  local function pass(round, ...)
    local seen = look(round)
    return seen + (...)[1]
  end
  for round = 1, 220 do assert(pass(round, { 1 }, { round }) == (round < 200 and 1 or round + 7)) end
end

do -- tail calls from and to vararg functions, protected calls, and yields
  local function last(...) return (select(-1, ...)) end
  local function down(n, ...)
    if n == 0 then return last(...) end
    if n == "wait" then return coroutine.yield(...) end
    return down(n - 1, ...)
  end
  local function double(...) return 2 * last(...) end
  local run = coroutine.wrap(function()
    for round = 1, ROUNDS do
      assert(down(round > 250 and 1000 or 1, "a", round) == round)
      local ok, value = pcall(double, 1, round > 200 and {} or round)
      assert(ok and value == 2 * round or round > 200 and value:find "arithmetic on a table")
      assert(down(round == 280 and "wait" or 0, 1, 2) == (round == 280 and "back" or 2))
    end
    return "done"
  end)
  assert(show(run()) == "1 2" and run("back") == "done")
end

do -- a metamethod and an iterator with '...'
  local sum = setmetatable({}, { __add = function(...) return select(2, ...) + 1 end })
  local function step(...) local _, i = ... if i < 3 then return i + 1, ... end end
  for round = 1, ROUNDS do
    assert(sum + (round > 200 and tostring(round) or round) == round + 1)
    local total = 0
    for i, state in step, round, round > 250 and 0.0 or 0 do total = total + i * state end
    assert(total == 6 * round)
  end
end

do -- select with any selector
  local function pick(n, ...) return (select(n, ...)) end
  local function rest(n, ...) return select(n, ...) end
  for round = 1, ROUNDS do
    local n = round > 200 and round % 9 - 4 or round % 5 + 1
    local ok, value = pcall(pick, n, "a", 2.5, round)
    assert(ok == (n ~= 0 and n > -4) and (not ok or value == ({ "a", 2.5, round })[n < 0 and 4 + n or n]))
    assert(show(rest(-2, 1, 2, 3)) == "2 3" and show(rest(4, 1, 2, 3)) == "" and not pcall(rest, -4, 1, 2, 3))
  end
end

do -- a function that is not inlined meets more and more lengths
  local function count(...) return select("#", ...), (select(2, "none", ...)) end
  local calls = {}
  for i = 1, 12 do calls[i] = load("local count = ... return function(...) return count(...) end")(count) end
  for round = 1, 40 * ROUNDS do
    local length, values = round % (1 + round // 600), {}
    for i = 1, length do values[i] = i + round end
    local n, first = calls[round % 12 + 1](table.unpack(values))
    assert(n == length and first == values[1])
  end
end

do -- unpack, of tables that exist and of those that need not
  local lists = {
    { { 1, 2, 3 }, "1 2 3", "2 3" },
    { {}, "", "nil nil" },
    { { 1 }, "1", "nil nil" },
    { { [3] = "c", [2] = "b", [1] = "a" }, "a b c", "b c" },
    { setmetatable({ 1, nil, 3 }, { __index = function() return "x" end }), "1 x 3", "x 3" },
    { setmetatable({ 1, 2, 3 }, { __len = function() return 2 end }), "1 2", "2 3" },
  }
  local function again(...) return table.unpack({ ... }) end
  local function whole(...) local list = table.pack(...) return table.unpack(list, 1, list.n) end
  for round = 1, 2 * ROUNDS do
    local list, all, part = table.unpack(lists[round % (1 + round // 110) + 1])
    assert(show(table.unpack(list)) == all and show(table.unpack(list, 2, 3)) == part)
    assert(show(table.unpack(list, math.maxinteger, math.mininteger + (round > 400 and 1 or 0))) == "")
    local late = round < 400 and 2 or nil
    assert(show(again(1, late)) == (late and "1 2" or "1") and show(again()) == "")
    assert(show(whole(nil, late, nil)) == "nil " .. tostring(late) .. " nil" and show(whole()) == "")
  end
end

do -- a constructor that ends in a call of any number of values
  local function some(n) return table.unpack({ "a", "b", "c" }, 1, n) end
  local function none() end
  for round = 1, ROUNDS do
    local n = round > 200 and round % 4 or 1
    assert(#{ 0, some(n) } == n + 1 and #{ some(n) } == n and #{ nil, 2, none() } == 2 and next { none() } == nil)
    assert(({ [2] = "kept", 1, some(n) })[2] == (n == 0 and "kept" or "a"))
  end
end

do -- classes that are called, and whose __call changes
  local function class(parent)
    local new = setmetatable({}, {
      __index = parent,
      __call = function(self, ...)
        local object = setmetatable({}, self)
        object:init(...)
        return object
      end,
    })
    new.__index = new
    return new
  end
  local Point = class()
  function Point:init(x) self.x = x end
  local Pixel = class(Point)
  function Pixel:init(x, y) Point.init(self, x) self.y = y end
  local function plain(x) return { x = x } end
  local makers = { Point, Pixel, plain, setmetatable({}, { __call = Point }), {} }
  for round = 1, 2 * ROUNDS do
    if round == 550 then getmetatable(Pixel).__call = function(_, x, y) return { x = x, y = -y } end end
    local pixel = Pixel(round, 2)
    assert(pixel.x == round and pixel.y == (round < 550 and 2 or -2))
    local which = round % (1 + round // 130) + 1
    local ok, made = pcall(function() local made = makers[which](round, 1) return made end)
    assert(which == 5 and made:find "attempt to call a table" or ok and made.x == (which == 4 and makers[4] or round))
  end
  local counter = setmetatable({ n = 0 }, { __call = function(self) self.n = self.n + 1 return self.n % 3 ~= 0 or nil end })
  for _ = 1, ROUNDS do for _ in counter do end end
  assert(counter.n == 3 * ROUNDS)
end
