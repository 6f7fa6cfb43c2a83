-- Computed keys and metamethods that compiled code does inline, and that then change. Runs unchanged in lua5.4.

local ROUNDS = 400

do -- comparisons, length and concatenation
  local calls, Box = 0, {}
  local function box(x) return setmetatable({ x = x }, Box) end
  local function value(v) return (type(v) == "table" and v.x or v) + 0 end
  function Box.__eq(a, b) calls = calls + 1 return a.x + 0 == b.x and "yes" end
  function Box.__lt(a, b) if value(a) < value(b) then return 0 end end
  function Box.__le(a, b) return value(a) <= value(b) end
  function Box.__len(a, again) return rawequal(a, again) and a.x + 0, "dropped" end
  function Box.__concat(a, b) return value(a) + value(b) end
  for round = 1, ROUNDS do
    local n = round % 3
    local a, b, before = box(round > 200 and round % 5 == 0 and tostring(n) or n), box(1), calls
    assert((a == b) == (n == 1) and (a ~= b) == (n ~= 1) and a == a and calls == before + 2)
    assert((a < b) == (n < 1) and (a >= 1) == (n >= 1))
    assert(not (a <= b) == (n > 1) and (0 < b) == true and #a == n and a .. b == n + 1 and 2 .. b == 3)
    local c = round > 300 and round % 2 == 0 and a or b
    assert((a == c) == (rawequal(a, c) or n == 1))
  end
  local function less(a, b) return a < b end
  for round = 1, ROUNDS do
    if round == 200 then function Box.__lt() return debug.getinfo(1, "n").name == "lt" and coroutine.isyieldable() end end
    assert(less(box(1), box(2)) == (round < 200))
  end
  Box.__le = nil
  function Box.__lt(a, b) return coroutine.yield(a.x) end
  local run = coroutine.wrap(function() for round = 1, ROUNDS do assert(less(box(round), box(0)) == (round % 2 == 0)) end end)
  for round = 1, ROUNDS do assert(run(round % 2 == 1) == round) end
end

do -- proxies, defaults and caches
  local data = { 1, 2, 3, name = 4 }
  local proxy = setmetatable({}, {
    __index = function(_, key) return data[key] + 0 end,
    __newindex = function(_, key, value) data[key] = value + 0 end,
  })
  local defaults = setmetatable({ [2] = 20 }, { __index = { [3] = 30 } })
  local child = setmetatable({}, { __index = defaults })
  local squares = setmetatable({}, { __index = function(t, n) return rawset(t, n, n * n)[n] end })
  local function get(t, key) return t[key] end
  for round = 1, ROUNDS do
    local key = round % 3 + 1
    if round == 250 then rawset(proxy, 1, 0) end
    if round == 300 then rawset(proxy, 0, 7) end
    proxy[key] = round > 200 and tostring(round) or round
    assert(proxy[key] == (round >= 250 and key == 1 and tostring(round) or round))
    assert(get(proxy, round < 300 and 2 or 0) == (round < 300 and data[2] or 7))
    assert(child[round > 200 and key or 2] == (round > 200 and ({ nil, 20, 30 })[key] or round <= 200 and 20 or nil))
    assert(squares[round % 150] == (round % 150) ^ 2)
    local ok, problem = pcall(function() return proxy[round > 350 and 9 or 2] end)
    assert(ok == (round <= 350) and (ok or problem:find "arithmetic on a nil"))
  end
end

do -- fields by computed names
  local names = { "x", "y", "z", "w", "a", "b", "c", "absent" }
  local function bump(t, key) t[key] = (t[key] or 100) + 1 return t[key] end
  local Inherited = { __index = { y = 50 } }
  for round = 1, 3 * ROUNDS do
    local key = names[round % (2 + round // 170) % #names + 1]
    local t = round % 7 == 0 and round > 300 and { y = 2, x = 1 } or { x = 1, y = 2, z = 3, w = 4, a = 5, b = 6, c = 7 }
    if round > 150 and round % 5 == 0 then setmetatable(t, Inherited).y = nil end
    local before = t[key] or 100
    assert(bump(t, key) == before + 1 and rawget(t, key) == before + 1)
  end
  local ops = { add = function(a) return a + 1 end, neg = function(a) return -a end }
  local function set(key, f) ops[key] = f end
  for round = 1, ROUNDS do
    set(round % 2 == 0 and "add" or "neg", round % 2 == 0 and ops.add or ops.neg)
    if round == 300 then set("add", function(a) return a + 2 end) end
    assert(ops[round % 2 == 0 and "add" or "neg"](5) == (round % 2 == 1 and -5 or round < 300 and 6 or 7))
    assert(ops.add(0) == (round < 300 and 1 or 2))
  end
end

do -- floats as indices
  local t = { 1, 2, 3, 4 }
  local function swap(key, value) local old = t[key] t[key] = value return old end
  for round = 1, ROUNDS do
    local key = round > 200 and ({ 2.5, 2, 9.0, -0.0, 2 ^ 63 })[round % 5 + 1] or 4 / 2
    swap(key, round)
    assert(swap(key, 0) == round and t[2] == (key == 2 and 0 or t[2]) and #t == 4)
    assert(pcall(swap, round > 300 and 0 / 0 or 1.0, 1) == (round <= 300))
  end
  assert(math.type(next({ [2 ^ 2] = 1 })) == "integer" and t[9] == 0 and t[0] == 0 and t[2.5] == 0)
end

do -- several bytes, bytes from the end, and characters
  for round = 1, ROUNDS do
    local text, at = round > 200 and ("abcd"):sub(1, round % 5) or "abcd", round > 300 and round % 7 - 3 or 1
    local a, b, c = text:byte(at, at + 2)
    local last = round % 2 + 2
    local d, e = text:byte(2, last)
    assert(table.concat({ a, b, c }, " ", 1, #text:sub(at, at + 2)) == table.concat({ text:sub(at, at + 2):byte(1, -1) }, " "))
    assert(select("#", text:byte(at, at + 2)) == #text:sub(at, at + 2))
    assert(d == (#text > 1 and 98 or nil) and e == (#text > 2 and last == 3 and 99 or nil))
    assert(text:byte(-1) == (#text > 0 and 96 + #text or nil) and select("#", text:byte(-3, -2)) == #text:sub(-3, -2))
    assert(pcall(string.char, round) == (round < 256) and string.char(round % 256):byte() == round % 256)
  end
end

do -- a member of tables of many shapes
  local tables, refused = {}, 0
  for i = 1, 12 do tables[i] = load("return { k" .. i .. " = 0, count = 0 }")() end
  local guard = { __newindex = function() refused = refused + 1 end }
  for round = 1, 12 * ROUNDS do
    local t = tables[round % 12 + 1]
    if round == 12 * ROUNDS - 24 then setmetatable(t, guard).count = nil end
    t.count = (t.count or 0) + 1
  end
  assert(refused == 3 and tables[1].count == nil and tables[12].count == ROUNDS)
end

do -- the length of a table that need not exist, and the remainders of floats
  for round = 1, ROUNDS do
    local last = round < 300 and 3 or nil
    assert(#{ 1, round, last } == (last or 2) and #{ x = 1 } == 0)
    local a, b = (round % 9 - 4) * 0.75, round > 300 and ({ 0, -2, 1 / 0, 1e-300 })[round % 4 + 1] or 2
    local rest = math.fmod(a, b)
    assert(b == 0 and rest ~= rest or rest == (a < 0 and -(-a % math.abs(b)) or a % math.abs(b)) and 1 / rest * a >= 0 or a == 0)
  end
  assert(1 / math.fmod(-0.0, 2) == -1 / 0 and 1 / math.fmod(-4.0, 2) == -1 / 0 and math.fmod(5.5, -2) == 1.5)
end

do -- the handlers of strings and numbers are not asked about two of their own kind
  local function join(a, b) return a .. b end
  local function add(a, b) return a + b end
  local function handler() return "handled" end
  getmetatable("").__concat = handler
  debug.setmetatable(0, { __add = handler, __concat = handler })
  for round = 1, 10 * ROUNDS do
    local other = round < 9 * ROUNDS and {} or 2
    assert(join("a", other) == (other == 2 and "a2" or "handled") and add(1, other) == (other == 2 and 3 or "handled"))
  end
  getmetatable("").__concat = nil
  debug.setmetatable(0, nil)
end

do -- a computed name that is added to a crowded shape keeps its place in a traversal
  local names = {}
  for i = 1, 200 do names[i] = "_.n" .. i .. " = 1" end
  load("local _ = {} " .. table.concat(names, " "))()
  for i = 1, 200 do ({ first = 1 })["n" .. i] = 1 end
  local function set(t, key) t[key] = 1 end
  for _ = 1, 100 do set({ n200 = 0 }, "n200") end
  local function make() local t = { first = 1 } set(t, "n200") t.last = 1 return t end
  local function order(t) return next(t) .. next(t, (next(t))) end
  local before = order(make())
  for _ = 1, 10 * ROUNDS do assert(order(make()) == before) end
end
