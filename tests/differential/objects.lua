-- Makes a program of functions over objects, aimed at what speculation gets wrong: types that change, objects that
-- escape on some paths only, metamethods, errors and yields in mid-loop, and extreme numbers.

local NATIVE = [[
local ffi, bit = require "ffi", require "bit"
local Vec
Vec = ffi.metatype(ffi.typeof "struct { double x; float y; int16_t z; }", {
  __add = function(a, b) return Vec(a.x + b.x, a.y - b.y, a.z + 1) end,
  __index = { get = function(v) return v.z end, bump = function(v, by) v.x = v.x + by return v end },
  __lt = function(a, b) return a.x < b.x end,
  __call = function(v, by) return v.y + by end,
})
local Cells = ffi.typeof "struct %s { %s a; %s b; %s c; }[?]"
local cells, others = Cells(9, { { 1, 2, 3 } }), Cells(9, { { 4, 0, 7 }, { 9, 8, 1 } })
local Flat = ffi.typeof "struct { double x; float y, z; }"
local Both = ffi.typeof("struct { $ first, second; int16_t more[2]; int32_t last; }", Flat)
local spare = Both()
local function flat(x, y) return Flat(x, y, 1) end
local function both(a, b) return Both(a, b) end
local function clone(whole) return Both(whole) end
local function wipe(size) ffi.copy(cells, others, size) ffi.fill(others + 8, size // 2) end
]]

local PLAIN = [[
local Vector = { __index = { get = function(v) return v.z end, bump = function(v, by) v.x = v.x + by return v end } }
local function Vec(x, y, z) return setmetatable({ x = x, y = y, z = z }, Vector) end
function Vector.__add(a, b) return Vec(a.x + b.x, a.y - b.y, a.z + 1) end
local cells = { [0] = { a = 1, b = 2, c = 3 }, { a = 4, b = 0, c = 7 }, { c = 9, b = 8, a = 1 }, { a = 0.5, b = 1, c = 2 } }
local others = setmetatable({}, { __index = function(_, at) return cells[at % 4] end })
function Vector.__lt(a, b) return a.x < b.x end
function Vector.__call(v, by) return v.y + by end
local function flat(x, y) return { x = x, y = y, z = 1 } end
local function both(a, b) return { first = a, second = b, more = { [0] = 0, 0 } } end
local function clone(whole) return both(whole.first, whole.second) end
local function wipe(size) rawset(others, size, cells[1]) end
local spare = both(flat(0, 0), flat(0, 0))
]]

local PRELUDE = [[
local round = 0
local Base = {}
Base.__index = Base
function Base:get() return self.x end
function Base:bump(by) self.x = self.x + by return self end
Base.z = 7
local Derived = setmetatable({}, Base)
Derived.__index = Derived
function Derived:get() return self.y, self.x end
Base.__add = function(a, b) return setmetatable({ x = a.x + b.x, y = a.y }, Base) end
Derived.__add = function(a, b) note(a.x) return b end
local Odd = { __index = function(_, key) return Base[key] or #key end, __add = Base.__add, __eq = function() return true end }
for _, class in ipairs { Base, Derived, Odd } do
  function class.__lt(a, b) return a.x + 0 < b.x end
  function class.__len(a) return a.x * 2 end
  function class.__concat(a, b) return b end
  function class.__call(self, ...) return self.x + select("#", ...), ... end
end
local New = setmetatable({}, { __call = function(_, ...) local x, y = ... return setmetatable({ x = x + 0, y = y }, Base) end })
local function sum(...) local all = 0 for at = 1, select("#", ...) do all = all + select(at, ...) end return all end
local function pass(f, ...) return f(...) end
local function turn(first, ...) if first == 2 then return ... end return first * 1, ... end
local keys = { [0] = "x", "x", "y", "z", "x", "y", "w" }
local list, mixed = { 1, 2, 3, 4, 5, 6 }, { 0.5, 2, -3, 4.25 }
local proxy = setmetatable({}, {
  __index = function(_, at) return (list[at] or 0) + 1 end,
  __newindex = function(_, at, value) list[at] = value * 1 end,
})
local kept, count, scale = { x = 1, y = 2 }, 0, 2
total, shared = 0, setmetatable({ x = 3, y = 4 }, Derived)
local objects = { { x = 1, y = 2 }, setmetatable({ x = 2, y = 0.5 }, Base), setmetatable({ y = 1, x = 5 }, Derived),
  setmetatable({ x = 4 }, Odd), Vec(1, 2, 3), setmetatable({ x = 1, y = 2, w = 3 }, { __index = Derived }) }
]]

local NUMBERS = { "3", "-2", "0", "0.5", "-0.0", "0 / 0", "1e300", "math.maxinteger", "math.mininteger", "2 ^ 53", "'7'", "false" }
local CHANGES = { "function Base:get() return -1 end", "scale = 0.5", "Derived.z = 1.5", "function Derived:bump() return self end",
  "setmetatable(shared, Base)", "Base.z = nil", "Derived.__index = Base", "math.abs = math.floor", "shared.x = nil" }
local KINDS = { "uint8_t", "int8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "float", "double" }

-- `repeats` is how often the first call is repeated, to make it hot without `--stress compile`.
return function(dice, is_native, repeats)
  local fill = dice.fill
  local function random(n) return dice:roll(n) end
  local function pick(choices) return dice:pick(choices) end

  local scope, functions, depth, names, loops, parts = {}, {}, 0, 0, 0, {}
  local is_vararg
  local function fresh(kind)
    names = names + 1
    scope[#scope + 1] = { name = kind:sub(1, 1) .. names, kind = kind }
    return scope[#scope].name
  end
  local function variable(kind, otherwise)
    local found = {}
    for _, v in ipairs(scope) do if v.kind == kind then found[#found + 1] = v.name end end
    return #found > 0 and pick(found) or otherwise
  end
  local function expand(leaves, branches)
    depth = depth + 1
    local text = fill(pick(random(depth) <= 2 and depth < 6 and branches or leaves), parts)
    depth = depth - 1
    return text
  end

  function parts.n() return variable("number", "count") end
  function parts.o() return variable("object", "kept") end
  function parts.i() return variable("index", "1") end
  function parts.f() return variable("function", "math.abs") end
  function parts.g() return #functions > 0 and pick(functions) or "note" end
  function parts.field() return pick { "x", "x", "y", "z" } end
  function parts.member() return pick { "a", "b", "c" } end
  function parts.letter() return fill("($i > 2 and '$member' or 'b')", parts) end
  function parts.b() return variable("both", "spare") end
  function parts.rest() return is_vararg and pick { "sum(...)", "select('#', ...)", "(... or 0)" } or "count" end
  function parts.array() return pick { "cells", "cells", "others", is_native and "(cells + 2)" or "others" } end
  function parts.N()
    return expand({ "$n", "$n", "$n", "$i", "1", "2", "0", "0.5", "(-3)", "255", "scale", "round", "$o.x", "total" }, {
      "$N + $N", "($N - $N)", "$N * $N", "($N) / ($N)", "($N) // 3", "($N) % 7", "($N) % ($i + 1)", "-($N)", "($N) ^ 2",
      "($i << $i)", "($i & $i ~ 5)", "math.max($N, $N)", "math.min($N, 2)", "math.abs($N)", "math.floor($i / 2)",
      "math.sqrt($N)", is_native and "bit.rshift($i * 1000, 3)" or "$i",
      "($C and $N or $N)", "(($O).$field or 0)", "($o:get() or 0)",
      "(list[$i] or 0)", "(mixed[$i] or -1)", "#mixed", "$array[$i].$member", "$f($N)", "(select(2, $N, $N))",
      "(tonumber(($g($N, $N, $O))) or 0)", "({ $N, $N })[2]", "(('abc'):byte($i) or 0)", "#($i .. 'x')", "select('#', $g($N, $N, $O))",
      "(rawget(kept, 'x') or 0)", "(table.unpack({ $N, $N }, 2))",
      "sum($N, $N)", "sum(turn($N, $i, $N))", "(pass($f, $N))", "(select($i % 3 + 1, $N, 1, $N))", "#{ $N, turn($N, 1) }",
      "table.pack(turn($N)).n", "sum(table.unpack(mixed, 1, $i % 5))", "$rest", "proxy[$i]", "(list[$i / 2] or 0)",
      "($o[keys[$i] or 'x'] or 0)", "$array[$i][$letter]", "(New($N, 1)($N))", "#New($N, 2)", "Vec($i, 1, 2)($N)",
      "($B).first.x", "($B).second.$field", "($B).more[$i % 2]",
    })
  end
  function parts.O()
    return expand({ "$o", "$o", "$o", "kept", "shared" }, {
      "{ x = $N, y = $N }", "setmetatable({ x = $N, y = 1 }, Base)", "setmetatable({ y = $N, x = 2 }, Derived)",
      "setmetatable({ x = $N, y = 0 }, { __index = Base })", "Vec($N, $N, $i)", "Vec($i, 1, 2) + Vec($N, 2, 3)",
      "setmetatable({ x = $N, y = 1 }, Base) + $o", "($C and $O or $O)", "$o", "New($N, $N)", "(New(1, 2) .. $O)",
      "(pass(New, turn($N, $N, 1)))", "($B).second",
    })
  end
  function parts.B()
    return expand({ "$b", "$b", "spare" }, { "both(flat($N, $N), flat($i, 2))", "clone($B)", "both(($B).second, flat(1, $N))" })
  end
  function parts.C()
    return expand({ "$n < $n", "$i == 2", "round > 9", "round % 2 == 0", "$n == $n", "$o == $o", "$o.w" }, {
      "$N < $N", "$N >= $N", "$N ~= $N", "($C and $C)", "($C or $C)", "not ($C)", "type($O) == 'table'",
      "math.type($N) == 'float'", "New($N, 1) < $O", "$O == $O", "Vec($N, 1, 1) > Vec($i, 2, 2)",
    })
  end

  local nesting = 0
  local function block(declare)
    local outer, lines = #scope, {}
    nesting = nesting + 1
    local head = declare and declare()
    for _ = 1, random(nesting > 1 and 2 or 4) do lines[#lines + 1] = parts.S() end
    nesting = nesting - 1
    for at = #scope, outer + 1, -1 do scope[at] = nil end
    return (head or "") .. ";\n" .. table.concat(lines, ";\n") .. "\n"
  end
  local function loop(head, kinds, tail)
    loops = loops + 1
    local text = block(function()
      local template, declared = fill(head, parts), {}
      for at, kind in ipairs(kinds) do declared[at] = fresh(kind) end
      return (template:gsub("@(%d)", function(at) return declared[tonumber(at)] end))
    end)
    loops = loops - 1
    return text .. (tail or "end")
  end
  local function declaration(kind, value)
    local text = fill(value, parts)
    return "local " .. fresh(kind) .. " = " .. text
  end

  local simple = {
    "$n = $N", "$n = $n + $N", "$n, $n = $N, $N", "$o = $O", "$o.$field = $N", "kept = $C and { x = $N, y = 1 } or kept",
    "note($N)", "note($o:get())", "list[$i] = $N", "$array[$i].$member = $N", "count = count + 1", "total = $N",
    "if round == 14 and $C then error('raised', 0) end", "if round % 5 == 0 then coroutine.yield($N) end",
    "if type($o) == 'table' then local t = $o; if type(t) == 'table' then t.w = $C end end", "shared:bump($i)",
    "if $C then return $N, $O end", "if round > 6 and $C then return $g($N, $N, $O) end", "note(pcall($g, $N, $N, $O))",
    "note(pass($g, $N, $N, $O, $N, $i))", "proxy[$i] = $N", "$o[keys[$i] or 'y'] = $N", "$array[$i][$letter] = $N",
    "$b.first.$field = $N", "$b.second = ($B).first", "$b.more[1] = $i", "spare = $C and $B or spare", "wipe($i)",
  }
  local compound = {
    function() return declaration("number", "$N") end,
    function() return declaration("number", "$N") end,
    function() return declaration("object", "$O") end,
    function() return declaration("object", "$O") end,
    function() return declaration("both", "$B") end,
    function()
      local outer = is_vararg
      is_vararg = false
      local text = declaration("function", "function(v) $n = $n + 1; return v + $N end")
      is_vararg = outer
      return text
    end,
    function() return fill("if $C then", parts) .. block() .. "end" end,
    function() return fill("if $C then", parts) .. block() .. "else" .. block() .. "end" end,
    function() return loop("for @1 = 1, " .. random(5) .. " do", { "index" }) end,
    function() return loop("for @1 = round % 7, 0, -2 do", { "index" }) end,
    function() return loop("for @1 = 0.5, 2 do", { "number" }) end,
    function() return loop("for @1, @2 in ipairs(mixed) do", { "index", "number" }) end,
    function() return loop("for @1, @2 in pairs { $N, 2, $N } do", { "index", "number" }) end,
    function() return loop("for @1 in function(last, at) if at < last then return at + 1 end end, 3, 0 do", { "index" }) end,
    function() return loop("do local @1 = 0 while @1 < 4 do @1 = @1 + 1", { "index" }, "end end") end,
    function() return loop("do local left = 3 repeat left = left - 1 do", {}, "end until left == 0 end") end,
    function()
      names = names + 1
      local label = "l" .. names
      return loop("do local left = 3 if $C then goto " .. label .. "b end ::" .. label .. ":: do", {},
        ("end ::%sb:: left = left - 1 if left > 0 then goto %s end end"):format(label, label))
    end,
    function() return "for _ = 1, 3 do " .. fill("if $C then break end", parts) .. block() .. "end" end,
    function() return "do local _ <close> = setmetatable({}, { __close = function() count = count + 1 end })" .. block() .. "end" end,
  }
  function parts.S()
    if random(2) == 1 or nesting > 3 then return fill(pick(simple), parts) end
    return compound[random(loops >= 2 and 8 or #compound)]()
  end

  local packing = pick { "", "__attribute__((packed))" }
  local text = { is_native and NATIVE:format(packing, pick(KINDS), pick(KINDS), pick(KINDS)) or PLAIN, PRELUDE }
  for at = 1, random(2) do
    text[#text + 1] = block(function()
      local parameters = table.concat({ fresh "number", fresh "number", fresh "object" }, ", ")
      is_vararg = random(3) == 1
      return ("local function work%d(%s%s)"):format(at, parameters, is_vararg and ", ..." or "")
    end) .. "return count\nend"
    functions[at] = "work" .. at
  end
  -- The first rounds are alike, so that the later ones meet code that has speculated.
  local work, usual = functions[#functions], random(6)
  if repeats > 1 then text[#text + 1] = ("warm(%d, %s, 2, 3, objects[%d])"):format(repeats * 20, work, usual) end
  for round = 1, 16 do
    local variety = round < 5 and 1 or round < 10 and 4 or #NUMBERS
    local object = random(variety) == 1 and usual or random(6)
    text[#text + 1] = round > 7 and random(4) == 1 and pick(CHANGES) or nil
    text[#text + 1] = ("round = %d run(%s, %s, %s, objects[%d])"):format(round, work, NUMBERS[random(variety)], NUMBERS[random(variety)], object)
  end
  for at = 0, 3 do text[#text + 1] = ("note(cells[#].a, cells[#].b, cells[#].c, others[#].a, others[#].b)"):gsub("#", at) end
  text[#text + 1] = "note(kept.x, kept.y, count, total, shared.x, spare.first.x, spare.second.y, spare.more[1], table.unpack(list, 0, 8))"
  -- `lua5.4` adds a literal zero that it should subtract, which shows on a negative zero.
  return (table.concat(text, "\n"):gsub(" %- 0%)", " - #'')"))
end
