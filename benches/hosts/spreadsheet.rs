//! A spreadsheet whose formulas are a recursive enum. `spreadsheet.lua` has the script version of each workload.

use std::collections::HashMap;

use trufa::Foreign;

use crate::{Host, Workload};

const VARIABLES: [(&str, f64); 4] = [("rate", 0.25), ("price", 12.5), ("quantity", 3.0), ("discount", 0.75)];
const MAX_FORMULA_DEPTH: u32 = 5;

#[derive(Foreign, Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
}

#[derive(Foreign, Clone, PartialEq)]
pub enum Expression {
    Number { value: f64 },
    Variable { name: String },
    Negate { operand: Box<Expression> },
    Binary { operator: Operator, left: Box<Expression>, right: Box<Expression> },
    Sum { terms: Vec<Expression> },
}

#[derive(Foreign, Clone, PartialEq)]
pub struct Cell {
    pub formula: Expression,
    pub cached_value: Option<f64>,
}

#[trufa::methods]
impl Cell {
    #[trufa(getter)]
    pub fn is_stale(&self) -> bool {
        self.cached_value.is_none()
    }

    pub fn store_value(&mut self, value: f64) {
        self.cached_value = Some(value);
    }
}

#[derive(Foreign, Clone, PartialEq)]
pub struct Sheet {
    pub cells: Vec<Cell>,
    pub variables: HashMap<String, f64>,
}

/// `state` is that of a linear congruential generator.
fn create_expression(state: &mut u32, depth: u32) -> Expression {
    *state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
    let (kind, choice) = ((*state >> 24) % if depth == 0 { 2 } else { 8 }, (*state >> 12) as usize);
    let mut create_child = || create_expression(state, depth - 1);
    match kind {
        0 => Expression::Number { value: (choice % 100) as f64 / 8.0 },
        1 => Expression::Variable { name: VARIABLES[choice % VARIABLES.len()].0.into() },
        2 => Expression::Negate { operand: Box::new(create_child()) },
        3 => Expression::Sum { terms: (0..2 + choice % 3).map(|_| create_child()).collect() },
        _ => Expression::Binary {
            operator: [Operator::Add, Operator::Subtract, Operator::Multiply][choice % 3],
            left: Box::new(create_child()),
            right: Box::new(create_child()),
        },
    }
}

fn evaluate_expression(node: &Expression, variables: &HashMap<String, f64>) -> f64 {
    match node {
        Expression::Number { value } => *value,
        Expression::Variable { name } => variables[name],
        Expression::Negate { operand } => -evaluate_expression(operand, variables),
        Expression::Binary { operator, left, right } => {
            let (left, right) = (evaluate_expression(left, variables), evaluate_expression(right, variables));
            match operator {
                Operator::Add => left + right,
                Operator::Subtract => left - right,
                Operator::Multiply => left * right,
            }
        }
        Expression::Sum { terms } => terms.iter().fold(0.0, |total, term| total + evaluate_expression(term, variables)),
    }
}

fn count_nodes(node: &Expression) -> u32 {
    1 + match node {
        Expression::Number { .. } | Expression::Variable { .. } => 0,
        Expression::Negate { operand } => count_nodes(operand),
        Expression::Binary { left, right, .. } => count_nodes(left) + count_nodes(right),
        Expression::Sum { terms } => terms.iter().map(count_nodes).sum(),
    }
}

fn has_reference(node: &Expression, variable: &str) -> bool {
    match node {
        Expression::Number { .. } => false,
        Expression::Variable { name } => name == variable,
        Expression::Negate { operand } => has_reference(operand, variable),
        Expression::Binary { left, right, .. } => has_reference(left, variable) || has_reference(right, variable),
        Expression::Sum { terms } => terms.iter().any(|term| has_reference(term, variable)),
    }
}

fn measure_left_depth(mut node: &Expression) -> u32 {
    let mut depth = 0;
    while let Expression::Binary { left, .. } = node {
        (node, depth) = (left, depth + 1);
    }
    depth
}

fn visit_nodes(node: &mut Expression, visit: &impl Fn(&mut Expression)) {
    visit(node);
    match node {
        Expression::Number { .. } | Expression::Variable { .. } => {}
        Expression::Negate { operand } => visit_nodes(operand, visit),
        Expression::Binary { left, right, .. } => {
            visit_nodes(left, visit);
            visit_nodes(right, visit);
        }
        Expression::Sum { terms } => terms.iter_mut().for_each(|term| visit_nodes(term, visit)),
    }
}

fn rewrite_formulas(sheet: &mut Sheet, visit: impl Fn(&mut Expression)) -> f64 {
    sheet.cells.iter_mut().for_each(|cell| visit_nodes(&mut cell.formula, &visit));
    0.0
}

impl Host for Sheet {
    const NAME: &str = "spreadsheet";
    const SCRIPT: &str = include_str!("spreadsheet.lua");
    const ITEM_NAME: &str = "cell";
    const ITEM_COUNT: usize = 1000;
    const WORKLOADS: &[Workload<Sheet>] = &[
        ("recalculate_cells", |sheet| {
            for cell in &mut sheet.cells {
                cell.store_value(evaluate_expression(&cell.formula, &sheet.variables));
            }
            0.0
        }),
        ("count_nodes", |sheet| sheet.cells.iter().map(|cell| count_nodes(&cell.formula)).sum::<u32>().into()),
        ("count_dependents", |sheet| {
            sheet.cells.iter().filter(|cell| has_reference(&cell.formula, "rate")).count() as f64
        }),
        ("sum_left_depths", |sheet| {
            sheet.cells.iter().map(|cell| measure_left_depth(&cell.formula)).sum::<u32>().into()
        }),
        ("negate_numbers", |sheet| {
            rewrite_formulas(sheet, |node| {
                if let Expression::Number { value } = node {
                    *value = -*value;
                }
            })
        }),
        ("swap_operators", |sheet| {
            rewrite_formulas(sheet, |node| match node {
                Expression::Binary { operator: operator @ Operator::Add, .. } => *operator = Operator::Subtract,
                Expression::Binary { operator: operator @ Operator::Subtract, .. } => *operator = Operator::Add,
                _ => {}
            })
        }),
        ("swap_variables", |sheet| {
            rewrite_formulas(sheet, |node| match node {
                Expression::Variable { name } if name == "rate" => *name = "discount".into(),
                Expression::Variable { name } if name == "discount" => *name = "rate".into(),
                _ => {}
            })
        }),
        ("sum_cached_values", |sheet| sheet.cells.iter().filter_map(|cell| cell.cached_value).sum()),
        ("count_stale_cells", |sheet| sheet.cells.iter().filter(|cell| cell.is_stale()).count() as f64),
    ];

    fn create_data() -> Sheet {
        let mut state = 1;
        let create_cell = |index: usize| Cell {
            formula: create_expression(&mut state, MAX_FORMULA_DEPTH),
            cached_value: (!index.is_multiple_of(3)).then_some(index as f64 / 4.0),
        };
        let variables = VARIABLES.map(|(name, value)| (name.into(), value)).into();
        Sheet { cells: (0..Self::ITEM_COUNT).map(create_cell).collect(), variables }
    }
}
