-- Types of other machines, read and written in place.
local ffi = require "ffi"
local fails = dofile(arg[0]:match "^(.-)[^/]*$" .. "../support/fails.lua")

local ppc, ia32, arm, sparc = ffi.target "ppc", ffi.target "i686-linux-gnu", ffi.target "arm", ffi.target "sparc"
local declaration = [[
  typedef struct Header { uint8_t version : 4, words : 4; char sign; uint16_t length; struct Header *next; double t; } Header;
]]
ppc.cdef(declaration)
ia32.cdef(declaration)
fails("near 'Header'", ffi.sizeof, "Header")
fails("unknown target 'vax'", ffi.target, "vax")

local capture = ffi.new("uint8_t[32]", string.pack(">BBI2I4d", 0x45, 0xff, 1500, 0x80001000, 0.25))
local header = ppc.cast("Header *", capture)
for _ = 1, 300 do
  assert(header.version == 4 and header.words == 5 and header.sign == 255 and header.length == 1500)
  assert(header.next == 0x80001000 and header.t == 0.25)
end
for length = 1, 300 do header[1].length, header[1].words, header[1].t = length, 6, -2 end
assert(ffi.string(capture + 16, 16) == string.pack(">BBI2I4d", 6, 0, 300, 0, -2))
fails("out of bounds", function() return header[2] end)
assert(ffi.cast(ffi.typeof("$ *", ppc.typeof "uint16_t"), capture)[1] == 1500)

local little = ia32.cast("Header *", capture)
assert(little.version == 5 and little.sign == -1 and little.length == 0xdc05)
assert(ia32.sizeof "struct { char c; double d; }" == 12 and arm.sizeof "struct { char c; double d; }" == 16)
assert(ppc.sizeof "long" == 4 and sparc.sizeof "long" == 8 and ppc.new("int[2]", 1, 2)[1] == 2)
ppc.cdef "enum { WORD = sizeof(void *) };"
assert(ppc.C.WORD == 4)

assert(ia32.category == "CISC" and ia32.instruction_width == nil and ia32.branch_origin == "end")
assert(ia32.call_pushes_return_address and not arm.call_pushes_return_address and arm.branch_origin == "start+8")
assert(sparc.return_address_offset == 8 and sparc.instruction_width == 4 and sparc.byte_order == "big")

do -- a float in the other byte order, at the edges of its range, in a loop
  local cell = ffi.target("ppc").new("union { float single; uint8_t bytes[4]; }")
  local values = { 0.0, -0.0, 0.1, -2.5, 2.0 ^ -149, 2.0 ^ -150, 1.5 * 2.0 ^ -127, 3.4e38, 1e39, -math.huge, 0 / 0 }
  for round = 1, 8 * #values do
    local value = values[round % #values + 1]
    local packed = string.pack(">f", value)
    cell.single = value
    local loaded = cell.single
    assert(value ~= value or ffi.string(cell.bytes, 4) == packed)
    assert(value ~= value and loaded ~= loaded or string.pack("d", loaded) == string.pack("d", (string.unpack(">f", packed))))
  end
end
