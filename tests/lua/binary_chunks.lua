-- Damaged and foreign binary chunks are refused.
local dump = string.dump(function(a) return a + 1 end)
for at = 2, #dump do
  local damaged = dump:sub(1, at - 1) .. string.char(dump:byte(at) ~ 0x55) .. dump:sub(at + 1)
  local chunk, problem = load(damaged)
  assert(not chunk and problem:find("^binary string: bad binary format"), problem)
end
assert(select(2, load("\27LuaT\0", "=old")):find("^old: bad binary format %(PUC Lua .* is not supported"))
assert(select(2, package.loadlib("libc.so.6", "*")):find("C modules are not supported"))

do -- With its checksum put right, a damaged dump loads and runs, or fails with an error.
  local function sealed(payload)
    local sum, whole = 1, #payload - #payload % 8
    local function add(word)
      sum = (sum ~ word) * 0x9e3779b97f4a7c15
      sum = sum << 29 | sum >> 35
    end
    for at = 1, whole, 8 do add(string.unpack("<i8", payload, at)) end
    for at = whole + 1, #payload do add(payload:byte(at)) end
    return dump:sub(1, 7) .. string.pack("<i8s8", sum, payload)
  end
  local text = "local k <const>, n = 'k', 1 local function f(a, ...) n = a return function() return n, k end end "
    .. "return f(2)(), { 1, { x = 0.5, [2] = 'a' }, y = {} } --" .. (" "):rep(4096)
  local payload = string.dump(load(text, "=t")):sub(24)
  assert(load(sealed(payload))() == 2)
  local refused = 0
  for at = select(2, payload:find("%-%- +")), #payload do
    for _, change in ipairs { 1, 2, 0x40, 0x80, 0xff } do
      local chunk = load(sealed(payload:sub(1, at - 1) .. string.char(payload:byte(at) ~ change) .. payload:sub(at + 1)))
      refused = refused + ((chunk and pcall(chunk)) and 0 or 1)
    end
  end
  assert(refused > 100, refused)
end

do -- A stored dump of each version loads whole.
  local shelf, fail = assert(loadfile("version_1.dump", "b"))()
  local length, depth = shelf:add(1, nil, 3)()
  assert(length == "3cm" and depth == 30.5 and shelf.label == "ó\0" and shelf[1][2] == -2 and shelf[1][10] == true)
  assert(select(2, pcall(fail)) == "shelf.lua:7: here" and debug.getlocal(shelf.add, 1) == "self")
end
