-- Calls that compiled code does inline. Runs unchanged in lua5.4.

do -- pcall and xpcall of an inlined function, which fails only after it has been compiled
  local log = { count = 0 }
  local function half(x)
    log.count = log.count + 1
    return x // 2, x
  end
  local function outer(x) return (half(x)) + 1 end
  local function note(problem) return "noted " .. debug.getinfo(2, "l").currentline .. problem:match ":%d+:" end
  local function try(x) return pcall(outer, x) end
  for round = 1, 200 do
    local x = round > 100 and round % 7 == 0 and {} or round
    local ok, value, whole = pcall(half, x)
    local fine, result = xpcall(outer, note, x)
    assert(ok == (x == round) and fine == ok and try(x) == ok and log.count == 3 * round)
    assert(ok and value == round // 2 and whole == round and result == value + 1
      or value:find "arithmetic on a table" and whole == nil and result == "noted 7:7:")
  end
end

do -- a protected function that starts to yield, to look at its callers, and to make a tail call
  local function work(x)
    if x == 150 then return coroutine.yield(debug.getinfo(2, "n").name, debug.getinfo(3, "l").currentline) end
    if x == 160 then error("late", 3) end
    return x
  end
  local run = coroutine.wrap(function()
    for round = 1, 200 do
      local ok, value = pcall(work, round)
      assert(value == (ok and round or debug.getinfo(1, "S").short_src .. ":30: late") and ok == (round ~= 160))
    end
    return "done"
  end)
  local name, line = run()
  assert(name == "pcall" and line == 30 and run(150) == "done")
end

do -- a loop that is given several functions, and at last what is not one
  local function each(count, visit)
    for i = 1, count do
      if i % 2 == 0 then visit(i) end
    end
  end
  local a, b, c = 0, 0, 0
  for round = 1, 90 do
    each(30, function(i) a = a + i end)
    if round > 10 then each(30, function(i) b = b + round end) end
    if round > 50 then each(30, setmetatable({}, { __call = function() c = c + 1 end })) end
    if round > 70 then each(1, nil) end
  end
  assert(a == 90 * 240 and b == 15 * (4095 - 55) and c == 40 * 15)
end

do -- short loops, which are unrolled
  local function fold(values, stop)
    local sum, makers = 0, {}
    for row = 3, 1, -1 do
      for column = 1, 7, 3 do
        if values[row] == stop then goto next end
        if column * row == stop then return -sum end
        if column == 7 and row == 2 then break end
        sum, makers[row] = sum * 3 + values[row] * column, function() return row * 10 + column end
      end
      ::next::
    end
    return sum + makers[2]()
  end
  for round = 1, 120 do
    assert(fold({ 1, 2, 3 }, 0) == 20842)
    if round > 40 then assert(fold({ 1, 2, 5 }, 5) == 430 and fold({ 1, 2, 3 }, 8) == -254) end
    if round > 80 then assert(fold({ 0.5, 2, 3 }, 0) == 20828) end
  end
end

do -- a number that replaces a row, which the same loop reads
  local function smear(rows, at)
    local sum = 0
    for i = 1, 40 do
      sum = sum + rows[1][i]
      rows[at][i == 20 and 1 or 2] = sum
    end
    return sum
  end
  for round = 1, 60 do
    local ones, rows = {}, {}
    for i = 1, 40 do ones[i] = 1 end
    rows[1], rows[2], rows[3] = ones, { 0, 0 }, rows
    assert(smear(rows, 2) == 40)
    if round > 50 then
      rows[2] = 0
      assert(select(2, pcall(smear, rows, 3)):find "index a number")
    end
  end
end

do -- a key that is read and then assigned, wherever it lies
  local counts, keys = { 0, 0, known = 0 }, { 1, 2.0, "known", "other", ("x"):rep(50), 99, 0.5, true, print }
  local function bump(key) counts[key] = (counts[key] or 0) + 1 end
  local function known() return counts.known + counts[2] end
  for round = 1, 60 do
    for _, key in ipairs(keys) do bump(key) end
    assert(known() == 2 * round and counts[("x"):rep(50)] == round and counts[99] == round)
    local seen = 0
    for _, count in pairs(counts) do seen = seen + count end
    assert(seen == #keys * round)
  end
end

do -- concatenation, which meets a metamethod late
  local odd = setmetatable({}, { __concat = function() return "odd" end })
  local function label(value) return "<" .. value .. 1.5 end
  for round = 1, 80 do
    assert(label(round) == ("<%d1.5"):format(round) and label "" == "<1.5")
    if round > 40 then assert(label(odd) == "<odd" and not pcall(label, nil)) end
  end
end

do -- the remainder of floats, beside C's
  local function reference(a, b)
    local rest = math.fmod(a, b)
    return rest ~= 0 and (rest < 0) ~= (b < 0) and rest + b or rest
  end
  local function modulo(a, b) return a % b end
  local function check(a, b)
    local got, wanted = modulo(a, b), reference(a, b)
    assert(got == wanted and 1 / got == 1 / wanted or got ~= got and wanted ~= wanted, a .. " % " .. b)
  end
  math.randomseed(7)
  for _ = 1, 3000 do
    local b = (1 + math.random()) * 2.0 ^ math.random(-30, 30)
    local near = b * math.random(-(1 << 26) + 2, (1 << 26) - 2)
    check(near, b)
    check(near * (1 - 2 ^ -53), b)
    check(near * math.random(), b)
  end
  local edges = { 0.0, -0.0, 5e-324, -1e-310, 0.1, -8.0, 8.0, 3.0, 1e17, -1e300, 1.7e308, 1 / 0, -1 / 0, 0 / 0 }
  for _, a in ipairs(edges) do
    for _, b in ipairs(edges) do check(a, b) end
  end
end

do -- random numbers follow the seed, in compiled code too
  local function draw()
    math.randomseed(42)
    local sum = 0
    for i = 1, 300 do sum = sum + math.random(i) + math.random(-5, 5) + math.random() end
    return sum
  end
  for _ = 1, 3 do assert(("%.10f"):format(draw()) == "23754.9874807749") end
  local function pick(high) return (math.random(high)) end
  for _ = 1, 50 do pick(3) end
  assert(math.type(pick(0)) == "integer" and not pcall(pick, -1))
  for i = 1, 50 do
    assert(math.atan(i, 0) == math.pi / 2 and math.atan(1) == math.pi / 4 and math.deg(math.pi) == 180 and math.asin(0) == 0)
  end
end

do -- tostring and tonumber follow their arguments and the numbers' metatable
  local function spell(value) return (tostring(value)) end
  local function read(value) return (tonumber(value)) end
  for i = 1, 50 do assert(spell(i) == ("%d"):format(i) and spell(i + 0.5) == i .. ".5" and read(i) == i) end
  debug.setmetatable(0, { __tostring = function() return "a number" end })
  assert(spell(1) == "a number")
  debug.setmetatable(0, nil)
  assert(spell(-0.0) == "-0.0" and spell(nil) == "nil" and read("0x10") == 16 and read({}) == nil)
end

do -- a recursion with a loop in it, inlined in itself
  local function count(depth, path)
    if depth == 0 then return path == 17 and error({ path }) or 1 end
    local total = 0
    for turn = 0, 1 do total = total + count(depth - 1, path * 2 + turn) end
    return total
  end
  for _ = 1, 20 do assert(count(5, 1) == 32 and count(4, 0) == 16) end
  assert(select(2, pcall(count, 5, 0))[1] == 17)
end

do -- the base case of a recursion, whatever reaches its test
  local calls = 0
  local function leaves(n, limit)
    calls = calls + 1
    if n <= limit then return n end
    return leaves(n - 1, limit) + leaves(n - 2, limit) + leaves(limit, n - n + limit)
  end
  local function size(node)
    if not node then return 0 end
    return size(node.left) + size(node.right) + 1
  end
  local function depth(node)
    if node == nil then return 0 end
    return 1 + math.max(depth(node.left), depth(node.right))
  end
  local function tree(n) return n > 0 and { left = tree(n - 1), right = tree(n - 1) or nil } or nil end
  for _ = 1, 5 do assert(leaves(10, 1) == 143 and size(tree(6)) == 63 and depth(tree(6)) == 6) end
  assert(calls == 5 * 265 and leaves(10.5, 1) == 160.0 and leaves(10, 1.5) == 187.0, calls)
  assert(size({ left = false, right = { left = {} } }) == 3 and not pcall(depth, { left = { left = false } }))
  assert(select(2, pcall(leaves, 10, "1")):find("attempt to compare number with string"))
end

do -- the remainder by a power of two
  local function remainders(a) return a % 1.0, a % 8, a % 2 ^ 60 end
  local function slowly(a, b)
    local rest = math.fmod(a, b)
    return rest < 0 and rest + b or rest
  end
  for _ = 1, 3 do
    for _, a in ipairs { 0.0, -0.0, 5e-324, -5e-324, 7.75, -7.75, -8.0, 16.0, 2 ^ 53 + 2, -1e300, 1 / 0, 0 / 0 } do
      for at, b in ipairs { 1.0, 8.0, 2 ^ 60 } do
        local got, wanted = select(at, remainders(a)), slowly(a, b)
        assert(("%a"):format(got) == ("%a"):format(wanted) or got ~= got and wanted ~= wanted, a)
      end
    end
  end
end

do -- an object that was the only one of its kind
  local function make(step)
    return { count = 0, step = function() return step end }
  end
  local Class = {}
  function Class:add(times)
    for _ = 1, times do self.count = self.count + self:step() end
    return self.count
  end
  local first = make(1)
  for i = 1, 40 do assert(Class.add(first, 2) == 2 * i) end
  first.step = function() return 10 end
  assert(Class.add(first, 2) == 100 and Class.add(make(3), 2) == 6 and not pcall(Class.add, 5, 1))
  for step = 1, 20 do
    collectgarbage()
    assert(Class.add(make(step), 3) == 3 * step)
  end
end
