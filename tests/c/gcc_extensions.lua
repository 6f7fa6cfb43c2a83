-- Uses gcc_extensions.c through its debug info. The arguments are its library and its DWARF version.
local ffi = require "ffi"
local fails = dofile(arg[0]:match "^(.-)[^/]*$" .. "../support/fails.lua")

local library_path, dwarf_version = ...
local library = ffi.import(library_path)
local header = library.header
assert(header.length == 0x01020304 and header.ports[0] == 80 and header.ports[1] == -2 and header.ratio == 1.5)
assert(header.version == 4 and header.words == 17 and header.offset == 5000)
header.length, header.offset = 1000, 300
assert(library.get_length_plus_offset() == 1300 and header.words == 17)
fails("byte order of the enumeration 'kind' is unknown", function() return library.tagged end)

assert(library.add_unprototyped(1.5, -1, 2) == 2.5 and library.add_prototyped(1.5, 2) == 3.5)
assert(ffi.layout "struct counters":find "volatile int ticks")
-- DWARF 4 has no entry for `_Atomic`.
assert(dwarf_version == "4" or ffi.alignof "struct counters" == 8)
fails("'struct gap' cannot be passed by value", library.get_y, { 1, 2 })
