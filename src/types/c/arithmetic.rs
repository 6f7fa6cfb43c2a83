//! C's arithmetic on constants, with the promotions and widths of the target.

use super::lexer::Token;
use crate::types::ScalarKind;

/// An integer after promotion, so its kind has 4 or 8 bytes.
#[derive(Clone, Copy, Debug)]
pub struct Integer {
    pub value: i64,
    pub kind: ScalarKind,
}

impl Integer {
    pub fn new(value: i64, kind: ScalarKind) -> Integer {
        let value = if kind == ScalarKind::Bool { (value != 0).into() } else { kind.wrap(value) };
        Integer { value, kind: if kind.size() < 4 { ScalarKind::I32 } else { kind } }
    }

    fn truth(holds: bool) -> Integer {
        Integer::new(holds.into(), ScalarKind::I32)
    }

    pub fn converted(self, kind: ScalarKind) -> Integer {
        Integer::new(self.value, kind)
    }

    pub fn exact(self) -> i128 {
        if self.kind == ScalarKind::U64 { (self.value as u64).into() } else { self.value.into() }
    }

    /// The kind that both operands are converted to: the wider, and of equal widths the unsigned.
    pub fn common_kind(self, other: Integer) -> ScalarKind {
        std::cmp::max_by_key(self.kind, other.kind, |kind| (kind.size(), !kind.is_signed()))
    }
}

/// Whether the integer type `kind` can represent `value`.
pub fn is_in_range(value: i128, kind: ScalarKind) -> bool {
    let bit_count = 8 * kind.size();
    let range = if kind.is_signed() { -(1 << (bit_count - 1))..1 << (bit_count - 1) } else { 0..1 << bit_count };
    range.contains(&value)
}

pub fn apply_integer_operator(operator: Token, left: Integer, right: Integer) -> Result<Integer, &'static str> {
    let kind = left.common_kind(right);
    let (a, b) = (left.converted(kind).exact(), right.converted(kind).exact());
    let value = match operator {
        Token::Operator("<<" | ">>") if !(0..8 * i128::from(left.kind.size())).contains(&right.exact()) => {
            return Err("shift count is out of range");
        }
        Token::Operator("<<") => return Ok(Integer::new(left.value << right.value, left.kind)),
        Token::Operator(">>") => return Ok(Integer::new((left.exact() >> right.value) as i64, left.kind)),
        Token::Mark('/' | '%') if b == 0 => return Err("division by zero"),
        Token::Mark('/') => a / b,
        Token::Mark('%') => a % b,
        Token::Mark('*') => a.wrapping_mul(b),
        Token::Mark('+') => a + b,
        Token::Mark('-') => a - b,
        Token::Mark('|') => a | b,
        Token::Mark('^') => a ^ b,
        Token::Mark('&') => a & b,
        _ => {
            return Ok(Integer::truth(match operator {
                Token::Operator("||") => a != 0 || b != 0,
                Token::Operator("&&") => a != 0 && b != 0,
                Token::Operator("==") => a == b,
                Token::Operator("!=") => a != b,
                Token::Operator("<=") => a <= b,
                Token::Operator(">=") => a >= b,
                Token::Mark('<') => a < b,
                _ => a > b,
            }));
        }
    };
    Ok(Integer::new(value as i64, kind))
}

/// Applies `+`, `-`, `*` or `/`, or a comparison, which gives 0 or 1. Returns `None` for any other operator.
pub fn apply_float_operator(operator: Token, left: f64, right: f64) -> Option<f64> {
    Some(match operator {
        Token::Mark('+') => left + right,
        Token::Mark('-') => left - right,
        Token::Mark('*') => left * right,
        Token::Mark('/') => left / right,
        Token::Mark('<') => (left < right).into(),
        Token::Mark('>') => (left > right).into(),
        Token::Operator("<=") => (left <= right).into(),
        Token::Operator(">=") => (left >= right).into(),
        Token::Operator("==") => (left == right).into(),
        Token::Operator("!=") => (left != right).into(),
        _ => return None,
    })
}
