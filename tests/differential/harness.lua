-- Runs generated programs, under `trufa` or `lua5.4`, and writes a transcript of each: its name, and a line for each note.
--   trufa --stress compile harness.lua FILE...
local lines

local function show(v)
  if math.type(v) == "float" then return v ~= v and "nan" or ("%a"):format(v) end
  if type(v) == "table" then return "{" .. tostring(math.type(rawget(v, "x"))) .. "}" end
  return (type(v) == "function" or type(v) == "cdata") and type(v) or tostring(v)
end

local given = {}

function given.note(...)
  local shown = table.pack(...)
  for at = 1, shown.n do shown[at] = show(shown[at]) end
  lines[#lines + 1] = table.concat(shown, " ")
  return ...
end

-- Notes bytes, with every NaN made positive.
function given.note_bytes(bytes)
  lines[#lines + 1] = bytes:gsub("\xf8\xff", "\xf8\x7f"):gsub("\xc0\xff", "\xc0\x7f"):gsub("\n", "\\n")
end

local function digest(value)
  if math.type(value) == "float" then return value ~= value and 1 or string.unpack("j", string.pack("d", value)) ~ 2 end
  if type(value) ~= "table" then return math.type(value) and value or #type(value) end
  local sum = 0
  for key, inner in next, value do sum = sum + (digest(inner) ~ 0x9e3779b97f4a7c15) * (math.type(key) and key * 2 + 1 or key:byte() | 1) end
  return sum ~ sum >> 29
end

-- Notes a digest of a table's numbers, at any depth.
function given.note_all(t) lines[#lines + 1] = digest(t) end

-- Calls a function, and notes what it yields and what it returns or raises.
function given.run(...)
  local thread, turn = coroutine.create(pcall), 0
  given.note(coroutine.resume(thread, ...))
  while coroutine.status(thread) == "suspended" do
    turn = turn + 1
    given.note(coroutine.resume(thread, turn % 5 == 0 and turn or nil))
  end
end

-- As `run`, many times, with nothing noted.
function given.warm(times, ...)
  for _ = 1, times do
    local thread = coroutine.create(pcall)
    coroutine.resume(thread, ...)
    while coroutine.status(thread) == "suspended" do coroutine.resume(thread) end
  end
end

-- Turns columns into rows.
function given.rows(columns)
  local rows = {}
  for at, p in ipairs(columns.p) do rows[at] = { p = p, q = columns.q[at], r = columns.r[at] } end
  return rows
end

local function copy(from, to)
  for key, value in pairs(from) do to[key] = value end
  return to
end

for _, path in ipairs(arg) do
  local name, globals = path:match "([^/]*)%.lua$", copy(given, copy(_G, {}))
  local file <close> = assert(io.open(path))
  globals.math, lines = copy(math, {}), {}
  local program, problem = load(file:read "a", "=" .. name, "t", globals)
  if program then given.note(pcall(program)) else given.note("syntax", problem) end
  io.write("\n== ", name, "\n", table.concat(lines, "\n"), "\n== end\n"):flush()
end
