-- Loops to write out, and C programs that call them.
--
--   trufa --emit ... loops.lua LAYOUT            runs each loop until it has been written out
--   trufa --tier interpreter loops.lua LAYOUT DIR [gpu]
--                                                prints a C program that calls what is in DIR through the headers, and
--                                                compares each byte and result with the interpreter's
--
-- LAYOUT is "host", or the machine that the types are declared for.
local layout, folder, is_gpu = ...
local root = arg[0]:match "^(.*)tests/export/"
package.path = root .. "benches/workloads/?.lua"
local host = require "ffi"
local ffi = layout == "host" and host or host.target(layout)
package.loaded.ffi = ffi

local N = 203
local int = math.random
local function float(low, high) return low + (high - low) * math.random() end

-- A workload's text as far as the end of the function that has its hot loop.
local function workload(name, hot)
  local text = assert(io.open(root .. "benches/workloads/" .. name .. ".lua")):read "a"
  return text:match("^(.-local function " .. hot .. "%(.-\nend\n)") .. "return " .. hot
end

-- `loop` is a pattern for the loop's line. `results` are what the function returns, with their values before the loop.
-- `members` are checked through the header's own declaration of `type`.
local cases = {
  { name = "particles", source = workload("particles", "step"), type = "Particle", members = { "vel.y", "drag", "bounces" },
    arguments = { "particles", "n", "dt" }, arrays = { "particles" }, values = { dt = 0.25 },
    fill = function(p) p.pos.y, p.vel.x, p.vel.y, p.drag = float(0, 3), float(-5, 5), float(-9, 1), float(0, 0.02) end },
  { name = "blend", source = workload("blend", "blend"), type = "Pixel", members = { "g" },
    arguments = { "canvas", "layer", "n", "opacity" }, arrays = { "canvas", "layer" }, values = { opacity = 171 },
    fill = function(p) p.r, p.g, p.b, p.a = int(0, 255), int(0, 255), int(0, 255), int(0, 255) end },
  { name = "escape", source = workload("escape", "escape"), type = "Sample", members = { "steps" },
    arguments = { "samples", "n", "limit" }, arrays = { "samples" }, values = { limit = 40 },
    fill = function(s) s.re, s.im = float(-2, 0.6), float(-1.3, 1.3) end },
  { name = "packets", source = workload("packets", "filter"), type = "Packet", members = { "version", "dscp", "source" },
    arguments = { "packets", "n", "blocked_net" }, arrays = { "packets" }, values = { blocked_net = 3 },
    results = { { "accepted", 0 }, { "bytes", 0 } },
    fill = function(p)
      p.version, p.header_words, p.dscp, p.length = int(0, 4) == 0 and 6 or 4, int(5, 15), int(0, 63), int(64, 1500)
      p.ttl, p.protocol, p.source, p.port = int(0, 9), int(0, 2) == 0 and 17 or 6, int(0, 1 << 31), int(0, 2047)
    end },
  { name = "gravity", type = "Body", members = { "vz" },
    source = workload("gravity", "advance"):gsub("  for i = 0, n %- 1 do\n[^\n]*\n    a.x, a.y.-  end\n", ""),
    arguments = { "bodies", "n", "dt" }, arrays = { "bodies" }, values = { dt = 0.01, n = 50 },
    fill = function(b) b.x, b.y, b.z, b.mass = float(-10, 10), float(-10, 10), float(-10, 10), float(0.1, 1) end },
  { name = "heat", source = workload("heat", "diffuse"), loop = "for col", type = "Cell", members = { "heat" },
    arguments = { "next", "grid", "width", "height" }, arrays = { "next", "grid" }, iterations = 62,
    values = { width = 64, height = 3, row = 1, col_first = 1, col_last = 62 },
    fill = function(c) c.heat, c.conduction = float(0, 100), float(0.05, 0.24) end },
  { name = "orders", source = workload("orders", "revenue"), type = "Line", members = { "quantity" },
    arguments = { "lines", "n", "from_day", "discount" }, arrays = { "lines" }, values = { from_day = 100, discount = 2 },
    results = { { "total", 0 }, { "heaviest", 0.0 } },
    fill = function(l)
      l.ship_day, l.cents, l.quantity, l.discount, l.weight = int(0, 600), int(100, 1e6), int(1, 40), int(0, 4), float(0, 500)
    end },
  { name = "options", source = workload("options", "price"), type = "Option", members = { "price" },
    arguments = { "options", "n", "rate" }, arrays = { "options" }, values = { rate = 0.03 },
    fill = function(o)
      o.spot, o.strike, o.years, o.vol, o.is_call = float(50, 150), float(50, 150), float(0.1, 3), float(0.1, 0.6), int(2) == 1
    end },
}

ffi.cdef "typedef struct { int8_t small; int64_t wide; double real; uint16_t pair[2]; } Item;"
local function item_case(case)
  case.type, case.members, case.arrays = "Item", { "small", "wide", "pair[1]" }, case.arrays or { "items" }
  case.fill = function(item)
    item.small, item.wide, item.real, item.pair[1] = int(-3, 3) * 2 - 1, int(0) >> int(0, 60), float(-1e3, 1e3), int(0, N - 1)
  end
  cases[#cases + 1] = case
end

item_case { name = "outside", arguments = { "items", "n", "double" }, values = { double = true, scale = 1.5 }, source = [[
  local items, settings = nil, { scale = 0.5 }
  local function run(n, double)
    for i = 0, n - 1 do
      local real = items[i].real * settings.scale
      items[i].real = double and real * 2 or math.floor(real) + 0.0
    end
  end
  return function(given, n, double)
    items, settings.scale = given, 1.5
    run(n, double)
  end]], vary = function(values, round) values.double = round % 2 == 0 end }
item_case { name = "division", loop = "while", arguments = { "items", "n", "divisor" }, values = { divisor = -7 }, source = [[
  return function(items, n, divisor)
    local i = 0
    while i < n do
      items[i].wide = items[i].wide // items[i].small + items[i].wide % divisor + items[i].wide // 1000
      i = i + 1
    end
  end]] }
item_case { name = "falling", loop = "for", arguments = { "items", "n" }, iterations = (N + 2) // 3,
  values = { i_first = N - 1, i_last = (N - 1) % 3 }, results = { { "least", math.huge }, { "where", -1 } }, source = [[
  return function(items, n)
    local least, where = math.huge, -1
    for i = n - 1, 0, -3 do
      local near = math.sin(items[items[i].pair[1] ].real)
      if near < least then least, where = near, i end
    end
    return least, where
  end]] }
item_case { name = "pointer", arguments = { "items", "n" }, pointers = true, source = [[
  return function(items, n)
    for i = 0, n - 1 do items[i].real = math.sqrt(math.abs(items[i].wide + 0.0)) end
  end]] }
item_case { name = "search", arguments = { "items", "n", "last" }, values = { last = 150 }, iterations = 151,
  results = { { "odd", 0 } }, source = [[
  return function(items, n, last)
    local odd = 0
    for i = 0, n - 1 do
      if (i ~ last + 1) == 0 then break end
      odd = odd ~ items[i].wide
    end
    return odd
  end]] }

local function prepare(case, round)
  local values = { n = N, i_first = 0 }
  for name, value in pairs(case.values or {}) do values[name] = value end
  values.i_last = values.i_last or values.n - 1
  if case.vary then case.vary(values, round) end
  for _, name in ipairs(case.arrays) do
    local array = ffi.new(case.type .. "[?]", N)
    for i = 0, N - 1 do case.fill(array[i]) end
    values[name] = case.pointers and ffi.cast(case.type .. " *", array) or array
    values[name .. "_length"], values[name .. "_size"] = N, N * ffi.sizeof(case.type)
  end
  return values
end

local function call(case, values)
  local arguments = {}
  for position, name in ipairs(case.arguments) do arguments[position] = values[name] end
  return { case.run(table.unpack(arguments)) }
end

for _, case in ipairs(cases) do case.run = assert(load(case.source, "@" .. case.name .. ".lua"))() end
math.randomseed(6)
if not folder then
  for _, case in ipairs(cases) do
    for round = 1, 30 do call(case, prepare(case, round)) end
  end
  return
end

local function literal(value)
  if math.type(value) == "float" then return value == math.huge and "__builtin_inf()" or ("%a"):format(value) end
  return type(value) == "boolean" and (value and "1" or "0") or ("(int64_t)0x%xULL"):format(value)
end

local function bytes(case, array)
  local text = host.string(array, N * ffi.sizeof(case.type))
  return '"' .. text:gsub(".", function(byte) return ("\\x%02x"):format(byte:byte()) end) .. '"'
end

local function put(format, ...) print(format:format(...)) end

-- The C for each of the parameters that a header lists.
local function passing(list, case, values)
  local passed = {}
  for stars, name in list:gmatch "(%*?)([%w_]+)[,;)]+ +//" do
    local array, value = name:gsub("_start$", ""), values[name:gsub("_$", "")]
    local own = type(values[array]) == "cdata" and "(void *)" .. array or value == nil and name
    for _, result in ipairs(case.results or {}) do
      if result[1] == name then own = stars == "*" and "&" .. name or name end
    end
    passed[#passed + 1] = own or literal(value)
  end
  return table.concat(passed, ", ")
end

local function call_in_c(entry, header, case, values)
  if not is_gpu then
    return put("  int64_t done = %s(%s);", entry, passing(header:match("\nint64_t " .. entry .. "(%(.-\n\n)"), case, values))
  end
  local members = header:match("struct " .. entry .. "_arguments {(.-)};")
  local types = members:gsub("[%w_]+; //[^\n]*", ","):gsub(",%s*$", "")
  put("  static struct %s_row rows[512];\n  int64_t chunk = 3, work_items = 512;\n  void %s(%s);", entry, entry, types)
  put("  for (work_item = work_items - 1; work_item >= 0; work_item--) %s(%s);", entry, passing(members, case, values))
  put("  int64_t done = %s_finish(%s);", entry, passing(header:match(entry .. "_finish(%(.-\n{)"), case, values))
end

put [[
#include <stdio.h>
#include <string.h>
static int work_item;
int group_id(void) { return work_item / 256; }
int member_id(void) { return work_item %% 256; }
#define CHECK(condition) if (!(condition)) printf("%%s: %%.60s\n", __func__, #condition)]]
for _, case in ipairs(cases) do
  local before = case.source:sub(1, (case.source:find(case.loop or "for i")))
  local entry, values = case.name .. "_" .. select(2, before:gsub("\n", "")) + 1, prepare(case, 0)
  local file = io.open(folder .. "/" .. entry .. ".h")
  case.is_written = file ~= nil
  if file then
    put('#include "%s.h"\nstatic void check_%s(void) {', entry, case.name)
    for _, name in ipairs(case.arrays) do
      put("  static struct %s_%s %s[%d];", entry, case.type, name, N)
      put("  CHECK(sizeof %s == %d);\n  memcpy((void *)%s, %s, sizeof %s);", name, values[name .. "_size"], name, bytes(case, values[name]), name)
    end
    for _, result in ipairs(case.results or {}) do
      put("  %s %s = %s;", math.type(result[2]) == "float" and "double" or "int64_t", result[1], literal(result[2]))
    end
    call_in_c(entry, file:read "a", case, values)
    put("  CHECK(done == %d);", case.iterations or values.n)
    for position, result in ipairs(call(case, values)) do put("  CHECK(%s == %s);", case.results[position][1], literal(result)) end
    for _, name in ipairs(case.arrays) do
      put("  CHECK(memcmp((void *)%s, %s, sizeof %s) == 0);", name, bytes(case, values[name]), name)
      for _, member in ipairs(case.members) do
        put("  CHECK(%s[41].%s == %s);", name, member, literal(load("return (...)[41]." .. member)(values[name])))
      end
    end
    put('  puts("%s");\n}', case.name)
  end
end
put "int main(void) {"
for _, case in ipairs(cases) do
  if case.is_written then put("  check_%s();", case.name) end
end
put "}"
