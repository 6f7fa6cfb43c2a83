//! Expressions, by precedence climbing.

use super::parser::{Parser, close_list};
use super::scope::Meaning;
use super::token::Token;
use super::tree::*;
use super::{Parsed, fold};
use crate::arithmetic::Operator;

/// Lua's own limit on a function's live locals and listed values together.
const MAX_REGISTERS: usize = 255;

/// Above every binary operator but `^`.
const UNARY_PRECEDENCE: u8 = 11;

#[derive(Clone, Copy)]
enum Binary {
    Arithmetic(Operator),
    Compare(CompareOp),
    Concat,
    And,
    Or,
}

fn binary_operator(token: Token) -> Option<(Binary, u8)> {
    use Binary::{Arithmetic, Compare};
    Some(match token {
        Token::Or => (Binary::Or, 1),
        Token::And => (Binary::And, 2),
        Token::Equal => (Compare(CompareOp::Eq), 3),
        Token::NotEqual => (Compare(CompareOp::Ne), 3),
        Token::Less => (Compare(CompareOp::Lt), 3),
        Token::LessEqual => (Compare(CompareOp::Le), 3),
        Token::Greater => (Compare(CompareOp::Gt), 3),
        Token::GreaterEqual => (Compare(CompareOp::Ge), 3),
        Token::Pipe => (Arithmetic(Operator::BitOr), 4),
        Token::Tilde => (Arithmetic(Operator::BitXor), 5),
        Token::Ampersand => (Arithmetic(Operator::BitAnd), 6),
        Token::ShiftLeft => (Arithmetic(Operator::Shl), 7),
        Token::ShiftRight => (Arithmetic(Operator::Shr), 7),
        Token::Concat => (Binary::Concat, 8),
        Token::Plus => (Arithmetic(Operator::Add), 9),
        Token::Minus => (Arithmetic(Operator::Sub), 9),
        Token::Star => (Arithmetic(Operator::Mul), 10),
        Token::Slash => (Arithmetic(Operator::Div), 10),
        Token::DoubleSlash => (Arithmetic(Operator::FloorDiv), 10),
        Token::Percent => (Arithmetic(Operator::Mod), 10),
        Token::Caret => (Arithmetic(Operator::Pow), 12),
        _ => return None,
    })
}

fn unary_operator(token: Token) -> Option<UnaryOp> {
    match token {
        Token::Minus => Some(UnaryOp::Negate),
        Token::Not => Some(UnaryOp::Not),
        Token::Hash => Some(UnaryOp::Length),
        Token::Tilde => Some(UnaryOp::BitNot),
        _ => None,
    }
}

impl Parser<'_> {
    pub fn add_expr_at(&mut self, kind: ExprKind, line: Line) -> ExprId {
        self.chunk.exprs.push(Expr { kind, line });
        ExprId(self.chunk.exprs.len() as u32 - 1)
    }

    /// Adds an expression on the line of the token just read.
    pub fn add_expr(&mut self, kind: ExprKind) -> ExprId {
        self.add_expr_at(kind, self.lexer.previous_line)
    }

    pub fn constant_of(&self, expr: ExprId) -> Option<Constant> {
        match self.chunk[expr].kind {
            ExprKind::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// Puts `constant` in the place of the constants just parsed, of which `first` is the first.
    fn replace_constants(&mut self, first: ExprId, constant: Constant) -> ExprId {
        self.chunk.exprs.truncate(first.0 as usize);
        self.add_expr(ExprKind::Constant(constant))
    }

    pub fn single(&mut self, expr: ExprId) -> List<ExprId> {
        self.chunk.expr_lists.push(expr);
        List::new(self.chunk.expr_lists.len() - 1, 1)
    }

    pub fn expression(&mut self) -> Parsed<ExprId> {
        self.operation(0)
    }

    pub fn expression_list(&mut self) -> Parsed<List<ExprId>> {
        let start = self.open_exprs.len();
        loop {
            let expr = self.expression()?;
            self.open_exprs.push(expr);
            if self.open_exprs.len() - start + usize::from(self.function.live_slots()) > MAX_REGISTERS {
                return Err(self.lexer.error("function or expression needs too many registers"));
            }
            if !self.accept(Token::Comma)? {
                return Ok(close_list(&mut self.open_exprs, start, &mut self.chunk.expr_lists));
            }
        }
    }

    /// An expression whose binary operators all have a precedence above `floor`.
    fn operation(&mut self, floor: u8) -> Parsed<ExprId> {
        self.nested(|parser| {
            let mut left = match unary_operator(parser.lexer.token) {
                Some(op) => parser.unary(op)?,
                None => parser.operand()?,
            };
            while let Some((op, precedence)) = binary_operator(parser.lexer.token).filter(|op| op.1 > floor) {
                let line = parser.lexer.line;
                parser.lexer.advance()?;
                let Expr { kind, line: left_line } = &mut parser.chunk.exprs[left.0 as usize];
                if matches!(kind, ExprKind::Variable(_) | ExprKind::Global { .. } | ExprKind::Index { .. }) {
                    // Lua reads a variable or a field only once it has seen that no `=` follows.
                    *left_line = line;
                }
                let groups_right = matches!(op, Binary::Concat | Binary::Arithmetic(Operator::Pow));
                let right = parser.operation(precedence - u8::from(groups_right))?;
                left = parser.binary(op, left, right, line);
            }
            Ok(left)
        })
    }

    fn unary(&mut self, op: UnaryOp) -> Parsed<ExprId> {
        let line = self.lexer.line;
        self.lexer.advance()?;
        let operand = self.operation(UNARY_PRECEDENCE)?;
        Ok(match self.constant_of(operand).and_then(|constant| fold::unary(op, constant)) {
            Some(constant) => self.replace_constants(operand, constant),
            None => self.add_expr_at(ExprKind::Unary { op, operand }, line),
        })
    }

    fn binary(&mut self, op: Binary, left: ExprId, right: ExprId, line: Line) -> ExprId {
        let constants = self.constant_of(left).zip(self.constant_of(right));
        let folded = constants.and_then(|(left, right)| match op {
            Binary::Arithmetic(op) => fold::arithmetic(op, left, right),
            Binary::And => left.is_truthy().then_some(right),
            Binary::Or => (!left.is_truthy()).then_some(right),
            Binary::Compare(_) | Binary::Concat => None,
        });
        if let Some(constant) = folded {
            return self.replace_constants(left, constant);
        }
        match op {
            Binary::Arithmetic(op) => self.add_expr_at(ExprKind::Arithmetic { op, left, right }, line),
            Binary::Compare(op) => self.add_expr(ExprKind::Compare { op, left, right }),
            Binary::And => self.add_expr_at(ExprKind::And { left, right }, line),
            Binary::Or => self.add_expr_at(ExprKind::Or { left, right }, line),
            Binary::Concat => self.concat(left, right, line),
        }
    }

    fn concat(&mut self, left: ExprId, right: ExprId, line: Line) -> ExprId {
        let pool = &mut self.chunk.expr_lists;
        if let ExprKind::Concat(operands) = &mut self.chunk.exprs[right.0 as usize].kind {
            // That list was made last, so it ends the pool and can grow.
            pool.insert(operands.start as usize, left);
            operands.len += 1;
            return right;
        }
        let operands = List::new(pool.len(), 2);
        pool.extend([left, right]);
        self.add_expr_at(ExprKind::Concat(operands), line)
    }

    fn operand(&mut self) -> Parsed<ExprId> {
        let kind = match self.lexer.token {
            Token::Int(int) => ExprKind::Constant(Constant::Int(int)),
            Token::Float(float) => ExprKind::Constant(Constant::Float(float)),
            Token::String(name) => ExprKind::Constant(Constant::String(name)),
            Token::Nil => ExprKind::Constant(Constant::Nil),
            Token::True => ExprKind::Constant(Constant::Bool(true)),
            Token::False => ExprKind::Constant(Constant::Bool(false)),
            Token::Ellipsis if self.function.is_vararg => ExprKind::Vararg,
            Token::Ellipsis => return Err(self.lexer.error("cannot use '...' outside a vararg function")),
            Token::OpenBrace => return self.table(),
            Token::Function => {
                self.lexer.advance()?;
                let function = self.function(self.lexer.line, false)?;
                return Ok(self.add_expr(ExprKind::Function(function)));
            }
            _ => return self.suffixed(),
        };
        self.lexer.advance()?;
        Ok(self.add_expr(kind))
    }

    /// A name or a parenthesized expression, and the indexings and calls that follow it.
    pub fn suffixed(&mut self) -> Parsed<ExprId> {
        let mut object = match self.lexer.token {
            Token::Name(_) => self.variable()?,
            Token::OpenParen => self.parenthesized()?,
            _ => return Err(self.lexer.error("unexpected symbol")),
        };
        loop {
            object = match self.lexer.token {
                Token::Dot => self.member(object)?,
                Token::OpenBracket => {
                    let key = self.bracketed()?;
                    self.add_expr(ExprKind::Index { object, key })
                }
                Token::Colon => {
                    self.lexer.advance()?;
                    let method = self.name_as_string()?;
                    let line = self.lexer.line;
                    let arguments = self.arguments()?;
                    self.add_expr_at(ExprKind::MethodCall { object, method, arguments }, line)
                }
                Token::OpenParen | Token::String(_) | Token::OpenBrace => {
                    let line = self.lexer.line;
                    let arguments = self.arguments()?;
                    self.add_expr_at(ExprKind::Call { callee: object, arguments }, line)
                }
                _ => return Ok(object),
            };
        }
    }

    pub fn variable(&mut self) -> Parsed<ExprId> {
        let name = self.expect_name()?;
        let meaning = self.resolve(name)?;
        if meaning.is_none() {
            self.keep_name();
        }
        let kind = match meaning {
            Some(Meaning::Variable(variable)) => ExprKind::Variable(variable),
            Some(Meaning::Constant(constant)) => ExprKind::Constant(constant),
            None => match self.resolve(self.env_name)? {
                Some(Meaning::Variable(env)) => ExprKind::Global { env, name },
                Some(Meaning::Constant(env)) => ExprKind::Index {
                    object: self.add_expr(ExprKind::Constant(env)),
                    key: self.add_expr(ExprKind::Constant(Constant::String(name))),
                },
                None => return Err(self.lexer.error("no '_ENV' in scope")),
            },
        };
        Ok(self.add_expr(kind))
    }

    fn parenthesized(&mut self) -> Parsed<ExprId> {
        let line = self.lexer.line;
        self.lexer.advance()?;
        let inner = self.expression()?;
        self.expect_closing(Token::CloseParen, Token::OpenParen, line)?;
        Ok(if self.constant_of(inner).is_some() { inner } else { self.add_expr(ExprKind::Paren(inner)) })
    }

    /// The current `.` or `:` and the name after it.
    pub fn member(&mut self, object: ExprId) -> Parsed<ExprId> {
        self.lexer.advance()?;
        let key = self.name_as_string()?;
        Ok(self.add_expr(ExprKind::Index { object, key }))
    }

    fn name_as_string(&mut self) -> Parsed<ExprId> {
        let name = self.expect_name()?;
        self.keep_name();
        Ok(self.add_expr(ExprKind::Constant(Constant::String(name))))
    }

    fn bracketed(&mut self) -> Parsed<ExprId> {
        self.lexer.advance()?;
        let key = self.expression()?;
        self.expect(Token::CloseBracket)?;
        Ok(key)
    }

    fn arguments(&mut self) -> Parsed<List<ExprId>> {
        let line = self.lexer.line;
        match self.lexer.token {
            Token::OpenParen => {
                self.lexer.advance()?;
                let is_empty = self.lexer.token == Token::CloseParen;
                let arguments = if is_empty { List::new(0, 0) } else { self.expression_list()? };
                self.expect_closing(Token::CloseParen, Token::OpenParen, line)?;
                Ok(arguments)
            }
            Token::String(_) | Token::OpenBrace => {
                let argument = self.operand()?;
                Ok(self.single(argument))
            }
            _ => Err(self.lexer.error("function arguments expected")),
        }
    }

    fn table(&mut self) -> Parsed<ExprId> {
        let (line, start) = (self.lexer.line, self.open_fields.len());
        let (first_expr, text_start) = (self.chunk.exprs.len(), self.lexer.token_start);
        if let Some(data) = self.skip_table()? {
            return Ok(self.add_expr_at(data, line));
        }
        self.lexer.advance()?;
        while self.lexer.token != Token::CloseBrace {
            let field = self.field()?;
            self.open_fields.push(field);
            if !self.accept(Token::Comma)? && !self.accept(Token::Semicolon)? {
                break;
            }
        }
        self.expect_closing(Token::CloseBrace, Token::OpenBrace, line)?;
        let data = self.runs_once().then(|| self.pack_table(start, first_expr, text_start)).flatten();
        let kind =
            data.unwrap_or_else(|| ExprKind::Table(close_list(&mut self.open_fields, start, &mut self.chunk.fields)));
        Ok(self.add_expr_at(kind, line))
    }

    fn field(&mut self) -> Parsed<Field> {
        let token = self.lexer.token;
        let key = match token {
            Token::Name(_) if self.lexer.peek()? == Token::Assign => self.name_as_string()?,
            Token::OpenBracket => self.bracketed()?,
            _ => return Ok(Field::Positional(self.expression()?)),
        };
        self.expect(Token::Assign)?;
        Ok(Field::Keyed { key, value: self.expression()? })
    }
}
