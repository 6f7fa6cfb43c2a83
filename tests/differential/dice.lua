-- A seeded source of choices.
local Dice = {}
Dice.__index = Dice

-- A whole number from `low` to `high`, or from 1 to `low`.
function Dice:roll(low, high)
  if not high then low, high = 1, low end
  local mixed = self.state + 0x9e3779b97f4a7c15
  self.state = mixed
  mixed = (mixed ~ mixed >> 30) * 0xbf58476d1ce4e5b9
  mixed = (mixed ~ mixed >> 27) * 0x94d049bb133111eb
  return low + (mixed >> 33) % (high - low + 1)
end

function Dice:one_in(n) return self:roll(n) == 1 end

function Dice:pick(choices) return choices[self:roll(#choices)] end

-- Replaces each `$name` with what that function of `parts` returns.
function Dice.fill(template, parts)
  return (template:gsub("%$(%a+)", function(name) return parts[name]() end))
end

return function(seed) return setmetatable({ state = seed * 0x2545f4914f6cdd1d }, Dice) end
