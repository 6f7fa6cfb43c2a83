-- Without native access, scripts keep their own data and get no raw address.
local ffi = require "ffi"

local function fails(text, action, ...)
  local ok, message = pcall(action, ...)
  assert(not ok, "no error where one was due: " .. text)
  assert(message:find(text, 1, true), message)
end

local words = ffi.new("uint32_t[2]", 0x04030201)
local bytes = ffi.cast("uint8_t *", words)
assert(bytes[2] == 3 and ffi.string(words, 2) == "\1\2" and ffi.cast("const char *", "hi")[1] == 105)
assert(ffi.string(ffi.new("const char[4]", "abc")) == "abc" and ffi.cast("int *", 0) == nil)
fails("out of bounds", function() return bytes[8] end)
fails("out of bounds", function() return ffi.cast("int *", ffi.cast("void *", bytes + 4096))[0] end)

ffi.cdef [[
  typedef struct node { struct node *next; int values[2]; int after; } node;
  enum { ANSWER = 42 };
  int abs(int);
]]
assert(ffi.C.ANSWER == 42)
local node = ffi.new "node"
assert(node.next == nil)
fails("needs native access", function() node.next = node end)
fails("needs native access", function() return ffi.new("union { long n; int *p; }", 4096).p end)
fails("needs native access", function() return ffi.new("union { long n; int &r; }", 4096).r end)
fails("needs native access", ffi.cast, "int *", 4096)
fails("needs native access", ffi.cast, "node *", ffi.new "char[64]")
fails("needs native access", ffi.cast, "int **", words)
fails("needs native access", ffi.cast, "void (*)(void)", words)
fails("needs native access", ffi.cast, "void (*)(void)", print)
fails("needs native access", ffi.new, "node **", ffi.cast("void *", words))
fails("needs native access", ffi.new, "node", node)
fails("needs native access", function() return ffi.C.abs end)
fails("needs native access", ffi.load, "m")
fails("needs native access", ffi.import, "m")
fails("needs native access", ffi.target("ppc").import, "firmware.elf")
fails("not plain data", ffi.cast, "char *", node)
fails("not plain data", ffi.string, node, 8)
fails("not plain data", ffi.fill, node, 8)

-- Inside data that is not plain, an array is bounded by its own length, and so is every pointer made from it.
node.values[1] = 5
assert((node.values + 1)[0] == 5 and ffi.cast("char *", node.values)[4] == 5 and ffi.cast("node *", node).after == 0)
fails("index 2 is out of bounds", function() return node.values[2] end)
fails("out of bounds", function() return (node.values + 2)[0] end)
fails("out of bounds", function() return ffi.cast("char *", node.values)[-1] end)
fails("out of bounds", ffi.fill, node.values, 9)
