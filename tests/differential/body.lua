-- Makes the body of a loop over `i`, which writes the array `a` and reads that and `b`.
--
-- In scope are the integers `n` and `k`, the float `x`, and the results `sum`, `best`, `at`, `least` and `seen`.
-- `words` adds what depends on the program around it:
--   int, float   the members of each sort, as formats that take an array and an index
--   stored       a format for a float that is about to be stored
--   forms        more templates, under the names in FORMS
-- In a template, `@name` declares a local of that sort, and `#` is that local again.

local FORMS = {
  -- Leaves, and then operations.
  i = { "$IR", "$IR", "$IR", "$iv", "$iv", "$K" },
  f = { "$FR", "$FR", "$fv", "($i * 0.5)", "$X" },
  K = { "1", "2", "3", "7", "(-3)", "255", "256", "70000" },
  X = { "0.5", "2.0", "(-0.0)", "0.0", "(-1.25)", "1e10" },
  I = { "($I + $I)", "($I - $I)", "($I * $I)", "($I & $I)", "($I | $i)", "($I ~ $I)", "(~$I)", "(-$I)", "($I >> ($I & 15))",
    "($I >> 4)", "($I << 3)", "($I << $i)", "math.max($I, $I)", "math.min($I, $I)", "math.abs($I)", "($I % 10)", "($I // 3)",
    "($I // 8)", "($I % 16)", "($I // $K)", "($I % $K)", "($I % ($i + 9))", "($I // ($i | 1))", "($C and $I or $I)" },
  F = { "($F + $F)", "($F - $F)", "($F * $F)", "($F / $F)", "($I / $i)", "($F + $I)", "(-$F)", "math.max($F, $F)",
    "math.min($F, $F)", "math.abs($F)", "math.sqrt($F)", "($C and $F or $F)" },
  c = { "$I < $i", "$I <= $i", "$I > $i", "$I ~= $i", "$I & 1 == 0", "$F < $f", "$F >= $f", "$F == $f", "$F > $i" },
  C = { "($C and $C)", "($C or $C)", "($C and not ($C))" },
  -- Statements, and then those that hold others.
  s = { "$IW = $I", "$IW = $I", "$IW = $I", "$FW", "$FW", "$FW", "local @int = $I", "local @int = $I", "local @float = $F",
    "sum = sum + $I", "sum = sum - $I", "$BEST", "$LEAST", "$INNER", "$EXIT" },
  S = { "if $C then\n$B\nend", "if $C then\n$B\nelse\n$B\nend", "if $C then\n$B\nelseif $C then\n$B\nend" },
  BEST = { "do local v = $F if v < best then best, at = v, i end end", "do local v = $F if v >= best then best, at = v, i end end",
    "do local v = $F if v > best then best, at = v, i end end", "best = math.min(best, $F)" },
  LEAST = { "least = math.min(least, $I)", "least = $I", "do local v = $I if v <= least then least, seen = v, true end end" },
  INNER = { "local @int = $I for j = 1, $i & 3 do # = # * 3 + $IJ end",
    "local @int = $I & 255 while # < 300 and # & 3 ~= 0 do # = ($i & 4) + # + 1 end",
    "local @int = $I & 63 if $C then # = # + $I end",
    "local @float = $f for j = 1, 5 do # = # * 0.5 + $IJ if # > 90 then break end end" },
  EXIT = { "if $I & 63 == 17 then break end", "if $I & 63 == 17 then error(i) end", "if $C then goto continue end" },
  read = { "i", "i", "i", "i", "i", "i + 1", "n - i", "2", "i * 7 % 16 + 1" },
  reread = { "i", "i", "i", "i + 1" },
  write = { "i" },
}

return function(dice, words)
  local scope, names, depth, nesting, used, parts = { int = { "i", "k" }, float = { "x" } }, 0, 0, 0, {}, {}

  local function template(name)
    local own, more = FORMS[name], words.forms[name] or {}
    local at = dice:roll(#own + #more)
    return own[at] or more[at - #own]
  end
  local function expand(name) return dice.fill(template(name), parts) end
  for name in pairs(FORMS) do parts[name] = function() return expand(name) end end

  local function expression(leaf, operation)
    return function()
      depth = depth + 1
      local text = expand(depth <= 2 and not dice:one_in(3) and operation or leaf)
      depth = depth - 1
      return text
    end
  end
  parts.I, parts.F, parts.C = expression("i", "I"), expression("f", "F"), expression("c", "C")

  local function read(sort)
    local member = dice:pick(words[sort])
    return dice:one_in(4) and member:format("a", parts.reread()) or member:format("b", parts.read())
  end
  local function written(sort) return dice:pick(words[sort]):format("a", parts.write()) end
  function parts.IR() return read "int" end
  function parts.FR() return #words.float > 0 and read "float" or "x" end
  function parts.IJ() return dice:pick(words.int):format("b", "j") end
  function parts.IW() return written "int" end
  function parts.FW()
    return #words.float > 0 and written "float" .. " = " .. words.stored:format(parts.F()) or parts.IW() .. " = " .. parts.I()
  end
  function parts.iv() return dice:pick(scope.int) end
  function parts.fv() return dice:pick(scope.float) end

  local function statement()
    local form = template(nesting < 3 and dice:one_in(4 * nesting) and "S" or "s")
    -- A second way of updating one of these would keep most loops out of lanes.
    if form == "$BEST" or form == "$LEAST" then form, used[form] = used[form] and "$IW = $I" or form, true end
    local text = dice.fill(form, parts)
    local sort = not text:find "\n" and text:match "@(%a+)"
    if not sort then return text end
    names = names + 1
    table.insert(scope[sort], "v" .. names)
    return (text:gsub("@%a+", "#"):gsub("#%f[^%a#]", "v" .. names))
  end

  function parts.B()
    local ints, floats, lines = #scope.int, #scope.float, {}
    nesting = nesting + 1
    for at = 1, dice:roll(nesting == 1 and 4 or 2) do lines[at] = statement() end
    nesting = nesting - 1
    scope.int, scope.float = table.move(scope.int, 1, ints, 1, {}), table.move(scope.float, 1, floats, 1, {})
    return table.concat(lines, "\n")
  end

  return parts.B()
end
