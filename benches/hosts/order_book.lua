-- Each workload takes the lent book. order_book.rs has its Rust version under the same name.
local workloads = {}

function workloads.sum_open_bids(book)
  local total = 0
  for _, level in ipairs(book.levels) do
    for _, order in ipairs(level.orders) do
      if order.side == "Buy" then total = total + order.open_quantity end
    end
  end
  return total
end

function workloads.sum_notional(book)
  local total
  for _, level in ipairs(book.levels) do
    for _, order in ipairs(level.orders) do
      local value = level.price * order.quantity
      total = total and total + value or value
    end
  end
  return total and total.cents
end

function workloads.sum_displayed(book)
  local total = 0
  for _, level in ipairs(book.levels) do
    for _, order in ipairs(level.orders) do
      local visibility = order.visibility
      if visibility.variant == "Displayed" then
        total = total + order.quantity
      elseif visibility.variant == "Iceberg" then
        total = total + math.min(visibility.peak, order.quantity)
      end
    end
  end
  return total
end

function workloads.count_expired(book)
  local total = 0
  for _, level in ipairs(book.levels) do
    for _, order in ipairs(level.orders) do
      if order.expires_at and order.expires_at <= book.time then total = total + 1 end
    end
  end
  return total
end

function workloads.extend_expiries(book)
  for _, level in ipairs(book.levels) do
    for _, order in ipairs(level.orders) do
      if order.expires_at then order.expires_at = order.expires_at + 60 end
    end
  end
end

function workloads.sum_routing_fees(book)
  local total = 0
  for _, level in ipairs(book.levels) do
    for _, order in ipairs(level.orders) do
      local routing = order.routing
      if routing and routing.venue == "XNAS" then total = total + routing.fee.cents end
    end
  end
  return total
end

function workloads.sum_tier_fees(book)
  local total = 0.0
  for _, level in ipairs(book.levels) do
    for _, order in ipairs(level.orders) do total = total + book.fee_rates[order.fee_tier] * order.quantity end
  end
  return total
end

function workloads.update_positions(book)
  for _, level in ipairs(book.levels) do
    for _, order in ipairs(level.orders) do
      local account = book.accounts[order.trader]
      account.position = account.position + order.filled * (order.side == "Buy" and 1 or -1)
    end
  end
end

function workloads.fill_orders(book)
  local total = 0
  for _, level in ipairs(book.levels) do
    for _, order in ipairs(level.orders) do total = total + order:fill_up_to(25) end
  end
  return total
end

return workloads
