-- Each workload takes the lent sheet. spreadsheet.rs has its Rust version under the same name.
local workloads = {}

local function evaluate_expression(node, variables)
  local variant = node.variant
  if variant == "Number" then
    return node.value
  elseif variant == "Variable" then
    return variables[node.name]
  elseif variant == "Negate" then
    return -evaluate_expression(node.operand, variables)
  elseif variant == "Binary" then
    local left, right = evaluate_expression(node.left, variables), evaluate_expression(node.right, variables)
    if node.operator == "Add" then return left + right end
    if node.operator == "Subtract" then return left - right end
    return left * right
  end
  local total = 0.0
  for _, term in ipairs(node.terms) do total = total + evaluate_expression(term, variables) end
  return total
end

function workloads.recalculate_cells(sheet)
  for i = 0, #sheet.cells - 1 do
    local cell = sheet.cells[i]
    cell:store_value(evaluate_expression(cell.formula, sheet.variables))
  end
end

local function count_nodes(node)
  local variant, count = node.variant, 1
  if variant == "Negate" then
    count = count + count_nodes(node.operand)
  elseif variant == "Binary" then
    count = count + count_nodes(node.left) + count_nodes(node.right)
  elseif variant == "Sum" then
    for _, term in ipairs(node.terms) do count = count + count_nodes(term) end
  end
  return count
end

function workloads.count_nodes(sheet)
  local total = 0
  for _, cell in ipairs(sheet.cells) do total = total + count_nodes(cell.formula) end
  return total
end

local function has_reference(node, variable)
  local variant = node.variant
  if variant == "Variable" then
    return node.name == variable
  elseif variant == "Negate" then
    return has_reference(node.operand, variable)
  elseif variant == "Binary" then
    return has_reference(node.left, variable) or has_reference(node.right, variable)
  elseif variant == "Sum" then
    for _, term in ipairs(node.terms) do
      if has_reference(term, variable) then return true end
    end
  end
  return false
end

function workloads.count_dependents(sheet)
  local total = 0
  for _, cell in ipairs(sheet.cells) do
    if has_reference(cell.formula, "rate") then total = total + 1 end
  end
  return total
end

function workloads.sum_left_depths(sheet)
  local total = 0
  for _, cell in ipairs(sheet.cells) do
    local node = cell.formula
    while node.variant == "Binary" do node, total = node.left, total + 1 end
  end
  return total
end

local function visit_nodes(node, visit)
  visit(node)
  local variant = node.variant
  if variant == "Negate" then
    visit_nodes(node.operand, visit)
  elseif variant == "Binary" then
    visit_nodes(node.left, visit)
    visit_nodes(node.right, visit)
  elseif variant == "Sum" then
    for _, term in ipairs(node.terms) do visit_nodes(term, visit) end
  end
end

local function rewrite_formulas(sheet, visit)
  for _, cell in ipairs(sheet.cells) do visit_nodes(cell.formula, visit) end
end

function workloads.negate_numbers(sheet)
  rewrite_formulas(sheet, function(node)
    if node.variant == "Number" then node.value = -node.value end
  end)
end

function workloads.swap_operators(sheet)
  rewrite_formulas(sheet, function(node)
    if node.variant ~= "Binary" then return end
    if node.operator == "Add" then
      node.operator = "Subtract"
    elseif node.operator == "Subtract" then
      node.operator = "Add"
    end
  end)
end

function workloads.swap_variables(sheet)
  rewrite_formulas(sheet, function(node)
    if node.variant ~= "Variable" then return end
    if node.name == "rate" then
      node.name = "discount"
    elseif node.name == "discount" then
      node.name = "rate"
    end
  end)
end

function workloads.sum_cached_values(sheet)
  local total = 0.0
  for _, cell in ipairs(sheet.cells) do total = total + (cell.cached_value or 0.0) end
  return total
end

function workloads.count_stale_cells(sheet)
  local total = 0
  for _, cell in ipairs(sheet.cells) do
    if cell.is_stale then total = total + 1 end
  end
  return total
end

return workloads
