-- Uses shapes.cpp through its debug info. The argument is its library.
local ffi = require "ffi"

local library = ffi.import(...)
local box = library["geometry::make_box"]()
assert(box.id == 7 and box.width == 2 and box.depth == 4 and ffi.istype("geometry::Box", box))
box.height = 10
assert(library["geometry::area"](box) == 20)
assert(library["geometry::last_side"] == 200 and library["geometry::Side::Right"] == 200)
assert(ffi.sizeof "geometry::Side" == 1 and not pcall(function() return box.count end))
assert(library.scale(1.5) == 3 and library.unit_count == 3)
assert(not pcall(function() return library.area end))
