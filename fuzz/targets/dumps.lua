local dump, is_forged = ...
local assert, ipairs, load, pcall, type, write = assert, ipairs, load, pcall, type, string.dump

-- Runs a function, the functions that it returns, and what their dumps load as.
local function exercise(f, depth)
  local _, again = pcall(write, f)
  for _, result in ipairs { pcall(f) } do
    if type(result) == "function" and depth < 2 then exercise(result, depth + 1) end
  end
  local copy = depth > 0 and load(again, "copy", "b")
  if copy then pcall(copy) end
end

local chunk, problem = load(dump, "input", "b")
assert(chunk or is_forged or problem == "not enough memory", problem)
if chunk then exercise(chunk, 0) end
