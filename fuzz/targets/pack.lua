local format, data, start = ...
local is_fixed, size = pcall(string.packsize, format)

-- What `pack` wrote must unpack to its end, and pack again to the same bytes.
local function check(is_packed, packed)
  if not is_packed then return end
  assert(not is_fixed or size == #packed, "packsize differs")
  local values = { string.unpack(format, packed) }
  assert(table.remove(values) == #packed + 1, "unpack stopped elsewhere")
  assert(string.pack(format, table.unpack(values)) == packed, "the bytes changed")
end

local arguments = { select(2, ...) }
for i, field in ipairs(arguments) do arguments[i] = tonumber(field) or field end
check(pcall(string.pack, format, table.unpack(arguments)))

local values = { pcall(string.unpack, format, data) }
if values[1] then
  local after, packed = table.remove(values), string.pack(format, table.unpack(values, 2))
  assert(#packed == after - 1, "what was unpacked packs to another length")
  check(true, packed)
end
pcall(string.unpack, format, data, tonumber(start or ""))
