//! Constant folding of literals, so that `-1` is a constant and `local half <const> = 1 / 2` takes no slot.
//!
//! Only operators that are one machine operation are folded, and only where they convert no float to an integer.

use super::tree::{Constant, UnaryOp};
use crate::arithmetic::{Numeric, Operator};

impl Numeric for Constant {
    fn from_int(int: i64) -> Constant {
        Constant::Int(int)
    }

    fn from_float(float: f64) -> Constant {
        Constant::Float(float)
    }

    fn as_int(self) -> Option<i64> {
        if let Constant::Int(int) = self { Some(int) } else { None }
    }

    fn as_float(self) -> Option<f64> {
        if let Constant::Float(float) = self { Some(float) } else { None }
    }
}

pub(super) fn unary(op: UnaryOp, operand: Constant) -> Option<Constant> {
    match op {
        UnaryOp::Not => Some(Constant::Bool(!operand.is_truthy())),
        UnaryOp::Negate => arithmetic(Operator::Neg, operand, operand),
        UnaryOp::BitNot => arithmetic(Operator::BitNot, operand, operand),
        _ => None,
    }
}

pub(super) fn arithmetic(operator: Operator, left: Constant, right: Constant) -> Option<Constant> {
    use Operator::*;
    let is_foldable = match operator {
        Add | Sub | Mul | Div | Neg => true,
        BitAnd | BitOr | BitXor | BitNot => left.as_int().and(right.as_int()).is_some(),
        FloorDiv | Mod | Pow | Shl | Shr => false,
    };
    is_foldable.then(|| operator.on_numbers(left, right))?.filter(|result| !result.as_float().is_some_and(f64::is_nan))
}
