-- Makes a program smaller for as long as `still_fails(text)`: by runs of lines, then by what stands in brackets.

local function without_lines(text, still_fails)
  local lines = {}
  for line in text:gmatch "[^\n]+" do lines[#lines + 1] = line end
  local function attempt(first, last, kept_from, kept_to)
    local rest = table.move(lines, 1, first - 1, 1, {})
    table.move(lines, kept_from, kept_to, #rest + 1, rest)
    table.move(lines, last + 1, #lines, #rest + 1, rest)
    local candidate = table.concat(rest, "\n")
    if load(candidate) and still_fails(candidate) then
      lines = rest
      return true
    end
  end
  for first = #lines, 1, -1 do
    for size = math.min(#lines - first + 1, 24), 1, -1 do
      local last = first + size - 1
      -- A whole run, or else the head and the end of a block. Long runs are tried only if they are one statement.
      local is_block = size <= 2 or lines[last]:find "^%s*end" or lines[last]:find "^%s*until"
      if is_block and (attempt(first, last, 1, 0) or size > 2 and attempt(first, last, first + 1, last - 1)) then break end
    end
  end
  return table.concat(lines, "\n")
end

local function without_terms(text, still_fails)
  local at = 1
  while true do
    local first, last, callee, group = text:find("([%w.]*)(%b())", at)
    if not first then return text end
    local simpler = { "1" }
    for inner in group:sub(2, -2):gmatch "[%w.]*%b()" do simpler[#simpler + 1] = inner end
    at = first + #callee + 1
    for _, term in ipairs(#group < 2000 and simpler or {}) do
      local candidate = text:sub(1, first - 1) .. term .. text:sub(last + 1)
      if load(candidate) and still_fails(candidate) then
        text, at = candidate, first
        break
      end
    end
  end
end

return function(text, still_fails)
  repeat
    local before = #text
    text = without_terms(without_lines(text, still_fails), still_fails)
  until #text >= before
  return text
end
