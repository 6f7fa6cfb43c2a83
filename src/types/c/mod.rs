//! The parser of C declarations: C11 after preprocessing, with the GNU extensions that system headers use.
//!
//! It descends recursively with one token of lookahead, and nests no deeper than a fixed limit. Declarations take
//! effect one at a time, so those before an error stay declared.

mod aggregate;
mod arithmetic;
mod attributes;
#[cfg(test)]
mod clang_tests;
mod declarator;
mod expression;
#[cfg(test)]
mod gcc_tests;
mod lexer;
mod literal;
mod operand;
mod parser;
mod postfix;
mod pragma;
mod specifiers;
#[cfg(test)]
mod tests;

use std::fmt;

use self::parser::Parser;
use super::{TypeId, Types};
use crate::subscriber::enter_span;
use crate::target::Isa;

/// More type names than this, or longer ones, come from a program that generates them, which a cache would not help.
const MAX_CACHED_NAMES: usize = 512;
const MAX_CACHED_NAME_LEN: usize = 200;

/// What a `$` in a declaration stands for.
#[derive(Clone, Copy, Debug)]
pub enum Parameter<'a> {
    Type(TypeId),
    Name(&'a str),
    Integer(i64),
}

/// A mistake in a declaration. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclarationError {
    pub message: String,
    pub line: usize,
    pub column: usize,
}

impl DeclarationError {
    const GIVEN_UP: &str = "given up";

    /// Whether it is no mistake, but a stop or [`Types::most_bytes`] ended the parsing.
    pub fn is_given_up(&self) -> bool {
        self.message == Self::GIVEN_UP
    }

    fn at(source: &str, offset: usize, message: String) -> Box<DeclarationError> {
        let before = &source.as_bytes()[..offset];
        let line_start = memchr::memrchr2(b'\n', b'\r', before).map_or(0, |end| end + 1);
        let column = String::from_utf8_lossy(&before[line_start..]).chars().count() + 1;
        let ends = memchr::memchr2_iter(b'\n', b'\r', before).filter(|&end| !before[end..].starts_with(b"\r\n"));
        Box::new(DeclarationError { message, line: ends.count() + 1, column })
    }
}

impl fmt::Display for DeclarationError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at line {}, column {}", self.message, self.line, self.column)
    }
}

impl std::error::Error for DeclarationError {}

/// The error is boxed to keep the frames of the recursion small.
type Parsed<T> = Result<T, Box<DeclarationError>>;

impl Types {
    /// Adds the declarations in `source` to the names of `isa`.
    pub fn parse_declarations(&mut self, source: &[u8], parameters: &[Parameter], isa: Isa) -> Parsed<()> {
        let _span = enter_span(|| tracing::debug_span!("cdef", bytes = source.len()));
        Parser::new(self, &String::from_utf8_lossy(source), parameters, isa)?.declarations()
    }

    /// What [`Types::parse_type`] made of `source` before, if it would make the same again.
    #[inline]
    pub fn known_type(&self, source: &[u8], isa: Isa) -> Option<TypeId> {
        self.names(isa)?.parsed.get(source).copied()
    }

    /// The type that a type name such as `struct Point *[4]` stands for.
    pub fn parse_type(&mut self, source: &[u8], parameters: &[Parameter], isa: Isa) -> Parsed<TypeId> {
        let ty = Parser::new(self, &String::from_utf8_lossy(source), parameters, isa)?.whole_type_name()?;
        // A body makes a new type each time, and a parameter may.
        if source.len() <= MAX_CACHED_NAME_LEN && memchr::memchr2(b'{', b'$', source).is_none() {
            let cache = &mut self.names_mut(isa).parsed;
            if cache.len() == MAX_CACHED_NAMES {
                cache.clear();
            }
            cache.insert(source.into(), ty);
        }
        Ok(ty)
    }
}
