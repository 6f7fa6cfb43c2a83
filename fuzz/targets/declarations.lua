local source, name, target = ...
local ffi = require "ffi"
local targets = { "ia32", "arm", "aarch64", "ppc", "sparc" }
local c = target and ffi.target(targets[#target % #targets + 1]) or ffi
local parameters = source:find("$", 1, true) and { c.typeof "short", "named", 3 } or {}
pcall(c.cdef, source, table.unpack(parameters))

local words = {}
for word in source:gmatch "([%a_][%w_]*) ?[;:,=%[{)]" do
  if #words == 6 then break end
  words[#words + 1] = word
end

local function copy(data, key) data[key] = data[key] end
local function store(data, key) data[key] = -1 end
local function examine(is_type, ty)
  if not is_type then return end
  local is_sized, size = pcall(c.sizeof, ty, 2)
  local alignment = c.alignof(ty)
  assert(alignment > 0 and alignment & alignment - 1 == 0, "an alignment is not a power of two")
  assert(#tostring(ty) > 0 and #c.layout(ty) > 0)
  if not (is_sized and size) then return end
  assert(size >= 0, "a size is negative")
  local is_made, data = pcall(c.new, size <= 4096 and ty, 2)
  pcall(c.new, size <= 4096 and ty, { 1, { 2 } })
  for _, key in ipairs(words) do assert((c.offsetof(ty, key) or 0) <= size, "a member lies outside its struct") end
  if not is_made then return end
  for _, key in ipairs { 0, table.unpack(words) } do
    pcall(store, data, key)
    pcall(copy, data, key)
  end
end

examine(pcall(c.typeof, name or source, table.unpack(parameters)))
for tag in source:gmatch "%l+ [%a_][%w_]* ?%f[{]" do examine(pcall(c.typeof, tag)) end
for _, word in ipairs(words) do
  examine(pcall(c.typeof, word))
  pcall(function() return c.C[word] end)
end
