-- Finance: a portfolio under many shocks, held in plain Lua arrays of numbers.
local random = require "random"

local count = 5000
local book = { delta = {}, gamma = {}, vega = {}, beta = {}, loss = {}, worst = {} }
for i = 1, count do
  book.delta[i], book.gamma[i], book.vega[i] = random.float(-50, 50), random.float(-2, 2), random.float(-9, 9)
  book.beta[i], book.loss[i], book.worst[i] = random.float(0.5, 1.5), 0, 0
end

local function shock(book, market, volatility)
  local delta, gamma, vega, beta, loss, worst = book.delta, book.gamma, book.vega, book.beta, book.loss, book.worst
  for i = 1, #delta do
    local move = beta[i] * market
    loss[i] = -(delta[i] * move + 0.5 * gamma[i] * move * move + vega[i] * volatility)
    if loss[i] > worst[i] then worst[i] = loss[i] end
  end
  local total = 0
  for _, amount in ipairs(loss) do total = total + amount end
  return total
end

local totals = {}
for s = 1, 8000 do totals[s] = shock(book, random.float(-5, 5), random.float(-1, 1)) end
table.sort(totals)
print(string.format("%.17g %.17g", totals[7920], book.worst[17]))
