//! The grammar of expressions, from the comma operator down to the unary ones.

use super::Parsed;
use super::arithmetic::Integer;
use super::lexer::{Keyword, Token};
use super::operand::{Constant, Operand};
use super::parser::Parser;
use crate::types::{TypeId, TypeKind};

/// How tightly a binary operator binds.
fn precedence(token: Token) -> Option<u8> {
    Some(match token {
        Token::Operator("||") => 1,
        Token::Operator("&&") => 2,
        Token::Mark('|') => 3,
        Token::Mark('^') => 4,
        Token::Mark('&') => 5,
        Token::Operator("==" | "!=") => 6,
        Token::Mark('<' | '>') | Token::Operator("<=" | ">=") => 7,
        Token::Operator("<<" | ">>") => 8,
        Token::Mark('+' | '-') => 9,
        Token::Mark('*' | '/' | '%') => 10,
        _ => return None,
    })
}

impl Parser<'_, '_> {
    /// An integer constant expression that may not be negative. `what` names it in the error.
    pub fn size(&mut self, what: &str) -> Parsed<u64> {
        let (start, operand) = (self.current.start, self.parse_conditional()?);
        self.require_size(operand, what, start)
    }

    pub fn require_size(&self, operand: Operand, what: &str, start: usize) -> Parsed<u64> {
        let value = self.require_integer(operand, start)?.exact();
        u64::try_from(value).or_else(|_| self.fail_at(start, format!("{what} is negative")))
    }

    /// An integer constant expression.
    pub fn expression(&mut self) -> Parsed<Integer> {
        let (start, operand) = (self.current.start, self.parse_conditional()?);
        self.require_integer(operand, start)
    }

    /// A constant expression, converted to the integer type `ty`.
    pub fn parse_initializer(&mut self, ty: TypeId) -> Parsed<i64> {
        let (start, operand) = (self.current.start, self.parse_conditional()?);
        let value = self.convert(operand, ty, start)?.to_integer();
        value.map_or_else(|| self.fail_at(start, "initializer is not a constant"), Ok)
    }

    fn require_integer(&self, operand: Operand, start: usize) -> Parsed<Integer> {
        let kind = self.get_scalar_kind(operand.ty).filter(|_| self.types.pointee(operand.ty).is_none());
        match operand.to_integer().zip(kind) {
            Some((value, kind)) => Ok(Integer::new(value, kind)),
            None => {
                let adjective = if operand.is_constant() { "constant" } else { "non-constant" };
                let name = self.types.name_of(operand.ty);
                self.fail_at(start, format!("integer constant expected, got a {adjective} '{name}'"))
            }
        }
    }

    /// The type of the operand of `sizeof` or `typeof`, which `parse` reads.
    pub fn parse_unevaluated(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<Operand>) -> Parsed<TypeId> {
        let (start, operand) = (self.current.start, self.parse_operand(false, parse)?);
        match operand.value {
            Constant::Lvalue { bit_width: Some(_), .. } => {
                self.fail_at(start, "a bit-field has no size or type of its own")
            }
            _ => Ok(operand.ty),
        }
    }

    pub fn parse_comma_expression(&mut self) -> Parsed<Operand> {
        let mut operand = self.parse_conditional()?;
        while self.accept(',')? {
            let (start, last) = (self.current.start, self.parse_conditional()?);
            if matches!(last.value, Constant::Lvalue { bit_width: Some(_), .. }) {
                return self.fail_at(start, "a bit-field is not supported after ','");
            }
            operand = Operand { value: Constant::Unknown, ..self.decay(last, start)? };
        }
        Ok(operand)
    }

    pub fn parse_conditional(&mut self) -> Parsed<Operand> {
        let (condition, start) = (self.parse_binary(1)?, self.current.start);
        if !self.accept('?')? {
            return Ok(condition);
        }
        let truth = condition.to_bool();
        let if_true = self.parse_operand(truth == Some(true), Self::parse_comma_expression)?;
        self.expect(':')?;
        let if_false = self.parse_operand(truth == Some(false), Self::parse_conditional)?;
        self.select(truth, if_true, if_false, start)
    }

    fn parse_operand(
        &mut self,
        is_evaluated: bool,
        parse: impl FnOnce(&mut Self) -> Parsed<Operand>,
    ) -> Parsed<Operand> {
        let was_evaluating = self.is_evaluating;
        self.is_evaluating &= is_evaluated;
        let result = self.nested(parse);
        self.is_evaluating = was_evaluating;
        result
    }

    fn parse_binary(&mut self, min_precedence: u8) -> Parsed<Operand> {
        let mut left = self.parse_unary()?;
        while let Some(level) = precedence(self.token()).filter(|&level| level >= min_precedence) {
            let (operator, start) = (self.token(), self.current.start);
            self.advance()?;
            let is_decided = left.to_bool().is_some_and(|it| operator == Token::Operator(if it { "||" } else { "&&" }));
            let right = self.parse_operand(!is_decided, |parser| parser.parse_binary(level + 1))?;
            left = self.apply_binary(operator, left, right, start)?;
        }
        Ok(left)
    }

    fn parse_unary(&mut self) -> Parsed<Operand> {
        let start = self.current.start;
        match self.token() {
            Token::Mark(operator @ ('+' | '-' | '~' | '!' | '*' | '&')) => {
                self.advance()?;
                let operand = self.nested(Self::parse_unary)?;
                match operator {
                    '*' => self.dereference(operand, start),
                    '&' => self.take_address(operand, start),
                    _ => self.apply_unary(operator, operand, start),
                }
            }
            Token::Keyword(Keyword::Ignored) => self.advance().and_then(|()| self.nested(Self::parse_unary)),
            Token::Keyword(keyword @ (Keyword::SizeOf | Keyword::AlignOf | Keyword::PreferredAlignOf)) => {
                self.nested(|parser| parser.parse_size_query(keyword))
            }
            _ if self.is_at_parenthesized_type()? => self.nested(|parser| {
                let (ty, operand) = (parser.parse_parenthesized_type()?, parser.parse_unary()?);
                parser.convert(operand, ty, start)
            }),
            _ => self.parse_postfix(),
        }
    }

    fn is_at_parenthesized_type(&mut self) -> Parsed<bool> {
        Ok(self.is('(') && self.peek().and_then(|token| self.starts_type(token))?)
    }

    fn parse_parenthesized_type(&mut self) -> Parsed<TypeId> {
        self.advance()?;
        let ty = self.type_name()?;
        self.expect(')')?;
        Ok(ty)
    }

    /// The alignment of `ty`. Fails if `ty` is incomplete, unless it is an array.
    pub fn get_alignment(&mut self, ty: TypeId, start: usize) -> Parsed<u64> {
        if !matches!(self.types.kind(ty), TypeKind::Array { .. }) {
            self.build(start, |types| types.complete_size(ty))?;
        }
        Ok(self.types.align_of(ty))
    }

    /// `sizeof`, `_Alignof` or `__alignof__`.
    fn parse_size_query(&mut self, keyword: Keyword) -> Parsed<Operand> {
        self.advance()?;
        let (start, is_type) = (self.current.start, self.is_at_parenthesized_type()?);
        let ty = if is_type {
            self.parse_parenthesized_type()?
        } else if keyword == Keyword::SizeOf {
            self.parse_unevaluated(Self::parse_unary)?
        } else {
            let operand = self.parse_operand(false, Self::parse_unary)?;
            // The declaration of a variable or a member can change its alignment, and that is not recorded.
            if matches!(operand.value, Constant::Lvalue { .. }) {
                return self.fail_at(start, "the alignment of an object is not supported: name its type");
            }
            operand.ty
        };
        let byte_count = match keyword {
            Keyword::SizeOf => self.build(start, |types| types.complete_size(ty))?,
            Keyword::AlignOf if is_type => self.get_alignment(ty, start)?,
            _ => self.get_alignment(ty, start).map(|_| self.types.get_preferred_alignment(ty))?,
        };
        self.create_integer(Some(byte_count as i64), self.get_word_kind(false))
    }
}
