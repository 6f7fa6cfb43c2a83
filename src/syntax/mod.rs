//! Source text to an immutable, resolved tree.
//!
//! Parsing is one pass, linear in time and memory, and recurses at most 200 levels. Error messages
//! and limits are those of Lua 5.4.

mod bytes;
mod data;
mod expression;
mod fold;
mod image;
mod lexer;
mod names;
mod outline;
mod parser;
mod scope;
mod statement;
mod strip;
#[cfg(test)]
mod tests;
mod token;
mod tree;

pub use bytes::Damaged;
pub use data::{DataItem, DataReader, DataRecord};
pub use image::{MayGoOn, read_image, write_image};
pub use parser::{Options, parse, parse_body};
pub use strip::strip;
pub use tree::*;

/// Why a text is not a Lua chunk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub line: Line,
    /// Bytes, since it quotes the source.
    pub message: Vec<u8>,
}

impl SyntaxError {
    const NO_ROOM: &str = "not enough memory";

    /// Whether the chunk needs more than [`Options::room`], and may well be valid.
    pub fn is_lack_of_room(&self) -> bool {
        self.message == Self::NO_ROOM.as_bytes()
    }

    /// The message that `load` returns, given the chunk's name as messages show it.
    pub fn render(&self, short_source: &[u8]) -> Vec<u8> {
        [short_source, format!(":{}: ", self.line).as_bytes(), &self.message].concat()
    }
}

/// The error is boxed to keep results small on the path that succeeds.
type Parsed<T> = Result<T, Box<SyntaxError>>;
