-- Prints a C file with seeded random records, and functions that pass each one by value. The arguments are the seed and
-- the number of records. generated_structs.lua calls the functions.
local seed, record_count = ...
math.randomseed(tonumber(seed))

local function choose(list) return list[math.random(#list)] end

local integer_widths = { char = 8, short = 16, int = 32, long = 64 }
local scalars = { "char", "short", "int", "long", "float", "float", "float", "float", "double", "double" }
local name_count = 0

local function generate_attribute()
  local attribute = ({ "packed", "aligned(8)", "aligned(16)" })[math.random(24)]
  return attribute and (" __attribute__((%s))"):format(attribute) or ""
end

local generate_record

-- Returns a member's declaration. Appends the expression of each of its numbers, starting with `prefix`, to `paths`.
local function generate_member(prefix, paths, depth)
  name_count = name_count + 1
  local name, kind, integer = "m" .. name_count, math.random(12), choose { "char", "short", "int", "long" }
  local width = choose { 8, 16, 32, math.random(64) }
  width = math.min(width, integer_widths[integer])
  if kind == 1 then
    paths[#paths + 1] = prefix .. name
    return ("%s %s : %d"):format(integer, name, width)
  elseif kind <= 3 then
    return ("%s : %d"):format(integer, choose { 0, width, width })
  end
  local type_name, suffixes, length = choose(scalars), { "" }, choose { false, false, false, false, 0, 0, 1, 2, 3 }
  if kind <= 6 and depth < 2 then
    suffixes = {}
    type_name = generate_record(".", suffixes, depth + 1)
  end
  for index = 0, (length or 1) - 1 do
    for _, suffix in ipairs(suffixes) do
      paths[#paths + 1] = prefix .. name .. (length and ("[%d]"):format(index) or "") .. suffix
    end
  end
  return ("%s %s%s%s"):format(type_name, name, length and ("[%d]"):format(length) or "", generate_attribute())
end

-- Returns a record that holds at least one number. Of a union, `paths` gets only the first member that has any.
function generate_record(prefix, paths, depth)
  local is_union, members, initial_count = math.random(5) == 1, {}, #paths
  local min_member_count = math.random(3)
  while #members < min_member_count or #paths == initial_count do
    members[#members + 1] = generate_member(prefix, is_union and #paths > initial_count and {} or paths, depth) .. ";"
  end
  return ("%s { %s }%s"):format(is_union and "union" or "struct", table.concat(members, " "), generate_attribute())
end

-- These precede the random records, whatever the seed.
local fixed_records = {
  "struct { float m1; int : 32; float m2; }",
  "struct { float m1; int : 0; float m2; }",
  "struct { float m1; int none[0]; float m2; }",
  "struct { double m1; int none[0]; double m2; }",
  "struct { float m1; struct {} empty; float m2; int rest[]; }",
}

-- The trailing arguments detect a record that takes too many or too few registers or stack words.
local template = [[
typedef $record T$n;
long get_size$n(void) { return sizeof(T$n); } long get_alignment$n(void) { return _Alignof(T$n); }
void fill$n(T$n *v) { $fill }
_Bool check$n(const T$n *v) { return $check; }
T$n create$n(long a) { T$n v = {}; if (a == 7) fill$n(&v); return v; }
_Bool take$n(T$n v, long a, double b) { return check$n(&v) && a == 7 && b == 0.5; }
_Bool take_late$n(CROWDED(T$n)) { return check$n(&v) && check$n(&w) && a == 7 && b == 0.5; }
_Bool relay$n(T$n (*callback)(CROWDED(T$n))) {
  T$n v = create$n(7), result = callback(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, v, v, 7, 0.5);
  return check$n(&result);
}]]

print "#define CROWDED(T) long i1, long i2, long i3, long i4, long i5, double d1, double d2, double d3, double d4, \\"
print "  double d5, double d6, double d7, T v, T w, long a, double b"
for n = 1, tonumber(record_count) do
  local paths, stores, comparisons = fixed_records[n] and { "v->m1", "v->m2" } or {}, {}, {}
  local record = fixed_records[n] or generate_record("v->", paths, 0)
  for index, path in ipairs(paths) do
    -- A signed bit-field of any width can hold -1.
    local value = record:find(path:match "m%d+[^m]*$":match "m%d+" .. " :") and -1 or -(index % 100) - 1
    stores[index], comparisons[index] = ("%s = %d;"):format(path, value), ("%s == %d"):format(path, value)
  end
  local values = { n = n, record = record, fill = table.concat(stores, " "), check = table.concat(comparisons, " && ") }
  print((template:gsub("%$(%l+)", values)))
end
