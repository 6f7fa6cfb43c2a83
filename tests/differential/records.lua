-- Makes random record types, and contents for arrays of them.
local ffi = require "ffi"

local INTEGERS = { 0, 1, -1, 255, 256, -129, 65535, 1 << 31, (1 << 53) + 1, 1 << 40, math.mininteger, math.maxinteger }
local FLOATS = { 0.0, -0.0, 0.1, 1e300, 5e-324, 1 / 0, -1 / 0, 0 / 0, 2.0 ^ 53, 2.0 ^ 63, 3e38 }
local KINDS = {
  int = { "int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "uint64_t" },
  float = { "float", "double" },
}

local records = {}

-- A number of a sort, which is extreme one time in `rarely`.
function records.number(dice, sort, rarely)
  if dice:one_in(rarely) then return dice:pick(sort == "int" and INTEGERS or FLOATS) end
  return sort == "int" and dice:roll(-60, 300) or dice:roll(-40, 40) / 8
end

-- Chooses members. Returns them by sort as formats of an array and an index, and a function that declares them.
-- Each declaration has other kinds and offsets. Only `flat` members are sure to be named `mN` and not to overlap.
function records.members(dice, flat)
  local members, declarations = { int = {}, float = {} }, {}
  for at = 1, dice:roll(5) do
    local sort, name = (at == 1 or dice:roll(5) > 2) and "int" or "float", "m" .. at
    local text, paths = "$kind # ;", { "#" }
    local form = flat and 0 or dice:roll(10)
    if form == 1 then
      text, paths = "$kind #[3];", { "#[0]", "#[2]", dice:one_in(3) and "#[k & 1]" or "#[1]" }
    elseif form == 2 then
      text, paths = "struct { $kind p; $kind q; } #;", { "#.p", "#.q" }
    elseif form == 3 and dice:one_in(2) then
      text, members.overlap = "union { $kind #; $other u#; };", true
      table.insert(members.int, "%s[%s].u" .. name)
    elseif sort == "int" and dice:one_in(5) then
      text = "$kind # : $width;"
    end
    declarations[at] = { sort = sort, text = text:gsub("#", name) }
    for _, path in ipairs(paths) do table.insert(members[sort], "%s[%s]." .. path:gsub("#", name)) end
  end
  return members, function()
    local lines = {}
    for at, member in ipairs(declarations) do
      lines[at] = dice.fill(member.text, {
        kind = function() return dice:pick(KINDS[member.sort]) end,
        other = function() return dice:pick(KINDS.int) end,
        width = function() return dice:roll(8) end,
      })
    end
    local padding = dice:one_in(8) and ("char padding[%d];"):format(dice:roll(40)) or ""
    return ("struct %s { %s %s}"):format(dice:one_in(3) and "__attribute__((packed))" or "", table.concat(lines, " "), padding)
  end
end

-- An array of plain numbers, as `members` gives a record.
function records.scalar(dice)
  return { int = { "%s[%s]" }, float = {} }, function() return dice:pick(KINDS.int) end
end

-- Returns a function that gives each member of an array's elements, from `first` to `last`, a random value.
function records.filler(dice, members, rarely)
  local lines = {}
  for _, sort in ipairs { "int", "float" } do
    for _, member in ipairs(members[sort]) do
      lines[#lines + 1] = ("%s = number(dice, %q, %d)"):format(member:format("a", "i"), sort, rarely)
    end
  end
  local text = "local number, dice = ... return function(a, first, last) for i = first, last do local k = i %s end end"
  return load(text:format(table.concat(lines, " ")))(records.number, dice)
end

local ESCAPES = {}
for byte = 0, 255 do ESCAPES[string.char(byte)] = "\\" .. byte end

-- The bytes of native data as a string literal on one line.
function records.literal(data) return '"' .. ffi.string(data, ffi.sizeof(data)):gsub(".", ESCAPES) .. '"' end

return records
