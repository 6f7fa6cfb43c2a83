-- Makes a program that runs one loop over arrays, again and again. The first runs are alike, so that the later ones
-- meet code that has speculated: they bring other lengths, overlap, other types, extreme numbers and changed functions.
local ffi, body, records = require "ffi", require "body", require "records"

local LENGTH = 140

-- Ways to spell a loop over `i` from 1 to `n`, more or less.
local LOOPS = {
  { "for i = 1, n do" }, { "for i = 1, n do" }, { "for i = 1, n do" }, { "for i = 1, n do" }, { "for i = n, 1, -1 do" },
  { "for i = 0, n - 1 do" }, { "for i = 1, n, 3 do" }, { "for i = n, 1, -2 do" }, { "local i = 1 while i <= n do", "i = i + 1 end" },
  { "local i = n while i > 0 do", "i = i - 1 end" }, { "local i = 1 repeat", "i = i + 1 until i > n" },
  { "for row = 0, 1 do for column = 1, n // 2 do local i = row * (n // 2) + column", "end end" },
  { "n = math.max(n, 1) for j = math.maxinteger - n + 1, math.maxinteger do local i = j - (math.maxinteger - n)" },
  { "n = math.max(n, 0) for j = math.mininteger + n, math.mininteger + 1, -1 do local i = j - math.mininteger" },
  { "for i = 1, n, (k & 1) + 1 do" }, { "for i in ipairs(list) do if i > n then break end" },
}

-- What any program may have a little of. Most keep a loop out of lanes, or end a kernel early.
local EXTRAS = {
  { I = { "mix($I, $i)", "($I + scale)", "($I * GLOBAL)", "settings.offset" }, F = { "($F * scale)", "mix($F, $f)" } },
  { I = { "math.floor($F)", "math.ceil($f)", "($f // 1 | 0)", "(math.tointeger($f) or 0)" } },
  { I = { "math.fmod($I, $K)", "($I // $i)", "(math.ult($I, $i) and 1 or 0)" }, F = { "($F % $f)", "($F // 2)", "($F ^ 2)" } },
  { F = { "math.max($i, $F)", "math.min($F, 1)", "($C and 1 or 0.5)", "math.floor($f)" }, c = { "math.type($F) == 'float'" } },
  { K = { "0", "(-1)", "64", "math.maxinteger", "math.mininteger", "(1 << 31)", "(1 << 53)" }, X = { "(0 / 0)", "(1 / 0)", "2 ^ 63" } },
  { s = { "total = total + $F", "total = total + $F", "total = total - $F * $F" } },
  { s = { "sum = sum ~ $I", "at = at | $I", "sum = sum + $F", "sum = sum * 3 + $i", "total = math.max(total, $F)" } },
  { s = { "if $I & 31 == 9 then k = coroutine.yield(i, sum) or k end", "if $I & 63 == 5 then return sum, i end" } },
  { s = { "calls = calls + 1", "settings.last = $I", "if i == 50 then scale = $i end", "GLOBAL = $I & 7" } },
  { s = { "local @int = select(2, pcall(function() return $I // $i end)) if not math.type(#) then # = 0 end" } },
  { s = { "sum = sum + (point($I) + point($i)).x", "local @int = boxed[$i]", "boxed[$i] = $I" } },
  { s = { "list[i] = $F", "list[i] = $I" }, f = { "list[i]", "list[i]" } },
  { read = { "i - 1", "2 * i", "($IJ & 63) + 1", "k", "i // 2 + 1" }, reread = { "i - 1", "1", "i + 16", "i - 16" } },
  { write = { "i + 1", "2 * i", "n - i + 1", "i & 15 | 1" } },
}
local NATIVE_EXTRAS = {
  { I = { "bit.rshift($I, 8)", "bit.band($I, $i)", "bit.rol($I, 5)", "bit.arshift($I, $i)", "bit.bswap($I)", "bit.tobit($I)" } },
  { F = { "math.exp($F)", "math.log($F)", "math.sin($F)", "math.cos($F)" }, s = { "total = total + math.sin($F)" } },
  { s = { "$IW = $F", "a[i] = b[i]", "local @int = $IR $IW = # + 1" } },
}

local PRELUDE = [[
local scale, calls, settings, list = 2, 0, { offset = 5 }, {}
GLOBAL = 3
local function mix(p, q) if p > q then return p - q end return q + 1 end
local Point = {}
local function point(x) return setmetatable({ x = x }, Point) end
function Point.__add(p, q) return point(p.x + q.x) end
local boxed = setmetatable({}, { __index = function(_, key) return 4 end, __newindex = function() calls = calls + 1 end })
local function one() calls = calls + 1 return 1 end
local odd = setmetatable({}, { __add = one, __sub = one, __mul = one, __band = one, __lt = one, __le = one })
local function definite(v) if v ~= v then return 0.25 end return v end
]]

local CHANGES = { "scale = 0.5", "scale = 3", "GLOBAL = 1.5", "settings.offset = -1", "settings = { last = 1, offset = 2.0 }",
  "mix = math.max", "function Point.__add(p) return p end", "list[40] = 7", "list[50] = '3'", "list[60] = nil",
  "rawset(boxed, 2, 9)", "math.abs = function(v) return v end", "setmetatable(list, getmetatable(boxed))" }

local function numbers(dice, sort, count, rarely)
  local list = {}
  for at = 1, count do list[at] = ("%q"):format(records.number(dice, sort, rarely)) end
  return "{ " .. table.concat(list, ", ") .. " }"
end

-- Arrays of native records. Each kind of arrays gives the words for a body, its declarations, pairs of arguments
-- (the usual one first), and a statement that notes the memory.
local function native_arrays(dice, rarely)
  local words, declare = (dice:one_in(8) and records.scalar or records.members)(dice)
  local target = dice:one_in(12) and dice:pick { "ppc", "sparc", "ia32" }
  local maker, fill, types = target and ffi.target(target) or ffi, records.filler(dice, words, rarely), {}
  local text = { 'local ffi, bit = require "ffi", require "bit"', target and ("local C = ffi.target %q"):format(target) or "local C = ffi" }
  for at, name in ipairs { "first", "second", "other" } do
    types[at] = at == 2 and types[1] or declare()
    local count = at == 1 and 2 * LENGTH + 40 or LENGTH + 2
    local sample = maker.new(types[at] .. "[?]", count)
    fill(sample, 0, count - 1)
    text[#text + 1] = at == 2 and "local second = ffi.new(T, " .. count .. ")"
      or ("%s = C.typeof %q local %s = ffi.new(T, %d)"):format(at == 1 and "local T" or "T", types[at] .. "[?]", name, count)
    text[#text + 1] = ("ffi.copy(%s, %s, ffi.sizeof(%s))"):format(name, records.literal(sample), name)
  end
  local arguments = { "first + 20, second", "first + 20, first + 20", "first + 20, first + 19", "first + 20, first + 21",
    "first + 20, first + 28", "first + 20, first", "first + 20, first + 170", "first + 20, other", "other, second",
    "second, first", "first + 250, second", "first + 20, second + 70" }
  if not target and dice:one_in(8) then
    words.overlap = true
    arguments[2] = ("first + 20, ffi.cast(ffi.typeof(first + 0), ffi.cast('char *', first + 20) + %d)"):format(dice:roll(-9, 9))
    arguments[3] = "first + 20, ffi.cast(ffi.typeof(other + 0), first)"
  end
  -- A NaN's sign may differ between tiers, which is hidden from the transcript only where the bytes are a float's.
  words.stored = (target or words.overlap) and "definite(%s)" or "%s"
  return words, table.concat(text, "\n"), arguments, "note_bytes(ffi.string(first, ffi.sizeof(first)))",
    "note_bytes(ffi.string(second, ffi.sizeof(second))) note_bytes(ffi.string(other, ffi.sizeof(other)))"
end

-- Lua arrays of numbers, or of tables.
local function plain_arrays(dice, rarely)
  local words, text = { int = { "%s.p[%s]", "%s.q[%s]" }, float = { "%s.r[%s]" }, stored = "%s" }, {}
  local of_tables = dice:one_in(4)
  if of_tables then words.int, words.float = { "%s[%s].p", "%s[%s].q" }, { "%s[%s].r" } end
  for _, name in ipairs { "first", "second", "other" } do
    local p, q = numbers(dice, "int", LENGTH + 2, rarely), numbers(dice, name == "other" and "float" or "int", LENGTH + 2, rarely)
    local columns = ("{ p = %s, q = %s, r = %s }"):format(p, q, numbers(dice, "float", LENGTH + 2, rarely))
    text[#text + 1] = ("local %s = %s"):format(name, of_tables and "rows " .. columns or columns)
    local zero = of_tables and "@[0] = { p = 1, q = 2, r = 0.5 }" or "@.p[0], @.q[0], @.r[0] = 1, @.q[1], 0.5"
    text[#text + 1] = not dice:one_in(8) and zero:gsub("@", name) or nil
  end
  return words, table.concat(text, "\n"), { "first, second", "first, first", "first, other", "other, second", "second, first" },
    "note_all(first)", "note_all(second) note_all(other)"
end

local function add_forms(dice, forms, extras)
  for _, extra in ipairs(extras) do
    for name, templates in pairs(dice:one_in(10) and extra or {}) do
      forms[name] = table.move(templates, 1, #templates, #(forms[name] or {}) + 1, forms[name] or {})
    end
  end
end

-- `repeats` is how often the first runs are repeated, to make the loop hot without `--stress compile`.
return function(dice, is_native, repeats)
  local rarely = dice:pick { 8, 40, 40, 1000, 1 << 20 }
  local words, arrays, arguments, note_written, note_rest = (is_native and native_arrays or plain_arrays)(dice, rarely)
  words.forms = {}
  add_forms(dice, words.forms, EXTRAS)
  add_forms(dice, words.forms, is_native and NATIVE_EXTRAS or {})
  local head, tail = table.unpack(dice:pick(LOOPS))
  local text = { PRELUDE, arrays, "list = " .. numbers(dice, "float", LENGTH, rarely),
    "local function loop(a, b, n, k, x)", "local sum, total, best, at, least, seen, j = 0, 0.0, x, -1, k, false, 1",
    head, "do", body(dice, words), "end ::continue::", tail or "end", "return sum, total, best, at, least, seen", "end" }

  local k, x = dice:pick { 5, 200, 30000 }, records.number(dice, "float", 20)
  local function call(pair, n, k, x) return ("loop, %s, %d, %s, %s"):format(pair, n, k, x) end
  local function usual() return call(arguments[1], dice:roll(64, LENGTH), k, ("%q"):format(x)) end
  if repeats > 1 then text[#text + 1] = ("warm(%d, %s)"):format(repeats, usual()) end
  for round = 1, 10 do
    local run, change = usual(), round > 3 and dice:roll(12) or 0
    if change == 1 then
      text[#text + 1] = dice:pick(CHANGES)
    elseif change == 2 then
      run = call(arguments[1], dice:roll(64, LENGTH), ("%q"):format(records.number(dice, "int", 1)), ("%q"):format(records.number(dice, "float", 1)))
    elseif change == 3 and round > 6 then
      run = call(arguments[1], dice:roll(64, LENGTH), dice:pick { k, "2.0", "0.5", "'4'", "odd" }, dice:pick { "1", "0.5", "odd", "nil" })
    elseif change == 4 then
      run = call(arguments[1], LENGTH + dice:roll(200), k, 1.5)
    elseif change > 4 then
      run = call(change > 8 and dice:pick(arguments) or arguments[1], dice:roll(-1, LENGTH), k, -2.5)
    end
    text[#text + 1] = ("run(%s) %s"):format(run, note_written)
  end
  text[#text + 1] = "note(scale, calls, settings.last, GLOBAL) note_all(list) " .. note_rest
  return table.concat(text, "\n")
end
