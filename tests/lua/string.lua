-- The string library, apart from patterns. Runs unchanged in lua5.4.
local function fails(message, f, ...)
  local ok, problem = pcall(f, ...)
  assert(not ok and problem:find(message, 1, true), problem)
end

-- Positions count from either end, and are clipped.
local word = "truffle"
assert(word:sub(2, 4) == "ruf" and word:sub(-3) == "fle" and word:sub(0) == word and word:sub(5, 2) == "")
assert(word:sub(math.mininteger, math.maxinteger) == word and word:sub(-100, -7) == "t" and word:sub(8) == "")
assert(word:byte() == 116 and word:byte(-1) == 101 and select("#", word:byte(0)) == 0)
assert(table.concat({ word:byte(6, 100) }, " ") == "108 101")
assert(string.char() == "" and string.char(0, 255, 65) == "\0\255A")
fails("bad argument #2 to 'string.char' (value out of range)", string.char, 1, 256)
assert(string.len(1234) == 4 and ("aB\0\xe9z"):upper() == "AB\0\xe9Z" and ("aB\0\xc9Z"):lower() == "ab\0\xc9z")

-- Long results are written in slices, which must meet exactly.
for _, count in ipairs { 0, 1, 2, 13, 40, 41, 9000, 70001 } do
  local pieces = {}
  for i = 1, count do pieces[i] = "abcde" end
  local text = ("abcde"):rep(count, "--")
  assert(text == table.concat(pieces, "--"))
  assert(text:reverse() == ("edcba"):rep(count, "--") and text:upper() == ("ABCDE"):rep(count, "--"))
end
assert(("x"):rep(50000):rep(2, ("y"):rep(50000)):find("xy+x") == 50000)
assert(("x"):rep(-1) == "" and (""):rep(3, ",") == ",,")
fails("resulting string too large", string.rep, "ab", 1 << 62)

-- format
local format = string.format
for _, case in ipairs {
  { "   42|42   |00042|+42| 42|  042", "%5d|%-5d|%05d|%+d|% d|%5.3i", 42, 42, 42, 42, 42, 42 },
  { "-0042||ff|0XFF|017|18446744073709551615", "%05d|%.0d|%x|%#X|%#o|%u", -42, 0, 255, 255, 15, -1 },
  { "0|2|0.12|1.000000|-001.50|3.", "%.0f|%.0f|%.2f|%f|%07.2f|%#.0f", 0.5, 1.5, 0.125, 1, -1.5, 3 },
  { "1.234500e+03|1E-10|0.0e+00", "%e|%.0E|%.1e", 1234.5, 1e-10, 0 },
  { "100000|1e+06|0.0001|1e-05|1.50000|0", "%g|%g|%g|%g|%#g|%g", 1e5, 1e6, 1e-4, 1e-5, 1.5, 0 },
  { "0.10000000000000001|1e+100", "%.17g|%.14g", 0.1, 1e100 },
  { "0x1p+0|0X1.8P+1|0x1.9ap-4|0x0p+0|-0x01p-1", "%a|%A|%.2a|%a|%08a", 1, 3, 0.1, 0, -0.5 },
  { "  inf|-inf ", "%05f|%-5g", math.huge, -math.huge },
  { "   ab|ab   |abc|nil|A|%", "%5s|%-5s|%.3s|%s|%c|%%", "ab", "ab", "abcdef", nil, 65 },
  { '"a\\\n\\"\\0b\\0011\\\\"', "%q", 'a\n"\0b\0011\\' },
  { "0x8000000000000000 0x1p-1 1e9999 (0/0) true", "%q %q %q %q %q", math.mininteger, 0.5, 1 / 0, 0 / 0, true },
  { "3 (null)", "%d %p", "3.0", 1 },
} do
  local got = format(table.unpack(case, 2, 9))
  assert(got == case[1], got)
end
assert(#format("%.99f", -1e308) == 410)
assert(format("[%s]", setmetatable({}, { __tostring = function() return format("%d", 7) end })) == "[7]")
fails("number has no integer representation", format, "%d", 1.5)
fails("bad argument #3 to 'string.format' (no value)", format, "%d %d", 1)
fails("invalid conversion '%y' to 'format'", format, "%y", 1)
fails("invalid conversion specification: '%100d'", format, "%100d", 1)
fails("invalid conversion specification: '%#d'", format, "%#d", 1)
fails("string contains zeros", format, "%5s", "a\0")
fails("value has no literal form", format, "%q", {})

-- pack
assert(string.pack("<i2>i2B", 1, 1, 255) == "\1\0\0\1\255" and string.pack(">i3", -2) == "\255\255\254")
assert(string.pack("<!4 b i4 Xi8 z s1 c3", 1, 2, "hi", "ab", "x") == "\1\0\0\0\2\0\0\0hi\0\2abx\0\0")
assert(string.packsize("!8 b d h") == 18 and string.packsize("bdh") == 11)
for size = 1, 16 do
  for _, order in ipairs { "<", ">" } do
    local value, after = string.unpack(order .. "i" .. size, string.pack(order .. "i" .. size, -100))
    assert(value == -100 and after == size + 1)
  end
end
assert(string.unpack("f", string.pack("f", 0.25)) == 0.25 and string.unpack(">d", string.pack(">d", 0.1)) == 0.1)
assert(string.unpack("<I8", ("\255"):rep(8)) == -1 and string.unpack("z", "ab\0cd\0", -3) == "cd")
fails("integer overflow", string.pack, "i1", 128)
fails("unsigned overflow", string.pack, "I2", -1)
fails("9-byte integer does not fit", string.unpack, "<i9", ("\0"):rep(8) .. "\1")
fails("data string too short", string.unpack, "s1", "\5abc")
fails("not power of 2", string.pack, "!4 i3", 1)
fails("variable-length format", string.packsize, "z")

-- Strings that spell numbers
assert("10" + 1 == 11 and math.type("0x10" * "2") == "integer" and "1e1" // 3 == 3.0 and -"2" == -2)
fails("attempt to add a 'string' with a 'number'", function() return "a" + 1 end)
assert("a" + setmetatable({}, { __add = function(left) return left .. "!" end }) == "a!")
assert(tonumber("z", 36) == 35 and tonumber(" -ff ", 16) == -255 and tonumber("8", 8) == nil and tonumber("", 2) == nil)
assert(tostring(1e15) == "1e+15" and tostring(-0.0) == "-0.0" and tostring(2 ^ 53) == "9.007199254741e+15")

-- Equal long literals of one chunk are one string.
local function literal() return "a literal that is longer than any interned string" end
assert(format("%p", literal()) == format("%p", "a literal that is longer than any interned string"))

-- utf8
assert(utf8.char(72, 0xe9, 0x20ac, 0x1f600) == "Hé€😀" and utf8.char(0x7fffffff) == "\xfd\xbf\xbf\xbf\xbf\xbf")
assert(utf8.len("Hé€😀") == 4 and utf8.len(("plain text é"):rep(100)) == 1200 and utf8.len("abc", 4) == 0)
assert(select(2, utf8.len("0123456789\xff")) == 11 and not utf8.len("\xc0\x80"))
assert(not utf8.len("\u{d800}") and utf8.len("\u{d800}", 1, -1, true) == 1)
assert(table.concat({ utf8.codepoint("Hé€", 1, -1) }, " ") == "72 233 8364")
assert(utf8.offset("Hé€", 3) == 4 and utf8.offset("Hé€", -1) == 4 and utf8.offset("Hé€", 0, 6) == 4)
assert(utf8.offset("Hé€", 4) == 7 and utf8.offset("Hé€", 5) == nil and utf8.offset("Hé€", -4) == nil)
local mixed = ("añ€😀"):rep(100)
for n = 1, 400 do
  local at = (n - 1) // 4 * 10 + ({ 1, 2, 4, 7 })[(n - 1) % 4 + 1]
  assert(utf8.offset(mixed, n) == at and utf8.offset(mixed, n - 401) == at)
end
local seen = {}
for at, code in utf8.codes("é€x") do seen[#seen + 1] = at .. ":" .. code end
assert(table.concat(seen, " ") == "1:233 3:8364 6:120")
fails("invalid UTF-8 code", function() for _ in utf8.codes("a\xe9b") do end end)
fails("continuation byte", utf8.offset, "é", 1, 2)

do -- joining numbers of every width, at the lengths where strings change their form
  local numbers = { 0, -1, math.mininteger, math.maxinteger, 0.5, -1e100, 1 / 0 }
  for digits = 1, 18 do table.move({ 10 ^ digits // 1 | 0, (10 ^ digits // 1 | 0) - 1 }, 1, 2, #numbers + 1, numbers) end
  for _, number in ipairs(numbers) do
    for length = 0, 45 do
      local pad = ("x"):rep(length)
      assert(number .. pad .. 1.5 .. -number == table.concat { number, pad, 1.5, -number })
      assert(string.char(length) .. tostring(pad) == ("%c%s"):format(length, pad))
    end
  end
end
