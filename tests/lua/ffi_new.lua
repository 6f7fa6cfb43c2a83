-- Making native data: initializers, sizes, types, metatypes and finalizers.
local ffi = require "ffi"
local fails = dofile(arg[0]:match "^(.-)[^/]*$" .. "../support/fails.lua")

ffi.cdef [[
  struct pair { int a, b; };
  union either { int i; double d; };
  struct nest { int x; struct pair y; };
]]

local function list(array)
  local items = {}
  for index = 0, #array - 1 do items[index + 1] = array[index] end
  return table.concat(items, " ")
end

assert(list(ffi.new "int[3]") == "0 0 0" and list(ffi.new("int[3]", 7)) == "7 7 7")
assert(list(ffi.new("int[3]", 1, 2)) == "1 2 0" and list(ffi.new("int[?]", 3, 9)) == "9 9 9")
assert(list(ffi.new("int[3]", {})) == "0 0 0" and list(ffi.new("int[3]", { 1 })) == "1 1 1")
assert(list(ffi.new("int[3]", { [0] = 1, 2 })) == "1 2 0" and list(ffi.new("int[?]", 3, { 1 })) == "1 0 0")
assert(list(ffi.new("char[4]", "ab")) == "97 98 0 0" and list(ffi.new("char[2]", "abc")) == "97 98")
assert(list(ffi.new("int[2]", ffi.new("int[2]", 4, 5))) == "4 5" and ffi.new("int[2][2]", { { 1, 2 }, { 3 } })[1][1] == 3)
fails("too many initializers for 'int [2]'", ffi.new, "int[2]", 1, 2, 3)
fails("too many initializers", ffi.new, "int[2]", { 1, 2, 3 })
fails("too many initializers for 'struct pair'", ffi.new, "struct pair", 1, 2, 3)
fails("too many initializers", ffi.new, "union either", 1, 2)

local function show(pair) return pair.a .. " " .. pair.b end
assert(show(ffi.new("struct pair", 1)) == "1 0" and show(ffi.new("struct pair", { 1, 2, 3 })) == "1 2")
assert(show(ffi.new("struct pair", { b = 2, c = 3 })) == "0 2" and show(ffi.new("struct pair", { [0] = 1, 2 })) == "1 2")
assert(show(ffi.new("struct nest", 1, { 2, 3 }).y) == "2 3" and show(ffi.new("struct nest", { y = { b = 4 } }).y) == "0 4")
assert(ffi.new("union either", { d = 2.5 }).d == 2.5 and ffi.new("union either", 3).i == 3)
assert(ffi.new("struct { int a; struct { int b, c; }; int d; }", 1, 2, 3, 4).d == 4)
assert(ffi.new("struct { struct pair; int c; }", 1, 2, 3).b == 2)
ffi.cdef "enum { N = 1 }; struct sized { static const int N = 3; char bytes[N]; };"
assert(ffi.sizeof "struct sized" == 3 and ffi.sizeof "char[N]" == 1)
assert(table.concat({ ffi.offsetof("struct { char c; int b : 3, d : 4; }", "d") }, " ") == "0 11 4")
assert(ffi.new("struct { int n; int items[?]; }", 2, { 2, { 5, 6 } }).items[1] == 6)
local original = ffi.new("struct pair", 1, 2)
local copy = ffi.new("struct pair", original)
copy.a = 5
assert(original.a == 1 and copy ~= original and show(ffi.new("struct pair[2]", original)[1]) == "1 2")

local z = ffi.new("complex", 1, -2.5)
assert(z.re == 1 and z[1] == -2.5 and tostring(z) == "1-2.5i" and ffi.sizeof "complex float" == 8)
assert(ffi.new "int" == 0 and ffi.new "void *" == nil and ffi.new("double", 1) == 1.0)

fails("length expected", ffi.new, "int[?]")
fails("invalid array length -1", ffi.new, "int[?]", -1)
fails("too large", ffi.new, "int[?]", math.maxinteger)
fails("not enough memory", ffi.new, "char[?]", 1 << 55)
fails("size of 'struct unknown' is unknown", ffi.new, "struct unknown")
fails("size of 'void' is unknown", ffi.new, "void")
fails("declaration specifier expected near 'flaot' at line 1, column 1", ffi.new, "flaot[3]")
fails("C type expected, got number", ffi.new, 5)

assert(ffi.sizeof "struct nest" == 12 and ffi.alignof "union either" == 8 and ffi.offsetof("struct nest", "y") == 4)
assert(ffi.sizeof "void" == nil and ffi.sizeof "int[?]" == nil and ffi.sizeof("int[?]", 5) == 20)
assert(ffi.sizeof(ffi.new("short[?]", 7)) == 14 and ffi.offsetof("struct nest", "z") == nil)
assert(ffi.cast("uintptr_t", ffi.new "struct __attribute__((aligned(256))) { char c; }") % 256 == 0)

local Pair = ffi.typeof "struct pair"
assert(Pair == ffi.typeof(original) and ffi.typeof("$ *", Pair) == ffi.typeof "struct pair *")
assert(ffi.typeof "struct { int a; }" ~= ffi.typeof "struct { int a; }" and type(Pair) == "cdata")
assert(tostring(ffi.typeof("$[$]", Pair, 3)) == "ctype<struct pair [3]>" and tostring(original):find "^cdata<struct pair>: 0x")
assert(ffi.istype(Pair, original) and ffi.istype("const struct pair", ffi.cast("struct pair *", original)))
assert(not ffi.istype(Pair, z) and not ffi.istype(Pair, {}) and not ffi.istype("struct pair *", original))
assert(ffi.layout("struct { signed char tag; int lo : 3; double value; }"):gsub("^struct %d+", "struct") == [[
struct: size 16, alignment 8
  offset    size
       0       1  char tag
       1     0:3  int lo : 3
     1:3     6:5  (padding)
       8       8  double value]])

-- A metatype serves instances and pointers to them, and takes effect although instances were made before.
local log = {}
assert(Pair(1, 2).b == 2)
ffi.metatype(Pair, {
  __new = function(ct, n) return ffi.new(ct, n, n) end,
  __index = { sum = function(p) return p.a + p.b end },
  __newindex = function(_, key, value) log[key] = value end,
  __add = function(p, q) return Pair(p.a + q.a) end,
  __eq = function(p, q) return p.a == q.a end,
  __lt = function(p, q) return p.a < q.a end,
  __len = function() return 2 end,
  __call = function(p, n) return p.a * n end,
  __concat = function(p, text) return p.a .. text end,
  __tostring = function(p) return "(" .. show(p) .. ")" end,
  __close = function() log.closed = true end,
})
local pair = Pair(3)
pair.extra = 1
do local _ <close> = pair end
assert(pair:sum() == 6 and ffi.cast("struct pair *", pair):sum() == 6 and Pair.sum(pair) == 6 and log.extra and log.closed)
assert(pair + pair == Pair(6) and pair < Pair(4) and #pair == 2 and pair(2) == 6 and pair .. "!" == "3!")
assert(tostring(pair) == "(3 3)")
fails("no member 'summ' (nearest: 'sum')", function() return pair.summ end)
fails("cannot change a protected metatable", ffi.metatype, Pair, {})
fails("only a struct or union", ffi.metatype, "int", {})
fails("attempt to call a cdata value", function() return z() end)
local cycle = {}
cycle.__index = ffi.metatype("struct { int a; }", cycle)()
fails("overflow", function() return cycle.__index.b end)

local finalized = {}
local Resource = ffi.metatype("struct { int id; }", { __gc = function(r) finalized[r.id] = true end })
local function make_garbage()
  Resource(1)
  ffi.gc(Resource(2), nil)
  ffi.gc(ffi.new("int[1]", 3), function(a) finalized[a[0]] = true end)
  local kept = ffi.new("struct nest", 4)
  ffi.gc(kept, function(n) finalized[n.x] = true end)
  return kept.y
end
local view = make_garbage()
collectgarbage()
assert(finalized[1] and not finalized[2] and finalized[3] and not finalized[4] and view.a == 0)
view = nil
collectgarbage()
assert(finalized[4])

-- Complex numbers convert to each other.
local holder = ffi.new("struct { complex double wide; }", { ffi.new("complex float", 1.5, -2) })
assert(tostring(ffi.new("complex float", holder.wide)) == "1.5-2i")
holder.wide = ffi.new("complex float", 3, 4)
assert(holder.wide.re == 3 and holder.wide.im == 4)
