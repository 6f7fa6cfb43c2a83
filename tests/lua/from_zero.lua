-- Arrays that start at 0. Runs unchanged in lua5.4.

local function keys(t)
  local all = {}
  for key, value in pairs(t) do all[#all + 1] = key .. "=" .. tostring(value) end
  table.sort(all)
  return table.concat(all, " ")
end

do -- the key 0 is like any other, whenever it comes
  local t = { 1, 2, x = 3, [10] = 4 }
  assert(t[0] == nil and not pcall(next, t, 0))
  t[0.0] = 5
  assert(keys(t) == "0=5 10=4 1=1 2=2 x=3" and #t == 2 and t[-0.0] == 5 and rawget(t, 0) == 5)
  assert(table.concat(t, ",", 0, 2) == "5,1,2" and table.unpack(t, 0, 0) == 5)
  for i = 3, 100 do t[i] = i end
  for i = 1, 100 do t[i] = nil end
  for i = 1, 20 do t[1000 * i] = i end
  assert(t[0] == 5)
  local count = 0
  for key in pairs(t) do t[key], count = nil, count + 1 end
  assert(count == 22 and next(t) == nil and t[0] == nil)
  assert(keys(table.move({ 1, 2, 3 }, 1, 3, 0)) == "0=1 1=2 2=3 3=3")
  setmetatable(t, { __index = function() return "absent" end, __newindex = function() count = 0 end })
  t[0] = 1
  assert(t[0] == "absent" and count == 0)
end

do -- the collector sees it
  local tables = {}
  for _, mode in ipairs { "", "k", "v", "kv" } do tables[mode] = setmetatable({ [0] = { mode } }, { __mode = mode }) end
  local large = {}
  for i = 1, 5000 do large[i] = i end
  for round = 1, 3 do
    large[0] = { round }
    collectgarbage()
    assert(large[0][1] == round and large[1] == 1 and #large == 5000)
  end
  assert(tables[""][0][1] == "" and tables.k[0][1] == "k" and tables.v[0] == nil and tables.kv[0] == nil)
end

do -- compiled loops meet tables with it and without
  local function scale(to, from, first, last) for i = first, last do to[i] = (from[i] or 100) * 2 end end
  local function set(t, key, value) t[key] = value end
  for round = 1, 300 do
    local from, to = {}, {}
    for i = (round > 200 and round % 3 == 0) and 1 or 0, 40 do from[i] = i + round end
    for i = (round > 250 and round % 2 == 0) and 1 or 0, 40 do to[i] = 0 end
    scale(to, from, round > 280 and -1 or 0, 40)
    assert(to[0] == (from[0] and 2 * round or 200) and to[40] == 80 + 2 * round and #to == 40)
    assert(to[-1] == (round > 280 and 200 or nil))
    local before = to[0]
    set(to, round < 150 and "name" .. round % 2 or 0.0, -1)
    assert(to[0] == (round < 150 and before or -1))
  end
end

do -- the step of ipairs can start before it
  local step = ipairs {}
  for round = 1, 300 do
    local total = 0
    for _, value in step, { [0] = 100, 1, 2 }, round > 200 and -1 or 0 do total = total + value end
    assert(total == (round > 200 and 103 or 3))
  end
end
