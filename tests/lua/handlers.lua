-- Members that `__index` and `__newindex` functions answer for. Runs unchanged in lua5.4.

do -- the handler changes, is shadowed by a field, and goes
  local log, meta = {}, {}
  local proxy = setmetatable({}, meta)
  function meta.__index(_, name) return name .. "?" end
  function meta.__newindex(_, name, value) log[name] = value end
  local function read(owner) return owner.size end
  local function write(owner, value) owner.size = value end
  for round = 1, 100 do
    if round == 30 then meta.__index = function() return 7, 8 end end
    if round == 50 then rawset(proxy, "size", false) end
    if round == 60 then proxy.size = nil end
    if round == 80 then meta.__index, meta.__newindex = nil end
    local wanted = round < 30 and "size?" or round == 50 and "false" or round < 50 and 7 or round < 60 and round - 1
    assert(tostring(read(proxy)) == tostring(wanted or round < 80 and 7 or round > 80 and round - 1 or nil), round)
    write(proxy, round)
    assert((log.size == round) == (round < 50 or round >= 60 and round < 80))
    assert(read { size = round } == round)
  end
end

do -- a handler that fills in the member, yields, raises or returns nothing
  local meta = {}
  function meta.__index(owner, name)
    if owner.mode == 1 then owner[name] = 5 return 6 end
    if owner.mode == 2 then return coroutine.yield(name) end
    if owner.mode == 3 then error("refused", 2) end
  end
  local function twice(owner) return (owner.lazy or 0) + (owner.lazy or 0) end
  for round = 1, 80 do
    assert(twice(setmetatable({ mode = 1 }, meta)) == 11 and twice(setmetatable({ mode = 4 }, meta)) == 0)
    if round > 40 then
      local resume = coroutine.wrap(twice)
      assert(resume(setmetatable({ mode = 2 }, meta)) == "lazy" and resume(1) == "lazy" and resume(2) == 3)
      assert(select(2, pcall(twice, setmetatable({ mode = 3 }, meta))):find "handlers.lua:30: refused$")
    end
  end
end

do -- a method from a handler
  local object = setmetatable({ own = 2 }, { __index = function() return function(self, by) return self.own * by end end })
  for round = 1, 40 do assert(object:scale(round) == 2 * round) end
end
