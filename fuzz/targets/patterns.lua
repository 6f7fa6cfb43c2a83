local subject, pattern, replacement, start = ...
pattern, start = pattern or subject, math.tointeger(tonumber(start or "")) or 1

local found, matched = { pcall(string.find, subject, pattern, start) }, { pcall(string.match, subject, pattern, start) }
-- `find` takes a lone `)` for plain text.
if found[1] and matched[1] then
  assert((found[2] == nil) == (matched[2] == nil), "find and match disagree")
  assert(not found[2] or matched[2] == (found[4] or subject:sub(found[2], found[3])), "find and match differ")
  for i = 5, #found do assert(found[i] == matched[i - 2], "captures differ") end
end

local is_replaced, same, count = pcall(string.gsub, subject, pattern, "%0")
assert(not is_replaced or same == subject, "replacing each match by itself changed the subject")
local is_walked, steps = pcall(function()
  local steps = 0
  for _ in subject:gmatch(pattern) do steps = steps + 1 end
  return steps
end)
assert(not (is_replaced and is_walked) or pattern:sub(1, 1) == "^" or steps == count, "gmatch and gsub disagree")

local plain = subject:find(pattern, start, true)
assert(plain == subject:find(pattern:gsub("%p", "%%%0") .. "()", start), "a plain search and its pattern disagree")

if replacement then
  pcall(string.gsub, subject, pattern, replacement)
  pcall(string.gsub, subject, pattern, { [replacement] = start, [1] = false, [2] = {} }, start)
  pcall(string.gsub, subject, pattern, function(first, second) return second or subject:match(replacement, #first) end)
end
