-- What programs can see of the collector. Runs unchanged in lua5.4.
local function count(t)
  local n = 0
  for _ in pairs(t) do n = n + 1 end
  return n
end

for _, mode in ipairs { "incremental", "generational" } do
  collectgarbage(mode)
  assert(collectgarbage(mode) == mode)

  local kept = {}
  local values = setmetatable({ {}, kept, "text", 4, name = {} }, { __mode = "v" })
  local keys = setmetatable({ [{}] = 1, [kept] = {}, text = {} }, { __mode = "k" })
  collectgarbage()
  assert(count(values) == 3 and values[2] == kept and count(keys) == 2)

  -- An ephemeron's value does not keep its own key, and a chain lives as long as its head.
  local chain, head = setmetatable({}, { __mode = "k" }), {}
  local function link(key, length)
    for _ = 1, length do
      chain[key] = { key = key }
      key = chain[key]
    end
  end
  link(head, 50)
  link({}, 50)
  collectgarbage()
  assert(count(chain) == 50)

  -- Finalizers run once, newest first. Weak values are gone by then, and weak keys are not.
  local order, revived = {}, nil
  local function doom()
    local objects = {}
    for i = 1, 3 do
      objects[i] = setmetatable({}, { __gc = function(object)
        order[#order + 1] = ("%d:%s:%s"):format(i, values.doomed ~= nil, keys[object])
        revived = object
      end })
      values.doomed, keys[objects[i]] = objects[i], "known"
    end
  end
  doom()
  collectgarbage()
  assert(table.concat(order, " ") == "3:false:known 2:false:known 1:false:known" and revived)
  revived = nil
  collectgarbage()
  assert(#order == 3 and count(keys) == 2)

  -- Allocation alone gets to a finalizer.
  local finalized = false
  setmetatable({}, { __gc = function() finalized = true end })
  repeat local _ = {} until finalized

  -- A traversal survives the deletion and collection of its key.
  local set, visited = {}, 0
  for _ = 1, 20 do set[{}] = true end
  for key in pairs(set) do
    set[key], visited = nil, visited + 1
    collectgarbage()
  end
  assert(visited == 20)
end

collectgarbage("incremental")
collectgarbage()
local before = collectgarbage("count")
local big = ("x"):rep(1 << 20)
assert(collectgarbage("count") >= before + 1000)
big = nil
collectgarbage()
assert(collectgarbage("count") < before + 8)

assert(collectgarbage("stop") == 0 and not collectgarbage("isrunning"))
repeat until collectgarbage("step")
assert(collectgarbage("restart") == 0 and collectgarbage("isrunning"))
assert(collectgarbage("setpause", 160) == 200 and collectgarbage("setpause", 200) == 160)
assert(not pcall(collectgarbage, "nonsense"))

do -- large tables keep what is stored in them, and what moves within them, while the collector is part of the way through
  for _, mode in ipairs { "incremental", "generational" } do
    collectgarbage(mode)
    local size, list, map, words = 5000, {}, {}, {}
    for i = 1, size do list[i], map[-i], words[i] = { i }, { i }, "w" .. i * 7919 % size end
    for round = 1, 150 do
      collectgarbage("step", 1)
      local at = round * 7919 % size + 1
      list[at], map[-at], map["k" .. round], map[round] = { list[at][1] }, { at }, { round }, { round }
      table.insert(list, 1, table.remove(list))
      if round % 50 == 0 then table.sort(words) end
    end
    collectgarbage()
    for i = 1, size do assert(list[(i + 149) % size + 1][1] == i and map[-i][1] == i and words[i]:find "^w%d+$") end
    for round = 1, 150 do assert(map["k" .. round][1] == round and map[round][1] == round) end
  end
end

do -- A string key is freed in the same cycle as its weak value.
  collectgarbage()
  local before_kilobytes, weak = collectgarbage "count", setmetatable({}, { __mode = "kv" })
  local function add_entries() weak[("a"):rep(1 << 20)], weak[("b"):rep(1 << 20)] = 1, {} end
  collectgarbage "stop"
  add_entries()
  collectgarbage()
  collectgarbage "restart"
  local held_kilobytes = collectgarbage "count" - before_kilobytes
  assert(held_kilobytes > 900 and held_kilobytes < 1500 and #next(weak) == 1 << 20)
end
