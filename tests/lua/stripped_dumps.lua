-- A stripped dump holds no comment and no name of a local, an upvalue or a label, and runs as its source does.
local source = [==[
-- secret comment
local secret_count <const>, secret_text <const> = 3, "kept -- text"
local _1, secret_object = 10, { field = 1, _2 = 2 }
function secret_object:add(secret_parameter) self.field = self.field + secret_parameter return self end
local function secret_function(...) --[[ secret
  comment ]] local field = secret_count
  for secret_index, secret_value in ipairs { ... } do
    if secret_value == 2 then goto secret_label end
    secret_object:add(secret_index * secret_value + field - -1)
    ::secret_label::
  end
  do local _ENV = { _3 = _1 } field = _3 end
  return secret_object.field, secret_object._2, field, secret_text .. [[

two]], type(field), debug.getinfo(function() end, "S").linedefined
end
local type = nil
return secret_function, function(secret_argument) return secret_argument, secret_text, _1 end
]==]

local function run(chunk) return table.concat({ chunk()(1, 2, 3) }, "|") end

for _, line_break in ipairs { "\n", "\r\n" } do
  local chunk = assert(load((source:gsub("\n", line_break))))
  local stripped = string.dump(chunk, true)
  assert(string.dump(chunk):find "secret comment" and not stripped:find "secret")
  assert(run(chunk) == "19|2|10|kept -- text\ntwo|number|15" and run(load(stripped)) == run(chunk))

  -- A function that came from a dump has not been parsed yet.
  assert(string.dump(load(string.dump(chunk)), true) == stripped and string.dump(load(stripped)) == stripped)

  local _, inner = chunk()
  local inner_dump = string.dump(inner, true)
  local copy = load(inner_dump)
  debug.setupvalue(copy, 1, "upvalue")
  assert(not inner_dump:find "secret" and table.concat({ copy(5) }, "|") == "5|kept -- text|upvalue")
end
