-- Times reading declarations and debug info, in milliseconds of CPU time. It needs `cc`.
--
--   trufa benches/ffi/reading.lua header        a header of 1 MB; LuaJIT can run this too
--   trufa benches/ffi/reading.lua debug DIR     the first and the last type of a library with 100 MB of debug info,
--                                               which it builds in DIR unless it is there
local ffi = require "ffi"

local function timed(what, action)
  local start = os.clock()
  action()
  print(("%s: %.1f ms"):format(what, (os.clock() - start) * 1000))
end

-- Declarations whose names all have `mark` in them.
local function declarations(mark, count, ending)
  local unit = [[
enum kind_@ { FIRST_@, SECOND_@ = 1 << 4, THIRD_@ };
typedef struct record_@ { int id; unsigned flags : 3; double position[3]; const char *name; enum kind_@ kind;
  struct record_@ *next; int (*compare)(const void *, const void *); } record_@_t;
int update_@(record_@_t *record, long count, const char *label)]] .. ending .. "\n"
  local parts = {}
  for number = 1, count do parts[number] = unit:gsub("@", mark .. number) end
  return table.concat(parts)
end

local function write(path, text)
  local file = assert(io.open(path, "wb"))
  assert(file:write(text) and file:close())
end

local UNITS = 270

-- One object is compiled, and copied with other names.
local function build(folder, library)
  local function run(command) assert(os.execute(command:gsub("DIR", function() return ("%q"):format(folder) end))) end
  write(folder .. "/unit.c", declarations("unit999x", 1000, " { return 0; }"))
  run "cc -g -fPIC -c DIR/unit.c -o DIR/unit.object"
  local object = assert(io.open(folder .. "/unit.object", "rb")):read "a"
  for unit = 1, UNITS do write(("%s/%03d.o"):format(folder, unit), (object:gsub("unit999x", ("unit%03dx"):format(unit)))) end
  run("cc -shared DIR/[0-9][0-9][0-9].o -o DIR/" .. library .. " && rm DIR/[0-9][0-9][0-9].o")
end

if arg[1] == "header" then
  -- LuaJIT has room for 65,536 types.
  local header = declarations("of_the_library_part", 2000, ";")
  timed(("a header of %d bytes"):format(#header), function() ffi.cdef(header) end)
else
  local folder, library = assert(arg[1] == "debug" and arg[2], "expected 'header' or 'debug DIR'"), "liblarge.so"
  if not io.open(folder .. "/" .. library) then build(folder, library) end
  local target = ffi.target(ffi.arch)
  timed("opening it and finding the first type", function()
    target.import(folder .. "/" .. library)
    assert(target.sizeof "record_unit001x1_t" == 64)
  end)
  timed("finding the last type", function() assert(target.sizeof(("record_unit%03dx1000_t"):format(UNITS)) == 64) end)
end
