-- A field is a numeral, the eight bytes of a float or an integer after `f` or `i`, the name of a value, or a string.
local named = { T = true, F = false, ["{}"] = {}, inf = math.huge, nan = 0 / 0 }
local function value(field)
  if named[field] ~= nil then return named[field] end
  local kind = #field == 9 and field:match "^[fi]"
  return kind and (string.unpack(kind == "f" and "d" or "j", field, 2)) or tonumber(field) or field
end

local fields = { ... }
for i = 2, #fields do fields[i] = value(fields[i]) end
pcall(string.format, table.unpack(fields))

for i = 2, math.min(#fields, 3) do
  local it = fields[i]
  if type(it) ~= "table" and it == it then
    local back = assert(load("return " .. ("%q"):format(it)))()
    assert(back == it and math.type(back) == math.type(it), "%q does not read back")
  end
  if math.type(it) == "float" and it - it == 0 then
    assert(tonumber(("%a"):format(it)) == it and tonumber(("%.16e"):format(it)) == it, "a float does not read back")
  end
end
