//! Typed operands of expressions, their conversions, and the operators on them.
//!
//! Every operand has its C type, for `sizeof` and `typeof`. It has a value only if that is a constant.

use super::Parsed;
use super::arithmetic::{Integer, apply_float_operator, apply_integer_operator, is_in_range};
use super::lexer::Token;
use super::parser::Parser;
use crate::types::{ScalarKind, TypeId, TypeKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    /// An integer, or the address in a pointer.
    Integer(i64),
    Float(f64),
    /// The operand is not a constant expression.
    Unknown,
    /// The operand designates an object. Its address is constant in `((T *) 0)->member`.
    Lvalue {
        address: Option<i64>,
        bit_width: Option<u8>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub ty: TypeId,
    pub value: Constant,
}

impl Operand {
    pub fn new_lvalue(ty: TypeId, address: Option<i64>) -> Operand {
        Operand { ty, value: Constant::Lvalue { address, bit_width: None } }
    }

    pub fn is_constant(self) -> bool {
        self.to_bool().is_some()
    }

    pub fn to_bool(self) -> Option<bool> {
        match self.value {
            Constant::Integer(value) => Some(value != 0),
            Constant::Float(value) => Some(value != 0.0),
            Constant::Unknown | Constant::Lvalue { .. } => None,
        }
    }

    pub fn to_integer(self) -> Option<i64> {
        if let Constant::Integer(value) = self.value { Some(value) } else { None }
    }
}

fn is_comparison(operator: Token) -> bool {
    matches!(operator, Token::Mark('<' | '>') | Token::Operator("<=" | ">=" | "==" | "!="))
}

impl Parser<'_, '_> {
    /// An operand of the scalar type `kind`. It is not constant if `value` is `None`.
    pub fn create_integer(&mut self, value: Option<i64>, kind: ScalarKind) -> Parsed<Operand> {
        let isa = self.isa;
        let ty = self.build(self.current.start, |types| types.c_scalar(kind, isa))?;
        Ok(Operand { ty, value: value.map_or(Constant::Unknown, |it| Constant::Integer(Integer::new(it, kind).value)) })
    }

    /// `size_t`, or `ptrdiff_t` if `is_signed`.
    pub fn get_word_kind(&self, is_signed: bool) -> ScalarKind {
        ScalarKind::integer(self.isa.data_layout().word_size, is_signed).expect("a word has 4 or 8 bytes")
    }

    /// How `ty` is stored, if it is a real arithmetic type or a pointer.
    pub fn get_scalar_kind(&self, ty: TypeId) -> Option<ScalarKind> {
        match self.types.pointee(ty) {
            Some(_) => Some(self.get_word_kind(false)),
            None => self.types.scalar_of(ty).map(|scalar| scalar.kind),
        }
    }

    fn require_scalar_kind(&self, ty: TypeId, start: usize) -> Parsed<ScalarKind> {
        let message = || format!("'{}' is not supported as an operand", self.types.name_of(ty));
        self.get_scalar_kind(ty).map_or_else(|| self.fail_at(start, message()), Ok)
    }

    /// Lvalue conversion: an array or a function becomes a pointer, and qualifiers are dropped.
    pub fn decay(&mut self, operand: Operand, start: usize) -> Parsed<Operand> {
        let (Constant::Lvalue { address, bit_width }, isa) = (operand.value, self.isa) else { return Ok(operand) };
        let target = match (self.types.kind(operand.ty), bit_width) {
            (TypeKind::Array { element, .. }, _) if !self.types.is_vector(operand.ty) => element,
            (TypeKind::Function(_), _) => operand.ty,
            (_, Some(width @ ..=32)) => {
                let is_signed = width < 32 || self.require_scalar_kind(operand.ty, start)?.is_signed();
                return self.create_integer(None, if is_signed { ScalarKind::I32 } else { ScalarKind::U32 });
            }
            _ => return Ok(Operand { ty: self.types.unqualified(operand.ty), value: Constant::Unknown }),
        };
        let ty = self.build(start, |types| types.pointer_on(target, isa))?;
        Ok(Operand { ty, value: address.map_or(Constant::Unknown, Constant::Integer) })
    }

    /// Converts `operand` to `ty`, as a cast does.
    pub fn convert(&mut self, operand: Operand, ty: TypeId, start: usize) -> Parsed<Operand> {
        let (operand, ty) = (self.decay(operand, start)?, self.types.unqualified(ty));
        if matches!(self.types.kind(ty), TypeKind::Array { .. } | TypeKind::Function(_)) {
            return self.fail_at(start, format!("cannot cast to '{}'", self.types.name_of(ty)));
        }
        let Some((from, to)) = self.get_scalar_kind(operand.ty).zip(self.get_scalar_kind(ty)) else {
            return Ok(Operand { ty, value: Constant::Unknown });
        };
        let value = match (operand.value, to) {
            (Constant::Integer(value), ScalarKind::F32) => {
                Constant::Float((Integer::new(value, from).exact() as f32).into())
            }
            (Constant::Integer(value), ScalarKind::F64) => Constant::Float(Integer::new(value, from).exact() as f64),
            (Constant::Integer(value), _) => Constant::Integer(Integer::new(value, to).value),
            (Constant::Float(value), ScalarKind::F32) => Constant::Float((value as f32).into()),
            (Constant::Float(value), ScalarKind::F64) => Constant::Float(value),
            (Constant::Float(value), ScalarKind::Bool) => Constant::Integer((value != 0.0).into()),
            (Constant::Float(value), _) if !value.is_nan() && is_in_range(value as i128, to) => {
                Constant::Integer(value as i128 as i64)
            }
            (Constant::Float(value), _) if self.is_evaluating => {
                return self.fail_at(start, format!("{value:?} is out of range for '{}'", self.types.name_of(ty)));
            }
            _ => Constant::Unknown,
        };
        Ok(Operand { ty, value })
    }

    fn convert_to_kind(&mut self, operand: Operand, kind: ScalarKind, start: usize) -> Parsed<Operand> {
        let ty = self.create_integer(None, kind)?.ty;
        self.convert(operand, ty, start)
    }

    /// The usual arithmetic conversions, for decayed operands.
    fn get_common_kind(&self, left: Operand, right: Operand, start: usize) -> Parsed<ScalarKind> {
        let kinds = [self.require_scalar_kind(left.ty, start)?, self.require_scalar_kind(right.ty, start)?];
        let float = [ScalarKind::F64, ScalarKind::F32].into_iter().find(|kind| kinds.contains(kind));
        Ok(float.unwrap_or_else(|| Integer::new(0, kinds[0]).common_kind(Integer::new(0, kinds[1]))))
    }

    /// Applies `+`, `-`, `~` or `!`.
    pub fn apply_unary(&mut self, operator: char, operand: Operand, start: usize) -> Parsed<Operand> {
        let operand = self.decay(operand, start)?;
        let kind = self.get_common_kind(operand, operand, start)?;
        match (operator, operand.value) {
            ('!', _) => self.create_integer(operand.to_bool().map(|it| (!it).into()), ScalarKind::I32),
            _ if self.types.pointee(operand.ty).is_some() || (operator == '~' && kind.is_float()) => {
                self.fail_at(start, format!("invalid operand '{}' for '{operator}'", self.types.name_of(operand.ty)))
            }
            ('-', Constant::Float(value)) => Ok(Operand { value: Constant::Float(-value), ..operand }),
            ('-', Constant::Integer(value)) => self.create_integer(Some(value.wrapping_neg()), kind),
            ('~', Constant::Integer(value)) => self.create_integer(Some(!value), kind),
            _ => self.convert_to_kind(operand, kind, start),
        }
    }

    pub fn apply_binary(&mut self, operator: Token, left: Operand, right: Operand, start: usize) -> Parsed<Operand> {
        let (left, right) = (self.decay(left, start)?, self.decay(right, start)?);
        let mut kind = self.get_common_kind(left, right, start)?;
        if let Token::Operator(logical @ ("&&" | "||")) = operator {
            let result = left.to_bool().and_then(|it| if it == (logical == "||") { Some(it) } else { right.to_bool() });
            return self.create_integer(result.map(i64::from), ScalarKind::I32);
        } else if !is_comparison(operator) && [left, right].iter().any(|it| self.types.pointee(it.ty).is_some()) {
            return self.apply_pointer_arithmetic(operator, left, right, start);
        } else if kind.is_float() {
            if apply_float_operator(operator, 0.0, 1.0).is_none() {
                return self.fail_at(start, "integer operands expected");
            }
            let (left, right) = (self.convert_to_kind(left, kind, start)?, self.convert_to_kind(right, kind, start)?);
            let value = match (left.value, right.value) {
                (Constant::Float(left), Constant::Float(right)) => apply_float_operator(operator, left, right),
                _ => None,
            };
            let result = Operand { value: value.map_or(Constant::Unknown, Constant::Float), ..left };
            return self.convert_to_kind(result, if is_comparison(operator) { ScalarKind::I32 } else { kind }, start);
        }
        let (left_kind, right_kind) =
            (self.require_scalar_kind(left.ty, start)?, self.require_scalar_kind(right.ty, start)?);
        if is_comparison(operator) {
            kind = ScalarKind::I32;
        } else if matches!(operator, Token::Operator("<<" | ">>")) {
            kind = Integer::new(0, left_kind).kind;
        }
        let operands = left.to_integer().zip(right.to_integer());
        let result = operands
            .map(|(a, b)| apply_integer_operator(operator, Integer::new(a, left_kind), Integer::new(b, right_kind)));
        match result {
            Some(Err(message)) if self.is_evaluating => self.fail_at(start, message),
            _ => self.create_integer(result.and_then(Result::ok).map(|it| it.value), kind),
        }
    }

    fn apply_pointer_arithmetic(
        &mut self,
        operator: Token,
        left: Operand,
        right: Operand,
        start: usize,
    ) -> Parsed<Operand> {
        let is_addition = operator == Token::Mark('+');
        let (left, right) =
            if is_addition && self.types.pointee(left.ty).is_none() { (right, left) } else { (left, right) };
        let is_difference = self.types.pointee(right.ty).is_some();
        let is_valid = (operator == Token::Mark('-') || (is_addition && !is_difference))
            && !self.require_scalar_kind(right.ty, start)?.is_float();
        let Some(target) = self.types.pointee(left.ty).filter(|_| is_valid) else {
            let (left, right) = (self.types.name_of(left.ty), self.types.name_of(right.ty));
            return self.fail_at(start, format!("invalid operands '{left}' and '{right}'"));
        };
        let stride = self.build(start, |types| types.complete_size(target))? as i64;
        let operands = left.to_integer().zip(right.to_integer());
        if is_difference {
            let kind = self.get_word_kind(true);
            return self
                .create_integer(operands.and_then(|(a, b)| kind.wrap(a.wrapping_sub(b)).checked_div(stride)), kind);
        }
        let stride = if is_addition { stride } else { -stride };
        let address = operands.map(|(address, count)| address.wrapping_add(count.wrapping_mul(stride)));
        Ok(Operand { ty: left.ty, ..self.create_integer(address, self.get_word_kind(false))? })
    }

    /// The result of `condition ? if_true : if_false`. `condition` is `None` if it is not constant.
    pub fn select(
        &mut self,
        condition: Option<bool>,
        if_true: Operand,
        if_false: Operand,
        start: usize,
    ) -> Parsed<Operand> {
        let (if_true, if_false) = (self.decay(if_true, start)?, self.decay(if_false, start)?);
        let value = condition.map(|it| if it { if_true } else { if_false });
        let value = value.unwrap_or(Operand { value: Constant::Unknown, ..if_true });
        match [if_true.ty, if_false.ty].map(|ty| self.types.pointee(ty).is_some()) {
            [false, false] => self.convert_to_kind(value, self.get_common_kind(if_true, if_false, start)?, start),
            [true, true] if if_true.ty != if_false.ty => self.fail_at(start, "pointers of one type expected in '?:'"),
            [true, _] => self.convert(value, if_true.ty, start),
            [false, true] => self.convert(value, if_false.ty, start),
        }
    }
}
