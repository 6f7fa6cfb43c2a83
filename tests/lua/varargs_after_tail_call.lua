-- A vararg function moves to a new stack segment and makes a tail call, during which its arguments are collected.
-- The poll at its return must not trace them.
local armed, text = false, ""
local function leaf(...)                  -- vararg, so its record hides that of the moved frame
  if armed then collectgarbage() collectgarbage() end
  return text .. "y"                      -- requests a collection without polling
end
local leaves = {}
for i = 1, 8 do leaves[i] = load("local leaf = ... return function(...) return leaf() end")(leaf) end
local wide = load("return function(x) local " .. ("a,"):rep(100) .. "b = x return x + 1 end")()
local n = 0
local function va(...) for i = 1, 50 do n = wide(n) end return leaves[n // 50 % 8 + 1]() end
for i = 1, 3000 do pcall(va, 1) end
armed, text = true, ("y"):rep(5e6)
local box = { ("x"):rep(5e7) }
collectgarbage()
assert(coroutine.wrap(function() return #va(table.remove(box)) end)() == 5000001)
